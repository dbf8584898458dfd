"""The sources of `learn_from` while a sweep runs: what they guess, and how far each is believed."""

from collections.abc import Iterable, Sequence

import numpy as np

from seedrace.config.learning import Prior
from seedrace.race.features import ranks

AGREEMENT = np.array([0.5, 0, -0.5])
"""How a guess correlates with the scores' ranks if its source helps, says nothing, or has it backwards."""
FIRST_CHANCES = np.array([0.5, 0.4, 0.1])
"""Of each of those cases, before there is a score."""


class Sources:
    def __init__(self, priors: Sequence[Prior], configs: int) -> None:
        """Each prior must have a guess. A config that a person added later gets the mean, 0."""
        self._priors = priors
        guesses = np.array([np.pad(prior.guess, (0, configs - len(prior.guess))) for prior in priors])
        # Sources that cancel each other out are not scaled up without limit.
        scale = max(guesses.mean(axis=0).std(), guesses.std() / len(priors))
        self.guesses = guesses / scale
        """[source, config]. Their mean has a deviation of 1, and the clearest source counts most."""

    def chances(self, scores: dict[int, float]) -> np.ndarray:
        """[case, source]: that it helps, says nothing, or has it backwards, given the sweep's `scores`.

        In each case the scores' standardised ranks are normal, around the guess times the case's AGREEMENT.
        """
        if not scores:
            return np.outer(FIRST_CHANCES, np.ones(len(self.guesses)))
        observed = ranks(list(scores.values()))
        observed = (observed - observed.mean()) / (observed.std() or 1)
        guessed = self.guesses[:, list(scores)] / self.guesses.std(axis=1, keepdims=True)
        expected = AGREEMENT[:, None, None] * (guessed - guessed.mean(axis=1, keepdims=True))
        log_likelihood = -((observed - expected) ** 2).sum(axis=2) / 2
        chances = FIRST_CHANCES[:, None] * np.exp(log_likelihood - log_likelihood.max(axis=0))
        return chances / chances.sum(axis=0)

    def last_choice(self, candidates: Iterable[int]) -> int:
        return min(candidates, key=self.guesses.mean(axis=0).round(9).tolist().__getitem__)

    def importance(self, keys: Sequence[str]) -> np.ndarray:
        """[source, key]."""
        return np.array([[prior.importance.get(key, 0) for key in keys] for prior in self._priors])
