"""From points on a script's own step axis to iterations, each the mean over an equal slice of `steps`.

A point on the border of two slices belongs to the earlier if the script counts its steps from 1, and to
the later if it counts from 0. That shows only after some points, so borders have bins of their own:
bin 2k is the border after slice k, and bin 2k - 1 is the inside of slice k.
"""

import math
from dataclasses import dataclass, field

LATE = -1
"""The bin of points whose iteration had been taken, as from a second file that is flushed less often."""


@dataclass(slots=True)
class Series:
    """One tag."""

    first: float
    last: float
    second: float = math.inf
    before_last: float = 0
    was_finite: bool = False
    bins: dict[int, tuple[float, int]] = field(default_factory=dict)
    """(sum, count) of what no iteration has taken yet."""


class Slices:
    def __init__(self, steps: int, iterations: int, metric: str) -> None:
        self._steps, self._iterations, self._metric = steps, iterations, metric
        self.series: dict[str, Series] = {}
        self.taken = 0
        self._open_from = 0
        """The first bin that no iteration has taken."""

    def add(self, tag: str, step: float, value: float) -> None:
        if (series := self.series.get(tag)) is None:
            series = self.series[tag] = Series(first=step, last=step)
        if step > series.last:
            series.second = min(series.second, step)
            series.before_last, series.last = series.last, step
        if not series.was_finite and math.isfinite(value):
            series.was_finite = True
            series.bins.clear()  # The mean of no episodes is NaN, which is no divergence.
        index = self._bin(step)
        if index < self._open_from:
            if tag == self._metric:  # An earlier value must not be scored as a later one.
                return
            index = LATE
        total, count = series.bins.get(index, (0.0, 0))
        series.bins[index] = total + value, count + 1

    def is_complete(self) -> bool:
        """Whether the metric has gone past the next slice. The last is complete only when the script ends.

        Other tags cannot tell: they may count seconds or frames, or reach the disk sooner.
        """
        metric = self.series.get(self._metric)
        if metric is None or self.taken + 1 >= self._iterations:
            return False
        return self._bin(metric.last) >= self._end_of(self.taken + 1)

    def take(self) -> dict[str, float]:
        """The next iteration's means. Where a tag has no point in the slice, an overshoot or a late one
        stands in.
        """
        self.taken += 1
        end, is_last = self._end_of(self.taken), self.taken == self._iterations
        choices = [range(self._open_from, end), *([[end]] if is_last else []), [LATE]]
        self._open_from = end
        means = {}
        for tag, series in self.series.items():
            found = [[series.bins.pop(index) for index in bins if index in series.bins] for bins in choices]
            if best := next(filter(None, found), None):
                means[tag] = sum(total for total, _ in best) / sum(count for _, count in best)
        return means

    def _bin(self, step: float) -> int:
        border, inside = divmod(step * self._iterations, self._steps)
        return max(0, 2 * int(border) + (inside > 0)) if step <= self._steps else 2 * self._iterations + 1

    def _end_of(self, iteration: int) -> int:
        """The first bin after that iteration's."""
        return 2 * iteration + (iteration == self._iterations or not self._counts_from_zero())

    def _counts_from_zero(self) -> bool:
        """A constant or an evaluation at step 0 does not say so; a tag that goes on from there does."""
        metric = self.series.get(self._metric)
        start = metric.first if metric else math.inf
        return start == 0 or any(each.first == 0 and each.second <= start for each in self.series.values())
