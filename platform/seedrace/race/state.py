"""The state of a race: how far each run is, and what has been decided."""

from array import array
from bisect import bisect_right, insort
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from seedrace.race.rules import Rules
from seedrace.race.scores import mean, smoothed

RunState = Literal["pending", "running", "finished", "cut", "diverged", "failed"]
BROKEN = ("diverged", "failed")
ALIVE = ("pending", "running")


@dataclass(frozen=True)
class Judged:
    config: int
    rung: int
    score: float | None
    bar: float | None
    """The cutoff. Its name is part of the journal."""
    cut: bool
    kind: Literal["judged"] = "judged"


@dataclass(frozen=True)
class Seeded:
    """The config's score now takes this many seeds."""

    config: int
    seeds: int
    kind: Literal["seeded"] = "seeded"


@dataclass(frozen=True)
class PutOut:
    config: int
    cut_runs: bool
    kind: Literal["put_out"] = "put_out"


@dataclass(frozen=True)
class Reopened:
    """A config that was out gets another try."""

    config: int
    kind: Literal["reopened"] = "reopened"


Decision = Judged | Seeded | PutOut | Reopened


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
    """Which of its config's seeds it is."""
    seed: int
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


@dataclass(eq=False)
class Config:
    index: int
    seeds: int = 0
    all_runs: list[Run] = field(default_factory=list)
    """Past the first `seeds` come speculative runs, which were started ahead and count in no decision."""
    judged: dict[int, Judged] = field(default_factory=dict)
    cut: bool = False
    out: bool = False

    @property
    def runs(self) -> list[Run]:
        return self.all_runs[: self.seeds]

    @property
    def contending(self) -> bool:
        return not (self.cut or self.out)

    @property
    def scores(self) -> list[float]:
        """Once a run has finished, those still training wait outside: their early values are not alike."""
        if self.cut:  # A run that cannot pause has trained on since.
            return self.scores_at(max(self.judged))
        runs = [run for run in self.runs if run.state == "finished"] or self.runs
        return [score for run in runs if (score := run.score) is not None]

    def has_reached(self, iteration: int) -> bool:
        return all(run.iteration >= iteration for run in self.runs)

    def scores_at(self, iteration: int) -> list[float]:
        return [score for run in self.runs if (score := smoothed(run.curve.until(iteration))) is not None]

    @property
    def score(self) -> float | None:
        return mean(scores) if not self.out and (scores := self.scores) else None


class RaceState:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.configs = [Config(index) for index in range(len(rules.order))]
        self.unstarted = OrderedDict((index, self.configs[index]) for index in rules.order)
        self.open: dict[int, Config] = {}
        """The started configs that may have runs left to train, oldest first."""
        self.rung_scores: dict[int, list[float]] = defaultdict(list)
        """Ascending, without the configs that are out."""
        self.rung_outs: Counter[int] = Counter()
        for config in self.configs:
            config.seeds = rules.start_seeds
            self.run(config.index, rules.start_seeds - 1)

    def run(self, config: int, index: int) -> Run:
        runs = self.configs[config].all_runs
        while len(runs) <= index:
            runs.append(Run(config, len(runs), self.rules.seed(len(runs))))
        return runs[index]

    def is_speculative(self, run: Run) -> bool:
        return run.index >= self.configs[run.config].seeds

    def next_rung(self, config: Config) -> int | None:
        return next((rung for rung in self.rules.rungs if rung not in config.judged), None)

    def start(self, run: Run, iteration: int) -> None:
        """A worker takes up `run` after `iteration`. What came later is trained again."""
        self.unstarted.pop(run.config, None)
        if run.state in ALIVE and not self.is_speculative(run):
            self.open[run.config] = self.configs[run.config]
        run.state, run.iteration = "running" if run.state in ALIVE else run.state, iteration
        run.curve.rewind(iteration)
        run.warm_up.rewind(iteration)

    def report(self, run: Run, iteration: int, value: float | None, *, provisional: bool = False) -> None:
        run.iteration = iteration
        if value is not None:
            (run.warm_up if provisional else run.curve).add(iteration, value)

    def release(self, run: Run, state: RunState) -> None:
        """The worker has let go of `run`. A run that was cut meanwhile stays cut."""
        if run.state in ALIVE:
            run.state = state
        self._close_if_done(self.configs[run.config])

    def apply(self, decision: Decision) -> None:
        config = self.configs[decision.config]
        self._count_at_rungs(config, -1)
        match decision:
            case Judged():
                config.judged[decision.rung] = decision
                config.cut = decision.cut
            case Seeded():
                config.seeds = decision.seeds
                self.run(config.index, decision.seeds - 1)
            case PutOut():
                config.out = True
            case Reopened():
                config.out = False
                for run in config.runs:
                    run.state = "finished" if run.state == "finished" else "pending"
        self._count_at_rungs(config, +1)
        if config.cut or (isinstance(decision, PutOut) and decision.cut_runs):
            for run in config.all_runs:
                run.state = "cut" if run.state in ALIVE else run.state
        self.open[config.index] = config
        self._close_if_done(config)

    def _close_if_done(self, config: Config) -> None:
        if not any(run.state in ALIVE for run in config.runs):
            self.open.pop(config.index, None)

    def _count_at_rungs(self, config: Config, sign: int) -> None:
        """Add the config to the rungs' tallies, or take it out of them."""
        if config.out:
            for rung in (*config.judged, self.next_rung(config)):
                if rung is not None:
                    self.rung_outs[rung] += sign
            return
        for rung, judged in config.judged.items():
            if judged.score is not None and sign > 0:
                insort(self.rung_scores[rung], judged.score)
            elif judged.score is not None:
                del self.rung_scores[rung][bisect_right(self.rung_scores[rung], judged.score) - 1]
