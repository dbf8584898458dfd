"""What a budget tries next: the candidate with the best upper bound under a Gaussian process."""

from seedrace.race.budget import BudgetAllowance
from seedrace.race.events import Chosen, Decision
from seedrace.race.samplers.model import Model
from seedrace.race.samplers.priors import rung_scores
from seedrace.race.samplers.sources import Sources
from seedrace.race.state import SweepState

RANDOM_FIRST = 8
"""Until this many configs have a score, candidates are tried in shuffled order."""
FIRST_WITH_PRIOR = 4
"""The same, with a baseline or with sources. Sources choose these first configs themselves."""
ENOUGH_TO_TEST = 12
"""A budget that tries fewer configs than this spends none of them on testing its sources."""


class GaussianProcess:
    def __init__(self, state: SweepState) -> None:
        self._model = _model_of(state)

    def propose(self, state: SweepState) -> list[Decision]:
        if len(self._model.points) < len(state.configs):  # A config was added.
            self._model = _model_of(state)
        model, scores = self._model, rung_scores(state)
        if len(scores) >= (FIRST_WITH_PRIOR if model.priors or model.sources else RANDOM_FIRST):
            return [Chosen(model.best(scores, state.candidates))]
        if model.sources and state.rules.baseline not in state.candidates:
            return [Chosen(_first_choice(state, model.sources))]
        return [Chosen(next(iter(state.candidates)))]


def beliefs(state: SweepState) -> list[float]:
    """The chance that each source of `learn_from` helps, by the scores so far. 0 for one with no guess."""
    sources = _sources_of(state)
    believed = iter(sources.chances(rung_scores(state))[0].tolist() if sources else [])
    return [next(believed) if prior.guess else 0 for prior in state.header.priors]


def _first_choice(state: SweepState, sources: Sources) -> int:
    """The sources' favourite, but for the fourth. That is their last choice, and puts them to the test.

    Favourites alone all score alike, whether the sources are right or wrong.
    """
    guess = sources.guesses.mean(axis=0).round(9).tolist()
    is_test = (
        len(state.entered) == FIRST_WITH_PRIOR - 1 and BudgetAllowance(state).plan().tried >= ENOUGH_TO_TEST
    )
    choose = min if is_test else max
    return choose(state.candidates, key=guess.__getitem__)


def _sources_of(state: SweepState) -> Sources | None:
    priors = [prior for prior in state.header.priors if prior.guess]
    return Sources(priors, len(state.configs)) if priors else None


def _model_of(state: SweepState) -> Model:
    model = Model([config.params for config in state.configs], _sources_of(state))
    if state.rules.baseline is not None:
        model.add_prior(model.likeness(state.rules.baseline))
    return model
