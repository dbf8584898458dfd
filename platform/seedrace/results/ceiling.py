"""Whether the ranking metric has run out of room to tell the finalists apart."""

import re
from collections.abc import Iterator, Sequence

from seedrace.race.runs import Config
from seedrace.race.scores import window
from seedrace.race.state import SweepState

_RATE = re.compile(r"(?i)success|accuracy|fraction|(?<![a-z])rate$")


def ceiling_warnings(state: SweepState, finalists: Sequence[Config]) -> Iterator[str]:
    if state.status != "finished" or not finalists:
        return
    curves = [run.scored.values for config in state.configs for run in config.runs]
    scored = [[run.scored.values for run in config.runs if run.score is not None] for config in finalists]
    windows = [[value for curve in runs for value in curve[-window(len(curve)) :]] for runs in scored]
    is_rate = state.sign > 0 and bool(_RATE.search(state.metric))
    if (limit := ceiling(curves, windows, is_rate=is_rate)) is not None:
        yield (
            f"Every finalist is at the {'ceiling' if state.sign > 0 else 'floor'} of {state.metric} "
            f"({state.sign * limit + 0:g}), so it cannot tell them apart. Rank by another metric, "
            "or make the task harder."
        )


def ceiling(
    curves: Sequence[Sequence[float]], windows: Sequence[Sequence[float]], *, is_rate: bool
) -> float | None:
    """The limit that all finalists sit at, if there is one. Higher is better.

    `windows` has each finalist's scored values. A rate's limit is 1, or 100, and they sit there within 1% of
    it. Any other metric has one only if several finalists give its highest value most of the time.
    """
    if not all(windows):
        return None
    highest = max(max(curve) for curve in curves if curve)
    limit = 1 if highest <= 1 else 100
    if is_rate and highest <= limit and all(sum(each) / len(each) >= 0.99 * limit for each in windows):
        return limit
    if (
        not is_rate
        and len(windows) > 1
        and all(2 * list(each).count(highest) > len(each) for each in windows)
    ):
        return highest
    return None
