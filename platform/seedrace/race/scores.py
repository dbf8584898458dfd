"""From reported values to scores, and from scores to the cutoff at a rung."""

import math
from collections.abc import Sequence


def mean(values: Sequence[float]) -> float:
    return math.fsum(value / len(values) for value in values) if len(set(values)) > 1 else values[0]


def window(count: int) -> int:
    """How many of a run's latest values make its score: ceil(0.3 count), in exact arithmetic."""
    return -(-3 * count // 10)


def smoothed(values: Sequence[float]) -> float | None:
    return mean(values[-window(len(values)) :]) if values else None


def cutoff(earlier: Sequence[float], out: int, reduction_factor: float, protect: int) -> float | None:
    """The score below which a config is cut, or None while too few are recorded to cut any.

    `earlier` is ascending. `out` more configs count as its worst in the quantile, but not toward `protect`.
    """
    if len(earlier) < protect:
        return None
    position = max(0.0, (len(earlier) + out - 1) * (1 - 1 / reduction_factor) - out)
    low, high = earlier[math.floor(position)], earlier[math.ceil(position)]
    return min(low + (high - low) * (position % 1), earlier[-protect])
