"""Which config a race takes up next. Each sampler is one file, and one case of `sampler_for`."""

from typing import Protocol

from seedrace.race.events import Decision
from seedrace.race.samplers.gaussian_process import GaussianProcess
from seedrace.race.samplers.listed import Listed
from seedrace.race.state import SweepState


class Sampler(Protocol):
    def propose(self, state: SweepState) -> list[Decision]:
        """A `Chosen` for one of `state.candidates`, after a `Proposed` if it is to have other params."""


def sampler_for(state: SweepState) -> Sampler:
    if state.sweep.sampler == "tpe":
        from seedrace.race.samplers.tpe import Tpe  # Optuna is slow to import.

        return Tpe(state)
    return GaussianProcess(state) if state.rules.budget else Listed()
