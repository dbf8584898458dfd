"""`across`: one score from several tasks, in which no task's scale outweighs another's."""

from collections.abc import Callable, Sequence
from itertools import starmap

from seedrace.race.scores import LARGEST, mean, span


class TaskScales:
    """On each task, 0 is the 10th percentile of the scores of the configs' first seeds, and 1 is the best."""

    def __init__(
        self,
        reference: Callable[[int | None], list[list[float]]],
        later: Callable[[int], list[float]] = lambda task: [],
    ) -> None:
        """`reference` gives each task's scores at an iteration, or at the end for None.

        Where those all tie, the tie is 1, and the task's `later` scores say how far away 0 is.
        """
        self._reference, self._later = reference, later
        self._spans: dict[int | None, list[tuple[float, float]]] = {}

    def forget(self) -> None:
        self._spans.clear()

    def combine(self, scores: Sequence[float], iteration: int | None) -> float:
        """One seed's score, from its score on each task. A lone task keeps its units."""
        if len(scores) == 1:
            return scores[0]
        shares = [share(score, *ends) for score, ends in zip(scores, self.spans(iteration), strict=True)]
        return round(mean(shares), 10)  # A tie stays a tie, whatever rounding a change of units brings.

    def spans(self, iteration: int | None) -> list[tuple[float, float]]:
        """For each task, the scores that count as 0 and as 1."""
        if iteration not in self._spans:
            self._spans[iteration] = list(starmap(self._span, enumerate(self._reference(iteration))))
        return self._spans[iteration]

    def _span(self, task: int, first: list[float]) -> tuple[float, float]:
        low, high = span(first or [0.0])
        if low < high:
            return low, high
        scores = [high, *self._later(task)]
        return high - (max(scores) - min(scores)), high


def share(score: float, low: float, high: float) -> float:
    """How far `score` is along the way from `low` to `high`. Where all scores tie, each is the best."""
    return min(LARGEST, max(-LARGEST, (score - low) / (high - low))) if high > low else 1.0
