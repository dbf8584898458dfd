"""From reported values to scores, and from scores to the cutoff at a rung."""

import math
from collections.abc import Sequence

LARGEST = 1e300
"""Values are clipped to this, so that gaps and intervals between them are finite."""


def mean(values: Sequence[float]) -> float:
    return math.fsum(value / len(values) for value in values) if len(set(values)) > 1 else values[0]


def window(count: int) -> int:
    """How many of a run's latest values make its score: ceil(0.3 count), in exact arithmetic."""
    return -(-3 * count // 10)


def cutoff(earlier: Sequence[float], out: int, reduction_factor: float, protect: int) -> float | None:
    """The score below which a config is cut, or None while too few are recorded to cut any.

    `earlier` is ascending. `out` more configs count as its worst in the quantile, but not toward `protect`.
    """
    if len(earlier) < protect:
        return None
    position = max(0.0, (len(earlier) + out - 1) * (1 - 1 / reduction_factor) - out)
    return min(_between(earlier, position), earlier[-protect])


def span(scores: Sequence[float]) -> tuple[float, float]:
    """From the 10th percentile, which one exploded run cannot move far, to the best.

    If nine in ten scores tie for the best, it starts at the worst.
    """
    ascending = sorted(scores)
    low = _between(ascending, 0.1 * (len(ascending) - 1))
    return low if low < ascending[-1] else ascending[0], ascending[-1]


def _between(ascending: Sequence[float], position: float) -> float:
    low, high = ascending[math.floor(position)], ascending[math.ceil(position)]
    return low + (high - low) * (position % 1)
