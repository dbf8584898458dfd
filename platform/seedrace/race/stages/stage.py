"""What a stage is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision
from seedrace.race.state import SweepState


class Stage(ABC):
    """One rule of the race. It keeps nothing of its own, so it decides the same after a resume."""

    @abstractmethod
    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        """The decisions that are due. Each is applied to `state` before the next is asked for."""

    def cost(self, state: SweepState) -> float:
        """About how many iterations its decisions will still add."""
        return 0


def is_idle(state: SweepState, allowance: Allowance) -> bool:
    """Whether no run trains or is ready to. Configs may still wait at a rung."""
    return all(config.is_waiting for config in reversed(state.open.values())) and not allowance.room()
