"""The metric values that MLflow has yet to be sent, in 24 bytes each."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from mlflow.entities import Metric


@dataclass(slots=True)
class Series:
    steps: "array[int]" = field(default_factory=lambda: array("q"))
    milliseconds: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def __delitem__(self, part: slice) -> None:
        del self.steps[part], self.milliseconds[part], self.values[part]


class Backlog:
    """By run and then by metric, since MLflow takes a batch of few metrics fastest."""

    def __init__(self) -> None:
        self._runs: dict[str, dict[str, Series]] = defaultdict(lambda: defaultdict(Series))

    def __len__(self) -> int:
        return sum(len(series.steps) for run in self._runs.values() for series in run.values())

    def add(self, run_id: str, name: str, step: int, time: float, value: float) -> None:
        series = self._runs[run_id][name]
        series.steps.append(step)
        series.milliseconds.append(int(time * 1000))
        series.values.append(value)

    def forget_after(self, run_id: str, step: int) -> None:
        for series in self._runs[run_id].values():
            del series[bisect_right(series.steps, step) :]

    def batches(self, run_id: str, size: int, only: str | None = None) -> Iterator[list[Metric]]:
        """Each is taken out of the backlog as it is given."""
        run, batch = self._runs[run_id], list[Metric]()
        for name in [only] if only else list(run):
            series = run[name]
            while series.steps:
                part = slice(size - len(batch))
                columns = series.values[part], series.milliseconds[part], series.steps[part]
                batch += (Metric(name, *row) for row in zip(*columns, strict=True))
                del series[part]
                if len(batch) == size:
                    yield batch
                    batch = []
        if batch:
            yield batch
