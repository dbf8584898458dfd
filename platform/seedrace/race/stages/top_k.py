"""Under a budget, configs wait at the rung until the search is over, and then the best go on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from seedrace.race.allowance import Allowance
from seedrace.race.budget import GO_ON, BudgetAllowance
from seedrace.race.events import Closed, Decision, Judged
from seedrace.race.runs import Config
from seedrace.race.scores import cutoff
from seedrace.race.stages.stage import Stage, is_idle
from seedrace.race.state import SweepState


@dataclass(frozen=True)
class TopK(Stage):
    budget: BudgetAllowance

    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        baseline = None if state.rules.baseline is None else state.configs[state.rules.baseline]
        if baseline and baseline.is_waiting:
            yield _judged(state, baseline, None, cut=False)
        if not state.can_pause:
            for config in _waiting(state):
                yield self._judge_on_arrival(state, config)
        if not state.closed and not allowance.room():
            rung = state.rules.first_stop
            if any(config.contending and config.has_reached(rung) for config in state.entered):
                yield Closed(self.budget.plan().places)
        if state.closed and state.rules.rungs:
            yield from self._promotions(state, state.closed.places)

    def _promotions(self, state: SweepState, places: int) -> Iterator[Judged]:
        """A config goes on as soon as it is sure of a place, so workers need not wait for the last one."""
        waiting = _waiting(state)
        unjudged = sum(config.contending and not config.judged for config in state.open.values())
        free = places - len(_passed(state)) - (unjudged - len(waiting))
        if free <= 0 and not any(config.late for config in waiting):
            return
        waiting.sort(key=lambda config: (_score(state, config), config.curve_mean), reverse=True)
        for place, config in enumerate(waiting):
            lowest = _lowest_passed(state) if config.late else None
            earned = place < free or (lowest is not None and _score(state, config) >= lowest)
            if earned and self._can_finish(state, config):
                yield _judged(state, config, None, cut=False)

    def _judge_on_arrival(self, state: SweepState, config: Config) -> Judged:
        """A run that cannot pause cannot wait, so it is compared with those that came before it."""
        scores = (
            each.mean_at(state.rules.first_stop) for each in state.configs if each.judged and not each.out
        )
        earlier = sorted(score for score in scores if score is not None)
        bar = cutoff(earlier, sum(each.out for each in state.configs), 1 / GO_ON, protect=1)
        behind = bar is not None and _score(state, config) < bar and bool(_passed(state))
        return _judged(state, config, bar, cut=behind or not self._can_finish(state, config))

    def _can_finish(self, state: SweepState, config: Config) -> bool:
        rules = state.rules
        if state.extended:
            return True
        # The estimate of wall time may be wrong, so one config always goes on. Expiry ends it if need be.
        if rules.budget and rules.budget.seconds and not _passed(state):
            return True
        if not state.can_pause and len(config.runs) > 1:  # Its whole length was promised at its start.
            return True
        return self.budget.affords_place(config)


class CutTheWaiting(Stage):
    """Cuts the configs waiting at the rung. It comes last: one of them may replace a config that fails."""

    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        if is_idle(state, allowance):
            lowest = _lowest_passed(state)
            for config in _waiting(state):
                yield _judged(state, config, lowest, cut=True)


def _waiting(state: SweepState) -> list[Config]:
    return [config for _, config in sorted(state.open.items()) if config.is_waiting]


def _passed(state: SweepState) -> list[Config]:
    return [config for config in state.configs if config.judged and config.contending]


def _lowest_passed(state: SweepState) -> float | None:
    scores = (config.mean_at(state.rules.first_stop) for config in _passed(state))
    return min((score for score in scores if score is not None), default=None)


def _score(state: SweepState, config: Config) -> float:
    score = config.mean_at(state.rules.first_stop)
    return -math.inf if score is None else score


def _judged(state: SweepState, config: Config, bar: float | None, *, cut: bool) -> Judged:
    rung = state.rules.first_stop
    return Judged(config.index, rung, config.mean_at(rung), bar, cut)
