"""A config with a failed or diverged run is out: a mean over its surviving seeds would flatter it."""

from collections.abc import Iterator

from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, PutOut
from seedrace.race.stages.stage import Stage
from seedrace.race.state import SweepState


class Disqualify(Stage):
    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        """Its other runs go on if the sweep drops nothing, or if no other config is left."""
        for config in [each for each in state.open.values() if each.failures and each.contending]:
            others_left = any(other.contending for other in state.configs if other is not config)
            races = state.rules.asha is not None and others_left
            yield PutOut(config.index, cut_runs=races or state.rules.budget is not None)
