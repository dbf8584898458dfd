"""Asynchronous successive halving, on the mean of each config's seeds.

A config is judged against those that started before it, and only by what they showed up to the rung. So
neither the number of workers nor their pace can change a decision.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seedrace.race.allowance import Allowance
from seedrace.race.climbing import prospect
from seedrace.race.events import Decision, Judged
from seedrace.race.runs import ALIVE, Config, Run
from seedrace.race.scores import LARGEST, cutoff, mean
from seedrace.race.stages.stage import Stage, is_idle
from seedrace.race.state import SweepState
from seedrace.race.tasks import TaskScales


@dataclass(frozen=True)
class Asha(Stage):
    reduction_factor: float
    protect: int

    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        for config in list(state.open.values()):
            rung = config.next_rung
            judged = self._judge(state, config, rung) if rung and config.is_waiting else None
            if judged:
                yield judged
        if not state.look and is_idle(state, allowance):
            yield from self._second_chances(state)

    def cost(self, state: SweepState) -> float:
        """Configs that have not been judged are taken to go on as often as those that have."""
        judged = [config for config in state.configs if config.judged]
        go_on = sum(not config.cut for config in judged) / len(judged) if judged else 1
        return go_on * sum(
            state.rules.iterations - max(config.next_rung, run.iteration)
            for config in state.configs
            for run in config.runs
            if config.next_rung and run.state in ALIVE
        )

    def _judge(
        self, state: SweepState, config: Config, rung: int, *, hindsight: bool = False
    ) -> Judged | None:
        """None while the outcome depends on an earlier config that is still on its way to the rung.

        With `hindsight`, an earlier config that went out after the rung counts as out at the rung too.
        """
        arrived, out, on_their_way = [], 0, 0
        for earlier in state.starting_order[: state.starting_order.index(config)]:
            if earlier.out and (earlier.next_rung == rung or (hindsight and rung in earlier.judged)):
                out += 1
            elif rung in earlier.judged or (earlier.next_rung == rung and earlier.is_waiting):
                arrived.append(earlier)
            elif earlier.contending:
                on_their_way += 1
        if on_their_way and config.tasks > 1:  # Their scores will move the tasks' scales.
            return None

        at_rung = _Rung(state, [*arrived, config], rung)
        score = at_rung.score(config)
        if score is None or config.index == state.rules.baseline:
            return Judged(config.index, rung, score, None, cut=False)
        scores = sorted(each for each in map(at_rung.score, arrived) if each is not None)
        lowest = cutoff(scores, out + on_their_way, self.reduction_factor, self.protect)
        highest = cutoff([*scores, *[LARGEST] * on_their_way], out, self.reduction_factor, self.protect)
        best_case = max(score, at_rung.prospect(config))
        if highest is None or best_case >= highest:
            return Judged(config.index, rung, score, lowest, cut=False)
        if lowest is not None and best_case < lowest:
            return Judged(config.index, rung, score, lowest, cut=True)
        return None

    def _second_chances(self, state: SweepState) -> Iterator[Judged]:
        """A config goes on after all if only configs that have since gone out put the cutoff above it."""
        if not any(config.out and config.judged for config in state.configs):
            return
        for config in state.starting_order:
            if config.cut_at is not None and not config.out and not config.dropped:
                then = self._judge(state, config, config.cut_at)
                now = self._judge(state, config, config.cut_at, hindsight=True)
                if then and then.cut and now and not now.cut:
                    yield now


class _Rung:
    """Some configs' scores at a rung, over the seeds that they started with. They alone scale the tasks."""

    def __init__(self, state: SweepState, configs: Sequence[Config], rung: int) -> None:
        self._rung, self._rules = rung, state.rules

        def by_task(iteration: int | None) -> list[list[float]]:
            tasks = zip(*map(self._runs, configs), strict=True)
            scores = [[run.score_at(rung) for runs in task for run in runs] for task in tasks]
            return [[score for score in each if score is not None] for each in scores]

        self._scales = TaskScales(by_task)

    def score(self, config: Config) -> float | None:
        if config.tasks == 1 and self._rung in config.judged:
            return config.judged[self._rung].score
        scores = [self._mean(runs) for runs in self._runs(config)]
        known = [score for score in scores if score is not None]
        return self._scales.combine(known, None) if len(known) == config.tasks else None

    def prospect(self, config: Config) -> float:
        """Its score if it went on climbing as it is. It has a `score`."""
        ends = []
        for runs in self._runs(config):
            end = prospect(runs, self._rung, self._rules.iterations)
            ends.append(end if end is not None else self._mean(runs) or 0)
        return self._scales.combine(ends, None)

    def _runs(self, config: Config) -> list[list[Run]]:
        """By task."""
        first = config.all_runs[: self._rules.start_seeds * config.tasks]
        return [first[task :: config.tasks] for task in range(config.tasks)]

    def _mean(self, runs: Sequence[Run]) -> float | None:
        scores = [score for run in runs if (score := run.score_at(self._rung)) is not None]
        return mean(scores) if len(scores) == len(runs) else None
