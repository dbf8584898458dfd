"""The state of a race: how far each run is, and what has been decided."""

from bisect import bisect_right, insort
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seedrace.race.decisions import (
    Chosen,
    Closed,
    ConfigDecision,
    Decision,
    Expired,
    Judged,
    Look,
    PutOut,
    Reopened,
    Seeded,
)
from seedrace.race.model import Model
from seedrace.race.rules import Rules
from seedrace.race.runs import ALIVE, Config, Run, RunState
from seedrace.race.scores import LARGEST
from seedrace.race.tasks import TaskScales


@dataclass
class Usage:
    """What a race has spent."""

    iterations: int = 0
    """Each counts once, however often a crash had it trained."""
    seconds: float = 0
    """Wall time with a driver."""
    run_seconds: float = 0
    """Summed over runs."""
    workers: int = 1
    """The most runs that have trained at once."""


class RaceState:
    def __init__(self, rules: Rules, points: Sequence[Mapping[str, Any]] = ()) -> None:
        """`points` are the configs' searched params, from which a budget chooses."""
        self.rules = rules
        self.model = Model(points)
        self._scales = TaskScales(self._first_scores)
        self.configs = [Config(index, rules.tasks, self._scales) for index in range(len(rules.order))]
        self.unstarted = OrderedDict((index, self.configs[index]) for index in rules.order)
        self.untried: dict[int, Config] = dict(self.unstarted) if rules.budget else {}
        """The candidates that a budget has not chosen."""
        self.open: dict[int, Config] = {}
        """The started or chosen configs that may have runs left to train, oldest first."""
        self.rung_scores: dict[int, list[float]] = defaultdict(list)
        """Ascending, without the configs that are out."""
        self.rung_outs: Counter[int] = Counter()
        self.usage = Usage()
        self.can_pause = True
        """False once any run has said that it cannot."""
        self.closed: Closed | None = None
        self.expired = False
        self.extended = False
        """The user has asked for more since the race ended, so its budget no longer holds."""
        self.look: Look | None = None
        """The latest."""
        for config in self.configs:
            self._seed(config, rules.start_seeds)

    @property
    def tried(self) -> list[Config]:
        return [config for config in self.configs if config.index not in self.untried]

    def run(self, config: int, index: int) -> Run:
        runs = self.configs[config].all_runs
        while len(runs) <= index:
            seed, task = divmod(len(runs), self.rules.tasks)
            runs.append(Run(config, len(runs), self.rules.seed(seed), task))
        return runs[index]

    def is_speculative(self, run: Run) -> bool:
        return run.index >= self.configs[run.config].seeds * self.rules.tasks

    def next_rung(self, config: Config) -> int | None:
        return next((rung for rung in self.rules.rungs if rung not in config.judged), None)

    def start(self, run: Run, iteration: int) -> None:
        """A worker takes up `run` after `iteration`. What came later is trained again."""
        self.unstarted.pop(run.config, None)
        self.untried.pop(run.config, None)
        if run.state in ALIVE and not self.is_speculative(run):
            self.open[run.config] = self.configs[run.config]
        run.state = "running" if run.state in ALIVE else run.state
        run.curve.rewind(iteration)
        run.warm_up.rewind(iteration)
        self._move(run, iteration)

    def report(self, run: Run, iteration: int, value: float | None, *, provisional: bool = False) -> None:
        self._move(run, iteration)
        if value is not None:
            (run.warm_up if provisional else run.curve).add(iteration, min(LARGEST, max(-LARGEST, value)))

    def release(self, run: Run, state: RunState) -> None:
        """The worker has let go of `run`. A run that was cut meanwhile stays cut."""
        if run.state in ALIVE:
            run.state = state
        self._close_if_done(self.configs[run.config])

    def apply(self, decision: Decision) -> None:
        match decision:
            case Closed():
                self.closed = decision
            case Expired():
                self.expired, self.closed = True, self.closed or Closed(0)
                for config in list(self.open.values()):
                    self._end_early(config)
            case Look():
                self.look, self.extended = decision, self.extended or decision.asked
                for config in (self.configs[index] for index in decision.configs):
                    config.fresh_from = config.seeds - config.fresh_seeds
                    self.apply(Seeded(config.index, config.fresh_from + decision.seeds))
            case _:
                self._apply_to(self.configs[decision.config], decision)

    def forget_looks(self) -> None:
        """Every seed counts again, as for a metric that had no part in choosing the finalists."""
        self.look = None
        for config in self.configs:
            config.fresh_from = None

    def _apply_to(self, config: Config, decision: ConfigDecision) -> None:
        self._count_at_rungs(config, -1)
        match decision:
            case Judged():
                config.judged[decision.rung] = decision
                config.cut_at = decision.rung if decision.cut else None
            case Seeded():
                self._seed(config, decision.seeds)
            case PutOut():
                config.out = True
            case Chosen():
                self.untried.pop(config.index, None)
            case Reopened():
                self._reopen(config)
        self._count_at_rungs(config, +1)
        if config.cut or (isinstance(decision, PutOut) and decision.cut_runs):
            _cut_runs(config)
        if config.index not in self.untried:
            self.open[config.index] = config
        self._close_if_done(config)

    def _seed(self, config: Config, seeds: int) -> None:
        config.seeds = seeds
        self.run(config.index, seeds * self.rules.tasks - 1)

    def _reopen(self, config: Config) -> None:
        config.out, config.reopened = False, True
        for run in config.all_runs:
            run.state = run.state if run.state in ("finished", "running") else "pending"
        if self.closed:
            self.extended = self.extended or not self.open
        elif self.rules.budget and not any(run.has_values for run in config.runs):
            # Many candidates can fail at no cost, and the budget may not cover them all.
            self.untried[config.index] = config
            self.open.pop(config.index, None)

    def _end_early(self, config: Config) -> None:
        """The config keeps the seeds that it has finished, and is dropped if there are none."""
        finished = config.finished()
        kept = next((seed for seed, runs in enumerate(config.by_seed) if runs not in finished), config.seeds)
        if kept and config.contending:
            config.seeds = kept
        else:
            config.cut_at = None if config.out else min(run.iteration for run in config.runs)
            _cut_runs(config)
        self._close_if_done(config)

    def _move(self, run: Run, iteration: int) -> None:
        self.usage.iterations += iteration - run.iteration
        run.iteration = iteration
        self._scales.forget()

    def _close_if_done(self, config: Config) -> None:
        self._scales.forget()
        if not any(run.state in ALIVE for run in config.runs):
            self.open.pop(config.index, None)

    def _first_scores(self, iteration: int | None) -> list[list[float]]:
        """By task. Only the seeds that every config starts with count, so later seeds move no scale."""
        scores: list[list[float]] = [[] for _ in range(self.rules.tasks)]
        for config in (config for config in self.configs if not config.out):
            until = config.cut_at if iteration is None else iteration
            for run in config.all_runs[: self.rules.start_seeds * self.rules.tasks]:
                score = run.score if until is None else run.score_at(until)
                if score is not None and run.iteration >= (until or 0):
                    scores[run.task].append(score)
        return scores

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

    def judged_scores(self, rung: int) -> list[float]:
        """Of the configs judged at `rung` so far, ascending."""
        if self.rules.tasks == 1:
            return self.rung_scores[rung]
        # The tasks' scales have moved since the earlier ones were judged.
        judged = (config for config in self.configs if rung in config.judged and not config.out)
        return sorted(score for config in judged if (score := config.score_at(rung)) is not None)


def _cut_runs(config: Config) -> None:
    for run in config.all_runs:
        run.state = "cut" if run.state in ALIVE else run.state
