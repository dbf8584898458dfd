"""Asynchronous successive halving, on the mean of each config's seeds."""

from collections.abc import Iterator
from dataclasses import dataclass

from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, Judged
from seedrace.race.runs import ALIVE
from seedrace.race.scores import cutoff
from seedrace.race.stages.stage import Stage
from seedrace.race.state import SweepState


@dataclass(frozen=True)
class Asha(Stage):
    reduction_factor: float
    protect: int

    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        for config in list(state.open.values()):
            rung = config.next_rung
            if rung and config.is_waiting:
                score, bar = config.score_at(rung), self.cutoff(state, rung)
                cut = score is not None and bar is not None and score < bar
                yield Judged(config.index, rung, score, bar, cut)

    def cutoff(self, state: SweepState, rung: int) -> float | None:
        """From the configs that have been judged at `rung`, and those that went out on their way to it."""
        scores, out = [], 0
        for config in state.configs:
            if config.out:
                out += rung in config.judged or rung == config.next_rung
            elif rung in config.judged:
                # Across tasks, the scales have moved since it was judged.
                scores.append(config.score_at(rung) if config.tasks > 1 else config.judged[rung].score)
        known = sorted(score for score in scores if score is not None)
        return cutoff(known, out, self.reduction_factor, self.protect)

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
