"""Joining what a script logs after a resume to what it logged before. Nothing here reads a file."""

import math
from collections.abc import Iterable, Iterator

from seedrace.trainers.command.curve import Logged, Span


def counts_again(first_now: float, first_ever: float, start: float) -> bool:
    """Whether a script that resumed at step `start` counts from 0, going by the first number that it gave.

    Such a script begins where it began the first time. One that counts on begins at `start` or past it.
    """
    return first_now <= start and abs(first_now - first_ever) <= start - first_now


class Splice:
    """The earlier points up to step `start`, and then the new ones, with `shift` added to their steps."""

    def __init__(self, earlier: Iterable[Logged], metric: str, start: float) -> None:
        self._metric, self._start = metric, start
        self.kept = [point for point in earlier if point[1] <= start]
        self.span: Span | None = None
        """Of the metric."""
        self._last_kept: dict[str, float] = {}
        for tag, step, _, _ in self.kept:
            self._last_kept[tag] = max(step, self._last_kept.get(tag, step))
            self._follow(tag, step)

    def place(self, points: Iterable[Logged], shift: float) -> Iterator[Logged]:
        """A script may log its checkpoint's own step again, as rsl_rl does. The first value stands."""
        for tag, logged_step, value, file in points:
            step = logged_step + shift
            if step > self._last_kept.get(tag, -math.inf):
                self._follow(tag, step)
                yield tag, step, value, file

    def has_logged_past(self, step: float) -> bool:
        return self.span is not None and self.span.last > step

    def misses_points(self, step: float, origin: float) -> bool:
        """Whether a value was due by `step` and is not there, as when a kill loses a writer's buffer."""
        if self.span is None:
            return False
        gap = self.span.gap or self.span.first - origin or 1
        # A script that counts from 0 has trained one step more than it shows.
        shown = step - 1 if self.span.first == origin else step
        return self.span.last + gap <= shown

    def _follow(self, tag: str, step: float) -> None:
        if tag == self._metric:
            self.span = self.span or Span(step, step)
            self.span.extend(step)
