"""Runs and configs, and their scores."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from seedrace.race.events import Failure, Judged, Noted, Reported, RunKey, RunState, Saved
from seedrace.race.scores import mean, window
from seedrace.race.tasks import TaskScales

BROKEN = ("diverged", "failed")
ALIVE = ("pending", "running")


@dataclass(eq=False)
class Curve:
    iterations: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    by_count: bool = False
    """A sweep from before format 3 scores the last 30% of the values, however early they came."""

    def add(self, iteration: int, value: float) -> None:
        self.iterations.append(iteration)
        self.values.append(value)

    def until(self, iteration: int) -> "array[float]":
        return self.values[: bisect_right(self.iterations, iteration)]

    def score(self, until: float = math.inf) -> float | None:
        """The mean of the last 30% of the values, leaving out any from before the last 30% of the time."""
        end = bisect_right(self.iterations, until)
        if not end:
            return None
        start = end - window(end)
        if not self.by_count:
            start = max(start, bisect_right(self.iterations, 7 * self.iterations[end - 1] // 10, hi=end - 1))
        return mean(self.values[start:end])

    def rewind(self, iteration: int) -> None:
        kept = bisect_right(self.iterations, iteration)
        del self.iterations[kept:], self.values[kept:]


@dataclass
class Span:
    """A stretch of time that a run spent on a device."""

    device: str
    start: float
    end: float


@dataclass(eq=False)
class Run:
    id: str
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
    """A run that cannot pause trains on past a rung."""
    first: dict[str, float] = field(default_factory=dict)
    last: dict[str, float] = field(default_factory=dict)
    """Each metric's latest value. Only the ranking metric keeps its curve."""
    history: list[Reported | Noted] = field(default_factory=list)
    """The reports, marks and warnings that stand, if the state was read with its history."""
    checkpoints: list[Saved] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    marks: list[Noted] = field(default_factory=list)
    failure: Failure | None = None
    activity: str | None = None
    shared_gpu: bool = False
    restarts: int = 0
    """How often a run that cannot pause lost its progress."""
    was_discarded: bool = False
    """Its last attempt may have read edited code, so what that left in its folder must not be used."""

    @property
    def key(self) -> RunKey:
        return self.config, self.index

    @property
    def seconds(self) -> float:
        return sum(span.end - span.start for span in self.spans)

    def rewind(self, iteration: int) -> None:
        """Forget whatever came after `iteration`, which will be trained again."""
        if not self.can_pause and not self.checkpoints and iteration < self.iteration:
            self.restarts += 1
        self.iteration = iteration
        self.curve.rewind(iteration)
        self.warm_up.rewind(iteration)
        self.history = [event for event in self.history if event.iteration <= iteration]
        self.checkpoints = [saved for saved in self.checkpoints if saved.iteration <= iteration]
        self.marks = [mark for mark in self.marks if mark.iteration <= iteration]
        if iteration == 0:
            self.first, self.last = {}, {}

    @property
    def broke_at(self) -> int:
        """The iteration that failed or diverged. A run that cannot pause may have completed the rung's."""
        has_value = self.iteration in self.curve.iterations[-1:]
        return self.iteration + 1 if has_value and not self.can_pause else self.iteration

    @property
    def has_values(self) -> bool:
        return bool(self.curve.values or self.warm_up.values)

    @property
    def scored(self) -> Curve:
        return self.curve if self.curve.values or self.state != "finished" else self.warm_up

    @property
    def score(self) -> float | None:
        return None if self.state in BROKEN else self.scored.score()

    def score_at(self, iteration: int) -> float | None:
        return self.curve.score(iteration)


@dataclass(eq=False)
class Config:
    id: str
    index: int
    params: dict[str, Any]
    """Its searched keys."""
    rungs: Sequence[int]
    tasks: int
    scales: TaskScales
    seeds: int = 0
    all_runs: list[Run] = field(default_factory=list)
    """Those of its `seeds`, then those of its `held_out` seeds, and then speculative runs."""
    held_out: int = 0
    """Further seeds that only measure the gain over the baseline."""
    judged: dict[int, Judged] = field(default_factory=dict)
    cut_at: int | None = None
    out: bool = False
    late: bool = False
    """It was added or reopened after the race began, so it may have missed a round of seeds."""
    added: bool = False
    """By a person. A budget of runs does not pay for it, so a lack of budget never decides against it."""
    dropped: bool = False
    """By a person."""
    is_placeholder: bool = False
    """Its params are a first draw, which an adaptive sampler has yet to replace."""
    fresh_from: int | None = None
    """How many seeds it had when it became a finalist under a tolerance. Later ones are fresh."""

    @property
    def runs(self) -> list[Run]:
        return self.all_runs[: (self.seeds + self.held_out) * self.tasks]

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

    @property
    def next_rung(self) -> int | None:
        return next((rung for rung in self.rungs if rung not in self.judged), None)

    @property
    def is_waiting(self) -> bool:
        """Whether all its runs are at a rung where it has not been judged."""
        rung = self.next_rung
        return rung is not None and self.contending and self.has_reached(rung) and not self.failures

    @property
    def has_passed(self) -> bool:
        """Whether it is still in the race, with no rung left to face."""
        return self.contending and self.next_rung is None

    @property
    def failures(self) -> int:
        """A run that cannot pause may break beyond a rung. That counts only once the rung is judged."""
        broken = [run for run in self.runs if run.state in BROKEN]
        rung = self.next_rung if broken and not self.out else None
        return len(broken) if rung is None else sum(run.broke_at <= rung for run in broken)

    @property
    def finished_seeds(self) -> int:
        return sum(all(run.scored.values for run in runs) for runs in self.finished())

    def finished(self, first: int = 0) -> list[list[Run]]:
        """The seeds, from the `first`, that have finished on every task."""
        return [runs for runs in self.by_seed[first:] if all(run.state == "finished" for run in runs)]

    def has_reached(self, iteration: int) -> bool:
        return all(run.iteration >= iteration for run in self.runs)

    @property
    def counted(self) -> list[list[Run]]:
        """The seeds that make its score.

        Once any seed has finished, those still training are left out, since their values are earlier ones.
        Once a fresh seed has finished, only fresh seeds count: the seeds that chose a finalist flatter it.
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
    def all_scores(self) -> list[float]:
        """Of every finished seed, with those that chose a finalist."""
        return self.combined(self.finished(), lambda run: run.score)

    @property
    def held_out_scores(self) -> list[float]:
        runs = self.runs[self.seeds * self.tasks :]
        seeds = [runs[seed * self.tasks :][: self.tasks] for seed in range(self.held_out)]
        return self.combined(seeds, lambda run: run.score if run.state == "finished" else None)

    @property
    def score(self) -> float | None:
        scores = [] if self.out else self.scores
        return mean(scores) if scores else None

    def scores_at(self, iteration: int) -> list[float]:
        seeds = [runs for runs in self.by_seed if all(run.iteration >= iteration for run in runs)]
        return self.combined(seeds, lambda run: run.score_at(iteration), iteration)

    def score_at(self, iteration: int) -> float | None:
        """None unless every seed has a score there."""
        scores = self.scores_at(iteration)
        return mean(scores) if len(scores) == self.seeds else None

    def mean_at(self, iteration: int) -> float | None:
        """Over the seeds that have come that far."""
        scores = self.scores_at(iteration)
        return mean(scores) if scores else None

    @property
    def curve_mean(self) -> float:
        """Saturating tasks tie often. The mean of the whole curve then prefers the faster learner."""
        means = self.combined(
            self.by_seed, lambda run: mean(run.scored.values) if run.scored.values else None
        )
        return mean(means) if means else -math.inf

    def combined(
        self, seeds: Sequence[list[Run]], measure: Callable[[Run], float | None], iteration: int | None = None
    ) -> list[float]:
        """One figure for each of `seeds` that has one on every task."""
        figures = ([figure for run in runs if (figure := measure(run)) is not None] for runs in seeds)
        return [self.scales.combine(each, iteration) for each in figures if len(each) == self.tasks]
