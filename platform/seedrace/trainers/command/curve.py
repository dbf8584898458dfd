"""The rules for a curve: a run's score is that of the last 30% of its training, or it has none.

Nothing here reads a file or a clock. A curve that breaks a rule raises an error that says which.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath

from seedrace.errors import Diverged, SeedraceError
from seedrace.trainers.command.slices import Slices

Logged = tuple[str, float, float | None, PurePath | None]
"""(tag, step, value, event file). The value of a JSON null is None, and so is the file of a printed line."""

SLACK = 0.1
"""How far from `steps` a script may end, as a share of it. Most round to whole batches."""
RUNAWAY = 10
"""A script that passes this many times `steps` is endless, or counts something else."""
_SET_STEPS = "Pass it {steps}, or set 'steps' to the length of a full run on the axis that it logs."


def is_in_last_30_percent(position: float, length: float) -> bool:
    return 10 * position > 7 * length


def reaches_the_end(last: float, gap: float, length: float) -> bool:
    """Whether a metric that comes every `gap`, and last came at `last`, covers the end of a training."""
    return is_in_last_30_percent(last, length) and last + gap >= (1 - SLACK) * length


def stops_early(iterations: Sequence[int], length: int) -> bool:
    """For any trainer. `iterations` are those of a finished run at which the metric had a value."""
    gaps = [later - earlier for earlier, later in pairwise(iterations)]
    return not reaches_the_end(iterations[-1], max(gaps, default=iterations[0]), length)


@dataclass(slots=True)
class Span:
    """The steps at which a metric has been logged."""

    first: float
    last: float
    before_last: float = 0
    gap: float = 0
    """The widest between two of them."""

    def extend(self, step: float) -> None:
        if step > self.last:
            self.gap = max(self.gap, step - self.last)
            self.before_last, self.last = self.last, step


class Curve:
    """Only the ranking metric is judged. Other tags may count seconds or frames."""

    def __init__(self, metric: str, steps: int, iterations: int, offset: float = 0) -> None:
        """`offset` is what the script's counter shows when none of `steps` has been trained."""
        self._metric, self._steps, self._offset = metric, steps, offset
        self.slices = Slices(steps, iterations, metric)
        self._span: Span | None = None
        self._span_by_file: dict[PurePath | None, Span] = {}
        self._last_null = 0.0

    def add(self, points: Iterable[Logged]) -> None:
        for tag, logged_step, value, file in points:
            step = logged_step - self._offset
            if value is not None:
                if tag == self._metric:
                    self._follow(step, file)
                self.slices.add(tag, step, value)
            elif tag == self._metric:  # Between two evaluations a null is no fault.
                self._last_null = max(self._last_null, step)
        self._check_writers()
        if self._span and self._has_overrun(self._span):
            self._check_overrun(self._span)

    def add_earlier(self, points: Iterable[Logged]) -> None:
        """Those of the attempts before a resume, which were checked as they came."""
        self.add((tag, step, value, None) for tag, step, value, _ in sorted(points, key=lambda each: each[1]))
        self._span_by_file.clear()

    @property
    def overrun(self) -> str | None:
        """A warning, if the script has logged on past `steps`."""
        if not (self._span and self._has_overrun(self._span)):
            return None
        end = self._as_logged(self._steps)
        return f"The command logs '{self._metric}' well past step {end}, which is not scored. {_SET_STEPS}"

    def check_end(self) -> None:
        """Call it when the script has ended."""
        if not (span := self._span):
            return  # The sweep then fails with a list of the metrics that there are.
        metric, last, end = self._metric, self._as_logged(span.last), self._as_logged(self._steps)
        length = max(self._steps, self._last_null)
        # A script that counts from 0 has trained one step more than it shows.
        if not reaches_the_end(span.last + 1, (span.gap or span.first) - 1, length):
            if self._last_null > span.last:
                raise Diverged(f"{metric} was null after step {last}")
            raise SeedraceError(
                f"The command's '{metric}' ended at step {last} of {end}, so the end of its training has "
                f"no score. If the script did not give up early: {_SET_STEPS}"
            )
        is_near_the_end = is_in_last_30_percent(self._steps, span.last)
        if self._has_overrun(span) and not (is_near_the_end and self._ends_with_one_batch(span)):
            raise SeedraceError(self._far_past_the_end(span))

    def _follow(self, step: float, file: PurePath | None) -> None:
        """A small step back is no fault: parallel environments and evaluations finish out of order."""
        slack = SLACK * self._steps
        if step < -slack and self._offset:
            raise SeedraceError(
                f"The command logs '{self._metric}' at step {self._as_logged(step)}, before step "
                f"{self._as_logged(0)}, where its training begins. Correct 'first_step', or remove it."
            )
        written = self._span_by_file.setdefault(file, Span(step, step))
        if step < written.last - slack:
            raise SeedraceError(
                f"The steps of '{self._metric}' went back from {self._as_logged(written.last)} to "
                f"{self._as_logged(step)}. Have the script log it from one process, with one counter for "
                "the whole run. In Stable-Baselines3 that is reset_num_timesteps=False."
            )
        written.extend(step)
        self._span = self._span or Span(step, step)
        self._span.extend(step)

    def _check_writers(self) -> None:
        """One folder's files may follow one another. Printed lines may repeat what a file holds."""
        metric, spans = self._metric, self._span_by_file
        files = sorted(filter(None, spans), key=lambda file: spans[file].first)
        if len(folders := sorted({file.parent for file in files})) > 1:
            names = sorted({f"'{folder.name}/{metric}'" for folder in folders})
            choice = f"Set 'metric' to {' or '.join(names)}" if len(names) > 1 else "Give each its own tag"
            raise SeedraceError(
                f"Several TensorBoard writers log '{metric}', in {' and '.join(map(str, folders))}. {choice}."
            )
        for earlier, later in pairwise(files):
            if spans[later].first < spans[earlier].last - SLACK * self._steps:
                raise SeedraceError(
                    f"Two TensorBoard files log '{metric}' over the same steps: {earlier} and {later}. "
                    "Have the script log it from one process, with one counter for the whole run."
                )

    def _has_overrun(self, span: Span) -> bool:
        """The first point past `steps` may be the last batch's, however far past it is."""
        return span.before_last >= self._steps and span.last > (1 + SLACK) * self._steps

    def _ends_with_one_batch(self, span: Span) -> bool:
        """Whether another tag, such as a loss, came once for all the steps from `steps` to the end.

        The script has then only rounded up to a whole batch, within which its policy does not change.
        """
        return any(
            series.before_last < self._steps and abs(series.last - span.last) <= span.gap
            for series in self.slices.series.values()
            if series.first < series.last and series.last - series.before_last <= series.second - series.first
        )

    def _check_overrun(self, span: Span) -> None:
        """Raises where waiting for the script to end cannot give the run a score."""
        if span.first - span.gap > SLACK * self._steps:
            raise SeedraceError(
                f"The command logs '{self._metric}' from step {self._as_logged(span.first)} to past step "
                f"{self._as_logged(self._steps)}, as if it counted on from a checkpoint. Set 'first_step' to "
                f"the checkpoint's step, as in 'first_step: {span.first - span.gap + self._offset:.0f}'."
            )
        if span.last > RUNAWAY * self._steps:
            raise SeedraceError(self._far_past_the_end(span))

    def _far_past_the_end(self, span: Span) -> str:
        return (
            f"The command logs '{self._metric}' up to step {self._as_logged(span.last)}, so a score at step "
            f"{self._as_logged(self._steps)} is not that of the end of its training. {_SET_STEPS} "
            "If it trains in batches, make 'steps' a whole number of them."
        )

    def _as_logged(self, step: float) -> str:
        return f"{step + self._offset:,.0f}"
