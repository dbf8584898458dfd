"""Runs and configs, and their scores."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from seedrace.race.decisions import Judged
from seedrace.race.scores import mean, smoothed
from seedrace.race.tasks import TaskScales

RunState = Literal["pending", "running", "finished", "cut", "diverged", "failed"]
BROKEN = ("diverged", "failed")
ALIVE = ("pending", "running")


@dataclass(eq=False)
class Curve:
    iterations: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, iteration: int, value: float) -> None:
        self.iterations.append(iteration)
        self.values.append(value)

    def until(self, iteration: int) -> "array[float]":
        return self.values[: bisect_right(self.iterations, iteration)]

    def rewind(self, iteration: int) -> None:
        kept = bisect_right(self.iterations, iteration)
        del self.iterations[kept:], self.values[kept:]


@dataclass(eq=False)
class Run:
    config: int
    index: int
    """Among its config's runs, which are ordered by seed and then by task."""
    seed: int
    task: int = 0
    state: RunState = "pending"
    iteration: int = 0
    curve: Curve = field(default_factory=Curve)
    warm_up: Curve = field(default_factory=Curve)
    """Values that the trainer called provisional."""
    can_pause: bool = True
    """A run with no checkpoints trains on past a rung, and starts again after a crash."""

    @property
    def has_values(self) -> bool:
        return bool(self.curve.values or self.warm_up.values)

    @property
    def scored(self) -> Curve:
        return self.curve if self.curve.values or self.state != "finished" else self.warm_up

    @property
    def score(self) -> float | None:
        return None if self.state in BROKEN else smoothed(self.scored.values)

    def score_at(self, iteration: int) -> float | None:
        return smoothed(self.curve.until(iteration))


@dataclass(eq=False)
class Config:
    index: int
    tasks: int
    scales: TaskScales
    seeds: int = 0
    all_runs: list[Run] = field(default_factory=list)
    """Past those of the first `seeds` seeds come speculative runs, which count in no decision."""
    judged: dict[int, Judged] = field(default_factory=dict)
    cut_at: int | None = None
    out: bool = False
    reopened: bool = False
    fresh_from: int | None = None
    """How many seeds it had when it became a finalist under a tolerance. Later ones are fresh."""

    @property
    def runs(self) -> list[Run]:
        return self.all_runs[: self.seeds * self.tasks]

    @property
    def by_seed(self) -> list[list[Run]]:
        return [self.all_runs[seed * self.tasks : (seed + 1) * self.tasks] for seed in range(self.seeds)]

    @property
    def cut(self) -> bool:
        return self.cut_at is not None

    @property
    def contending(self) -> bool:
        return self.cut_at is None and not self.out

    @property
    def fresh_seeds(self) -> int:
        return 0 if self.fresh_from is None else self.seeds - self.fresh_from

    def finished(self, first: int = 0) -> list[list[Run]]:
        """The seeds, from the `first`, that have finished on every task."""
        return [runs for runs in self.by_seed[first:] if all(run.state == "finished" for run in runs)]

    def has_reached(self, iteration: int) -> bool:
        return all(run.iteration >= iteration for run in self.runs)

    @property
    def counted(self) -> list[list[Run]]:
        """The seeds that make its score.

        Once a seed has finished, those still training do not count, since early values are not alike.
        Once a fresh seed has, those that chose the finalist do not, since they were lucky.
        """
        if self.cut:
            return self.by_seed
        return self.finished(self.seeds - self.fresh_seeds) or self.finished() or self.by_seed

    def score_of(self, run: Run) -> float | None:
        """If the config was dropped, as it was then: a run that cannot pause has trained on since."""
        return run.score if self.cut_at is None else run.score_at(self.cut_at)

    @property
    def scores(self) -> list[float]:
        return self.combined(self.counted, self.score_of, self.cut_at)

    @property
    def score(self) -> float | None:
        return mean(scores) if not self.out and (scores := self.scores) else None

    def scores_at(self, iteration: int) -> list[float]:
        seeds = [runs for runs in self.by_seed if all(run.iteration >= iteration for run in runs)]
        return self.combined(seeds, lambda run: run.score_at(iteration), iteration)

    def score_at(self, iteration: int) -> float | None:
        """None unless every seed has a score there."""
        return mean(scores) if len(scores := self.scores_at(iteration)) == self.seeds else None

    def combined(
        self, seeds: Sequence[list[Run]], measure: Callable[[Run], float | None], iteration: int | None = None
    ) -> list[float]:
        """One figure for each of `seeds` that has one on every task."""
        figures = ([figure for run in runs if (figure := measure(run)) is not None] for runs in seeds)
        return [self.scales.combine(each, iteration) for each in figures if len(each) == self.tasks]
