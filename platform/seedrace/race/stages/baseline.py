"""`baseline`: it gets as many seeds as the leader, and then both get seeds that had no part in the choice."""

from collections.abc import Iterator

from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, HeldOut, Seeded
from seedrace.race.rank import standings
from seedrace.race.stages.stage import Stage, is_idle
from seedrace.race.state import SweepState


class Baseline(Stage):
    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        if state.rules.baseline is None or not is_idle(state, allowance):
            return
        baseline, leader = state.configs[state.rules.baseline], standings(state).leader
        if not leader or leader is baseline or not (leader.has_passed and baseline.has_passed):
            return
        # Under a tolerance the looks have kept the two level.
        for seeds in () if state.look else range(leader.seeds, baseline.seeds, -1):
            if allowance.affords(seeds - baseline.seeds):
                yield Seeded(baseline.index, seeds)
                return
        lacking = [config for config in (leader, baseline) if not config.held_out]
        wanted = state.rules.held_out
        if state.extended and not state.look:  # `extend --seeds N` also measures the gain on N.
            wanted = max(wanted, leader.seeds)
        for seeds in range(wanted if lacking else 0, 0, -1):
            if allowance.affords(seeds * len(lacking), held_out=True):
                yield from (HeldOut(config.index, seeds) for config in lacking)
                return

    def cost(self, state: SweepState) -> float:
        rules = state.rules
        if rules.baseline is None or state.configs[rules.baseline].held_out:
            return 0
        behind = max(0, len(rules.seeds) - state.configs[rules.baseline].seeds)
        return (behind + 2 * rules.held_out) * rules.tasks * rules.iterations
