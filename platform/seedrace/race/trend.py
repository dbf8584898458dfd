"""Whether a config is learning, allowing for noise."""

import math
from collections.abc import Sequence
from typing import Literal

from seedrace.race.scores import mean, window
from seedrace.race.verdict import compare, interval, pooled_deviation

Trend = Literal["improving", "flat", "worsening"]


def trend(curves: Sequence[Sequence[float]]) -> Trend | None:
    """The end of each seed's curve against its start. None if the curves are too short to say.

    Neighbouring values are correlated, so with 3 seeds or more the noise is that between seeds. With
    fewer, every seed must show the change against the scatter of its own values.
    """
    if not curves or min(map(len, curves)) < 7:
        return None
    ends = [(curve[-window(len(curve)) :], curve[: window(len(curve))]) for curve in curves]
    gains = [mean(late) - mean(early) for late, early in ends]
    if len(gains) >= 3 and (bounds := interval(gains)):
        clear = bounds[0] > 0 or bounds[1] < 0
    else:
        changes = [compare(late, early).p for late, early in ends]
        clear = all(p is not None and p < 0.01 for p in changes) and math.prod(gains[:1] + gains[-1:]) > 0
    if not clear:
        return "flat"
    return "improving" if mean(gains) > 0 else "worsening"


def unlearnt_seeds(scores: Sequence[float], start: float) -> int:
    """How many scores form a group of their own, nearer to the level at the `start` than to the others."""
    if len(scores) < 4:
        return 0
    ascending = sorted(scores)
    count = max(range(1, len(scores)), key=lambda place: ascending[place] - ascending[place - 1])
    low, high = ascending[:count], ascending[count:]
    apart = high[0] - low[-1] > 6 * pooled_deviation([low, high])
    return count if apart and mean(low) - start < mean(high) - mean(low) else 0
