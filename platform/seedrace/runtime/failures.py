"""When a dead worker is a run's failure, and when failed runs are the sweep's."""

import re
from collections.abc import Mapping, Sequence

from seedrace.errors import SeedraceError
from seedrace.race.state import BROKEN, Run
from seedrace.record.events import Failure
from seedrace.record.state import SweepRecord, key_of
from seedrace.runtime import outcomes
from seedrace.spec.sweep import Sweep

WATCHED_RUNS = 64
ENOUGH_RUNS, ENOUGH_CONFIGS = 5, 4
"""To blame the sweep and not its configs. Twice as many must diverge, as some do in any wide search."""


def of_death(sweep: Sweep, reason: str, seconds: float, deaths: int) -> Failure | None:
    """None while the run deserves another try."""
    if sweep.timeout and seconds > sweep.timeout:
        return outcomes.timed_out(sweep.timeout)
    if "OutOfMemoryError" in reason or "low on memory" in reason:
        return Failure("out of memory", "Ray ended the worker when its node ran low", outcomes.MEMORY_HINT)
    if deaths > sweep.retries:
        return Failure(
            "worker died",
            f"its process ended {deaths} times in a row",
            "Look in the run's output.log for a crash, and in the system's log for the out-of-memory killer.",
        )
    return None


def in_common(record: SweepRecord, first_runs: Sequence[Run]) -> SeedraceError | None:
    """The error to stop with, if the runs that started first all failed the same way.

    It goes by the order of starting: with many workers, the quick failures of a few bad configs all
    arrive before any good config's result.
    """
    failed: list[Run] = []
    for run in (run for run in first_runs if run.state != "cut"):
        if run.state not in BROKEN:
            return None
        failed.append(run)
        found = [failure for each in failed if (failure := record.logs[key_of(each)].failure)]
        if len({re.sub(r"\d[\w.+-]*", "", f"{each.name}{each.message}") for each in found}) > 1:
            return None
        times = 2 if run.state == "diverged" else 1
        if (
            len(failed) >= times * ENOUGH_RUNS
            and len({each.config for each in failed}) >= times * ENOUGH_CONFIGS
        ):
            text = f"The first {len(failed)} runs all failed the same way. {describe(found[0])}"
            return None if any(each.state == "finished" for each in first_runs) else SeedraceError(text)
    return None


def of_resume(record: SweepRecord, failed: Mapping[int, Failure]) -> SeedraceError | None:
    """The error to end with, if a sweep that once trained has lost its last configs without one iteration.

    Its machine or its code has changed, so the race must stay open. One bad config may just have been
    left till last, and those that fail a second try stay out, unless nobody else is left.
    """
    others_left = any(config.contending for config in record.race.configs)
    if not record.metrics or not failed or (others_left and len(failed.keys() - record.reopened) < 2):
        return None
    first = next(iter(failed.values()))
    return SeedraceError(f"This sweep trained before, and now no run could. {describe(first)}")


def describe(failure: Failure) -> str:
    return f"{failure.name.capitalize()}: {failure.message.rstrip('.')}. {failure.hint}"
