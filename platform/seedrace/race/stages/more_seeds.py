"""Rounds in which the best configs get more seeds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, Seeded
from seedrace.race.rank import sort_key
from seedrace.race.runs import Config
from seedrace.race.stages.stage import Stage, is_idle
from seedrace.race.state import SweepState


@dataclass(frozen=True)
class MoreSeeds(Stage):
    rounds: Callable[[Sequence[Config]], list[tuple[int, int]]]
    """Given the configs that have passed the rungs: (how many of the best, are brought to how many seeds)."""

    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        """The first round that has places free. A config that goes out frees its place for the next best."""
        if state.look or not is_idle(state, allowance) or not allowance.affords(0):
            return
        ranked = sorted((config for config in state.entered if config.has_passed), key=sort_key, reverse=True)
        for places, seeds in self.rounds(ranked):
            free = places - sum(config.seeds >= seeds for config in ranked)
            promoted = [config for config in ranked if config.seeds < seeds][: max(0, free)]
            if promoted and allowance.affords(sum(seeds - config.seeds for config in promoted)):
                yield from (Seeded(config.index, seeds) for config in promoted)
                return
        # A config that came late missed the rounds. It gets as many seeds as a config that it outscores has.
        for place, config in enumerate(ranked):
            more = [each.seeds for each in ranked[place:] if each.seeds > config.seeds] if config.late else []
            if more and (config.added or allowance.affords(min(more) - config.seeds)):
                yield Seeded(config.index, min(more))
                return

    def cost(self, state: SweepState) -> float:
        rules = state.rules
        contenders = [config for config in state.entered if config.contending]
        added, had = 0, rules.start_seeds
        for places, seeds in self.rounds(contenders):
            free = min(places, len(contenders)) - sum(config.seeds >= seeds for config in contenders)
            added += max(0, free) * (seeds - had)
            had = seeds
        return added * rules.tasks * rules.iterations
