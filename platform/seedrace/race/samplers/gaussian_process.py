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
TESTS = (4, 8)
"""The places at which the sources' last choice is tried. Favourites alone score alike, right or wrong."""
AFTER_A_TEST = 8
"""A test is made only if the budget tries this many more configs, which can gain from it."""


class GaussianProcess:
    def __init__(self, state: SweepState) -> None:
        self._model = _model_of(state)

    def propose(self, state: SweepState) -> list[Decision]:
        if len(self._model.points) < len(state.configs):  # A config was added.
            self._model = _model_of(state)
        model, scores = self._model, rung_scores(state)
        if state.rules.baseline in state.candidates:
            return [Chosen(next(iter(state.candidates)))]
        if model.sources and is_test(state):
            return [Chosen(model.sources.last_choice(state.candidates))]
        has_prior = model.sources or model.likeness is not None
        if len(scores) < (FIRST_WITH_PRIOR if has_prior else RANDOM_FIRST):
            if not model.sources:
                return [Chosen(next(iter(state.candidates)))]
            scores = {}  # So the first configs are those that `check` shows, on any number of workers.
        # Sources would send every free worker to their favourite spot. Without them, spreading gains nothing.
        pending = [config.index for config in state.entered if config.index not in scores]
        return [Chosen(model.best(scores, state.candidates, pending if model.sources else ()))]


def beliefs(state: SweepState) -> list[float]:
    """The chance that each source of `learn_from` helps, by the scores so far. 0 for one with no guess."""
    sources = _sources_of(state)
    believed = iter(sources.chances(rung_scores(state))[0].tolist() if sources else [])
    return [next(believed) if prior.guess else 0 for prior in state.header.priors]


def is_test(state: SweepState) -> bool:
    """Whether the next config is to be the sources' last choice."""
    place = len(state.entered) + 1
    has_sources = any(prior.guess for prior in state.header.priors)
    return has_sources and place in TESTS and BudgetAllowance(state).plan().tried >= place + AFTER_A_TEST


def _sources_of(state: SweepState) -> Sources | None:
    priors = [prior for prior in state.header.priors if prior.guess]
    return Sources(priors, len(state.configs)) if priors else None


def _model_of(state: SweepState) -> Model:
    return Model([config.params for config in state.configs], _sources_of(state), state.rules.baseline)
