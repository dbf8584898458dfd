"""`across`: one score from several tasks, in which no task's scale outweighs another's."""

from collections.abc import Callable, Sequence

from seedrace.race.scores import LARGEST, mean, span


class TaskScales:
    """On each task, 0 is the 10th percentile of the scores of the configs' first seeds, and 1 is the best."""

    def __init__(self, reference: Callable[[int | None], list[list[float]]]) -> None:
        """`reference` gives each task's scores at an iteration, or at the end for None."""
        self._reference = reference
        self._spans: dict[int | None, list[tuple[float, float]]] = {}

    def forget(self) -> None:
        self._spans.clear()

    def combine(self, scores: Sequence[float], iteration: int | None) -> float:
        """One seed's score, from its score on each task. A lone task keeps its units."""
        if len(scores) == 1:
            return scores[0]
        if iteration not in self._spans:
            self._spans[iteration] = [span(each or [0.0]) for each in self._reference(iteration)]
        shares = [
            min(LARGEST, max(-LARGEST, (score - low) / (high - low))) if high > low else 1.0
            for score, (low, high) in zip(scores, self._spans[iteration], strict=True)
        ]
        return round(mean(shares), 10)  # A tie stays a tie, whatever rounding a change of units brings.
