"""Naming a run's failure, and deciding when failed runs are the sweep's own."""

import re
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from seedrace.config.secrets import Secrets
from seedrace.errors import Diverged, SeedraceError
from seedrace.race.events import Failure, Released
from seedrace.race.runs import BROKEN, Run
from seedrace.race.state import SweepState
from seedrace.redaction import redact
from seedrace.trainers.command.curve import stops_early
from seedrace.trainers.run import storable

WATCHED_RUNS = 64
ENOUGH_RUNS, ENOUGH_CONFIGS = 5, 4
"""To blame the sweep and not its configs. Twice as many must diverge, as some do in any wide search."""

_MEMORY_HINT = "Use a smaller batch or fewer environments, or ask for more under resources."
_DIVERGENCE_HINT = "Lower the learning rate, or narrow its range."
_ACTOR_IDS = re.compile(r"^\t(class_name|actor_id|pid|name|namespace|ip): .*\n", re.MULTILINE)


def of_exception(error: BaseException, iteration: int, log: str, secrets: Secrets) -> Failure:
    text = storable(redact(secrets.conceal(str(error)).strip()))[:2000]
    if isinstance(error, Diverged):
        what = text.rstrip(".") or "its numbers were no longer finite"
        return Failure("diverged", f"{what} (iteration {iteration})", _DIVERGENCE_HINT)
    if isinstance(error, SeedraceError):
        return Failure("exception", text, f"The run's output is in {log}.")
    message = f"{type(error).__name__}: {text}".removesuffix(": ")
    exhausted = any(words in message.lower() for words in ("out of memory", "outofmemory", "allocate memory"))
    if exhausted or isinstance(error, MemoryError):
        return Failure("out of memory", message, _MEMORY_HINT)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = storable(f"{Path(frame.filename).name}:{frame.lineno}")
    return Failure("exception", message, f"Raised at {place}; see {log}.")


def diverged(metric: str, value: float, iteration: int) -> Failure:
    return Failure("diverged", f"{metric} was {value} at iteration {iteration}", _DIVERGENCE_HINT)


def never_finite(metric: str) -> Failure:
    return Failure(
        "diverged",
        f"{metric} was nan whenever it was reported",
        f"If no episode had ended yet, raise 'iterations'. Otherwise: {_DIVERGENCE_HINT.lower()}",
    )


def no_score(metric: str) -> Failure:
    return Failure("no score", f"it never reported {metric}", "Check 'metric', or train longer.")


def if_metric_stopped(finished: Released, run: Run, metric: str) -> Released:
    """`finished`, or a failure in its place if the run would be scored on its early values."""
    iterations = (run.curve if run.curve.values else run.warm_up).iterations
    if not stops_early(iterations, run.iteration):
        return finished
    failure = Failure(
        "no score",
        f"{metric} had no value after iteration {iterations[-1]} of {run.iteration}",
        "Report it until the end of training. If None stands for NaN, the run diverged.",
    )
    return replace(finished, state="failed", failure=failure)


def timed_out(seconds: float) -> Failure:
    return Failure(
        "timeout",
        f"it ran longer than its timeout of {seconds:g} s",
        "Raise 'timeout' or lower 'iterations'. If a step hung, the run's output.log shows where.",
    )


def out_of_memory() -> Failure:
    return Failure(
        "out of memory", "Ray ended it as memory ran out, with no other run on its node", _MEMORY_HINT
    )


def is_memory_kill(reason: str) -> bool:
    return "OutOfMemoryError" in reason or "low on memory" in reason


def worker_died(deaths: int, reason: str) -> Failure:
    times = f" {deaths} times in a row" if deaths > 1 else ""
    return Failure(
        "worker died",
        f"its process ended{times}. {reason}",
        "Look in the run's output.log for a crash, and in the system's log for the out-of-memory killer.",
    )


def last_lines(reason: str) -> str:
    """The end of Ray's message, without the actor's ids or the list of what may kill a process."""
    lines = redact(reason).partition("Some common causes")[0].partition("There are some potential")[0]
    lines = _ACTOR_IDS.sub("", lines)
    return storable(" ".join(" ".join(lines.strip().splitlines()[-3:]).split())[-600:])


def in_common(first_runs: Sequence[Run]) -> SeedraceError | None:
    """The error to stop with, if the runs that started first all failed the same way.

    It goes by the order of starting: with many workers, the quick failures of a few bad configs all
    arrive before any good config's result.
    """
    failed: list[Run] = []
    for run in (run for run in first_runs if run.state != "cut"):
        if run.state not in BROKEN:
            return None
        failed.append(run)
        found = [each.failure for each in failed if each.failure]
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


def of_resume(state: SweepState, failed: Mapping[int, Failure]) -> SeedraceError | None:
    """The error to end with, if a sweep that once trained has lost its last configs without one iteration.

    Its machine or its code has changed, so the race must stay open. One bad config may just have been
    left till last, and those that fail a second try stay out, unless nobody else is left.
    """
    others_left = any(config.contending for config in state.configs)
    if not state.metrics or not failed or (others_left and len(failed.keys() - state.reopened) < 2):
        return None
    first = next(iter(failed.values()))
    return SeedraceError(f"This sweep trained before, and now no run could. {describe(first)}")


def of_no_result(state: SweepState) -> SeedraceError | None:
    """The error to end with, if the race is over and has nothing to rank."""
    if any(run.state == "finished" for run in state.started_runs):
        return None
    if state.expired and any(config.score is not None for config in state.configs):
        return None
    if first := next((run.failure for run in state.started_runs if run.failure), None):
        return SeedraceError(f"No run finished. {describe(first)}")
    return SeedraceError(
        f"The budget ran out before any run reported {state.metric}. Raise 'budget', and give a new --out."
    )


def of_restore(run_id: str, reason: str) -> SeedraceError:
    """A run that was built before and cannot be restored says nothing about its config."""
    return SeedraceError(
        f"{run_id} cannot go on from its checkpoint. {reason} Mend the cause and run the same command, or "
        f"remove runs/{run_id}/checkpoints from the sweep folder to train that run again."
    )


def describe(failure: Failure) -> str:
    return f"{failure.name.capitalize()}: {failure.message.rstrip('.')}. {failure.hint}"
