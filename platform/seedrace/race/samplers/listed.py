"""A grid, or draws that were made beforehand: every config in its turn."""

from seedrace.race.events import Chosen, Decision
from seedrace.race.state import SweepState


class Listed:
    def propose(self, state: SweepState) -> list[Decision]:
        return [Chosen(next(iter(state.candidates)))]
