"""`budget`: how it is divided, and what is left of it. Amounts are in iterations unless they say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seedrace.config.rules import MIN_SEEDS, Rules
from seedrace.race.allowance import Allowance
from seedrace.race.looks import FINALISTS
from seedrace.race.runs import ALIVE, Config

GO_ON = 0.2
"""The share of the configs tried that go on past the rung."""
SEEDS_SHARE = 0.2
"""Of the budget, for more seeds of the best. Half as much with a tolerance."""
FRESH_SHARE = 0.4
"""Of the budget, for the looks of a tolerance."""
TIME_MARGIN = 1.1
"""Runs are taken to be this much slower than they have been so far."""
UNKNOWN = 10**15
"""What a wall-time budget is taken to pay for until a run has shown its pace."""


@dataclass(frozen=True)
class Plan:
    tried: int
    """Configs."""
    places: int
    """How many of them go on past the rung."""
    seeds: int
    """More seeds for the best of those, in all."""
    fresh: int
    """Seeds kept for the looks of a tolerance, in all."""
    baseline: int = 0
    """Seeds kept to bring the baseline level with the leader, and to measure the gain."""


def plan(rules: Rules, iterations: float) -> Plan:
    """Set aside fresh seeds, then more seeds for the best, and try candidates with the rest."""
    start = rules.start_seeds
    left = iterations / (rules.tasks * rules.iterations)  # In seeds, as are the amounts below.
    fresh = seeds = baseline = 0
    if rules.baseline is not None:
        catching_up = 0 if rules.tolerance else min(len(rules.seeds) - start, int(SEEDS_SHARE * left / 2))
        baseline = max(0, int(min(2 * rules.held_out + catching_up, left - 2 * start)))
        left -= baseline
    if rules.tolerance:
        wanted = min(max(2 * MIN_SEEDS, FRESH_SHARE * left), FINALISTS * (rules.seed_limit - start))
        fresh = max(0, int(min(wanted, left - 2 * start)))
        left -= fresh
    has_rounds = len(rules.seeds) > start
    share = min(SEEDS_SHARE * left / (2 if fresh else 1), left - 2 * start)
    if has_rounds and share >= 2:
        seeds = int(share)
        left -= seeds
    to_rung = start * rules.first_stop / rules.iterations
    after_rung = start - to_rung
    places = max(2 if seeds or fresh else 1, round(GO_ON * left / (to_rung + GO_ON * after_rung)))
    if rules.baseline is not None and left >= (places + 1) * start:  # The baseline takes one of the places.
        places += 1
    tried = max(1, _whole((left - places * after_rung) / to_rung))
    if tried > len(rules.order):  # There are too few candidates, so the rest goes to the later stages.
        tried = len(rules.order)
        left -= tried * to_rung
        more = _whole(left / (2 if has_rounds else 1) / after_rung) if after_rung else tried
        places = min(max(places, more), max(4, tried // 2), tried)
        seeds += _whole(left - places * after_rung) if has_rounds else 0
    return Plan(tried, min(places, tried) if after_rung else tried, seeds, fresh, baseline)


def schedule(rules: Rules, seeds: int, configs: int) -> list[tuple[int, int]]:
    """Rounds for the best of `configs`, as in `Rules.rounds`, that take at most `seeds` more seeds."""
    start, steps = rules.start_seeds, len(rules.seeds) - rules.start_seeds
    if not steps or seeds < min(2, configs) or not configs:
        return []
    pair = min(2, configs)
    wide = seeds - pair * min(steps - 1, seeds // 4)
    first = min(configs, wide - (max(0, wide - 4) // 3 if steps > 1 else 0))
    second = min(wide - first, first - pair) if steps > 1 else 0
    last = min(steps - 1, (seeds - first - second) // pair)
    rounds = [(first, start + 1)]
    if second and last:
        rounds.append((pair + second, start + 2))
    if start + 1 + last > rounds[-1][1]:
        rounds.append((pair, start + 1 + last))
    return rounds


def planned_iterations(rules: Rules, stages: Plan) -> int:
    """Less than the budget if there are too few candidates or seeds to spend it on."""
    first = stages.tried * rules.first_stop + stages.places * (rules.iterations - rules.first_stop)
    later = stages.fresh + stages.baseline + seeds_added(rules, schedule(rules, stages.seeds, stages.places))
    return rules.tasks * (rules.start_seeds * first + later * rules.iterations)


def seeds_added(rules: Rules, rounds: list[tuple[int, int]]) -> int:
    before = [rules.start_seeds, *(seeds for _, seeds in rounds)]
    return sum(places * (seeds - had) for (places, seeds), had in zip(rounds, before, strict=False))


class BudgetAllowance(Allowance):
    def room(self) -> int:
        state, rules = self.state, self.state.rules
        if state.closed or not state.candidates:
            return 0
        stages, runs = self.plan(), rules.start_seeds * rules.tasks
        after_rung = rules.iterations - rules.first_stop
        passed = sum(1 for config in state.configs if config.judged and config.contending)
        places, seeds = max(0, stages.places - passed), stages.seeds + stages.fresh + stages.baseline
        if state.searches_again:
            places, seeds = max(1, places), self._seeds_still_to_give()
        reserve = places * runs * after_rung + seeds * rules.tasks * rules.iterations
        # Two rounds of seeds follow the rung. A short wall time still gives half of itself to the search.
        rounds = 2 * rules.iterations if seeds else 0
        in_a_row = min(after_rung + rounds, self._total() / state.usage.workers / 2)
        return min(len(state.candidates), self.affordable(self._first_length(), reserve, in_a_row) // runs)

    def affords(self, seeds: int, *, held_out: bool = False) -> bool:
        rules = self.state.rules
        if self.state.extended:
            return True
        if seeds and not held_out and rules.baseline is not None:
            seeds += min(2 * rules.held_out, self._kept_for_baseline())
        return not self.state.expired and self.affordable(rules.iterations) >= seeds * rules.tasks

    def has_run_out(self) -> bool:
        state, rules = self.state, self.state.rules
        assert rules.budget
        if state.extended or state.expired:
            return False
        if rules.budget.seconds:
            return state.usage.seconds >= rules.budget.seconds
        if state.can_pause:  # Every run then stops where the budget has counted on it to.
            return False
        runs = (run for config in state.open.values() if not config.added for run in config.runs)
        training = sum(run.state in ALIVE and run.iteration < rules.iterations for run in runs)
        return training > 0 and state.paid_iterations + training > self._total()

    def iterations_left(self, wanted: float) -> float:
        state = self.state
        if state.extended:
            return wanted
        if state.expired or self._total() == UNKNOWN:
            return 0
        return max(self._owed(), planned_iterations(state.rules, self.plan()) - state.usage.iterations)

    def plan(self) -> Plan:
        return plan(self.state.rules, self._total())

    def rounds(self, passed: Sequence[Config]) -> list[tuple[int, int]]:
        """The rounds for the configs that `passed` the rung. They also spend what failed runs left over."""
        rules = self.state.rules
        if self.state.extended:
            return []
        given = sum(config.seeds - rules.start_seeds for config in passed if not config.added)
        left = (
            self.affordable(rules.iterations) // rules.tasks - self.plan().fresh - self._kept_for_baseline()
        )
        return schedule(rules, given + max(0, left), len(passed))

    def affords_place(self, config: Config) -> bool:
        """Whether `config` can be trained from the rung to the end."""
        rules = self.state.rules
        kept = self._seeds_still_to_give() if self.state.searches_again else 0
        runs = self.affordable(rules.iterations - rules.first_stop, kept * rules.tasks * rules.iterations)
        return config.added or runs >= len(config.runs)

    def affordable(self, length: int, reserve: float = 0, in_a_row: float = 0) -> int:
        """How many more stretches of `length` can be trained, besides what has been promised.

        `reserve` is kept for later stages. However many workers there are, those take as long as `in_a_row`.
        """
        usage, owed, time_left = self.state.usage, self._owed(), self._time_left()
        if time_left is None:
            return max(0, _whole((self._total() - self.state.paid_iterations - owed - reserve) / length))
        waves = _whole((time_left - max(reserve / usage.workers, in_a_row)) / length)
        return max(0, waves * usage.workers - math.ceil(owed / length))

    def _kept_for_baseline(self) -> int:
        """In seeds. If the gain was measured before a raise, only a new leader needs any."""
        state, planned = self.state, self.plan().baseline
        is_measured = state.searches_again and any(config.held_out for config in state.configs)
        return min(planned, state.rules.held_out) if is_measured else planned

    def _seeds_still_to_give(self) -> int:
        """After a raise: the rest of the plan's, or enough for a new config to catch up with the best."""
        state, stages = self.state, self.plan()
        paid = (config for config in state.configs if not config.added)
        given = [config.seeds + config.held_out - state.rules.start_seeds for config in paid]
        to_catch_up = MIN_SEEDS if state.look else max(given)
        return max(stages.seeds + stages.fresh + stages.baseline - sum(given), to_catch_up)

    def _total(self) -> float:
        """What the whole budget pays for. For wall time this is an estimate, from the pace so far."""
        rules, usage = self.state.rules, self.state.usage
        if rules.budget and rules.budget.runs:
            return _whole(rules.budget.runs * rules.iterations)
        time_left = self._time_left()
        return UNKNOWN if time_left is None else usage.iterations + usage.workers * time_left

    def _first_length(self) -> int:
        """How far a run may train before its config is judged. One that cannot pause outruns its siblings."""
        rules = self.state.rules
        alone = rules.start_seeds * rules.tasks == 1
        return rules.first_stop if self.state.can_pause or alone else rules.iterations

    def _owed(self) -> int:
        """Promised to runs, and not yet trained. A config that a person added comes on top of the budget."""
        first, owed = self._first_length(), 0
        for config in self.state.open.values():
            until = self.state.rules.iterations if config.judged else first
            for run in () if config.added else config.runs:
                if run.iteration < until and run.state in ALIVE:
                    owed += until - run.iteration
        return owed

    def _time_left(self) -> float | None:
        """In the iterations that one worker would train. None without a wall-time budget, or a pace."""
        budget, usage = self.state.rules.budget, self.state.usage
        if not budget or not budget.seconds or usage.iterations <= 0 or usage.run_seconds <= 0:
            return None
        return max(0, budget.seconds - usage.seconds) * usage.iterations / usage.run_seconds / TIME_MARGIN


def _whole(amount: float) -> int:
    """Rounded down. The small margin keeps 0.29 * 100, which is 28.999999999999996, at 29."""
    return math.floor(amount + 1e-9)
