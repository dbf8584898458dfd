"""What a budget tries next: the candidate with the best upper bound under a Gaussian process."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from seedrace.race.events import Chosen, Decision
from seedrace.race.features import Feature, features, ranks
from seedrace.race.state import SweepState

RANDOM_FIRST = 8
"""Until this many configs have a score, candidates are tried in shuffled order."""
RANDOM_FIRST_WITH_PRIOR = 4
PRIOR_MEAN, PRIOR_VARIANCE = 0.25, 0.06
"""How far a prior is believed at first, and how far the scores can change that."""
LENGTH_SCALE = 0.22
"""Of each number's RBF kernel, on its rank from 0 to 1."""
SIGNAL, OFFSET, NOISE = 1.2, 0.3, 0.4
"""Variances, for scores of variance 1."""
WEIGHT_FLOOR = 0.02
"""A param that has explained nothing so far keeps about this share of the kernel."""
BUMPS = np.arange(-0.4, 1.41, 0.15)
"""The dot product of Gaussian bumps at these centres is the RBF kernel, to within 1%."""


class GaussianProcess:
    def __init__(self, state: SweepState) -> None:
        self._model = _model_of(state)

    def propose(self, state: SweepState) -> list[Decision]:
        if len(self._model.points) < len(state.configs):  # A config was added.
            self._model = _model_of(state)
        scores = {}
        for config in state.entered:
            score = -math.inf if config.out else config.mean_at(state.rules.first_stop)
            if score is not None:
                scores[config.index] = score
        if len(scores) < (RANDOM_FIRST_WITH_PRIOR if self._model.priors else RANDOM_FIRST):
            return [Chosen(next(iter(state.candidates)))]
        return [Chosen(self._model.best(scores, state.candidates))]


def _model_of(state: SweepState) -> "Model":
    model = Model([config.params for config in state.configs])
    if state.rules.baseline is not None:
        model.add_prior(model.likeness(state.rules.baseline))
    return model


class Model:
    """The kernel is a sum with one term for each param, which a few dozen noisy scores can support."""

    def __init__(self, points: Sequence[Mapping[str, Any]]) -> None:
        self.points = points
        self.priors: list[np.ndarray] = []
        """Each is a guess at every config's score, with a deviation of 1."""
        self._latest: tuple[dict[int, float], np.ndarray] | None = None

    def add_prior(self, guess: np.ndarray) -> None:
        if guess.std() > 1e-9:
            self.priors.append((guess - guess.mean()) / guess.std())

    def likeness(self, config: int) -> np.ndarray:
        """Of every other config to this one, summed over the params that it sets."""
        likeness = np.zeros(len(self.points))
        for feature, basis in zip(self._features, self._bases, strict=True):
            if feature.level[config] >= 0:
                likeness += basis @ basis[config]
        if len(likeness) > 1:
            likeness[config] = np.delete(likeness, config).max()
        return likeness

    def best(self, scores: dict[int, float], candidates: Iterable[int]) -> int:
        """By mean plus one standard deviation, given the `scores` of the configs tried."""
        if not self._features:
            return next(iter(candidates))
        if self._latest is None or self._latest[0] != scores:
            self._latest = scores, self._upper_bounds(scores)
        return max(candidates, key=self._latest[1].tolist().__getitem__)

    @cached_property
    def _features(self) -> list[Feature]:
        return features(self.points)

    @cached_property
    def _bases(self) -> list[np.ndarray]:
        return [_basis(feature) for feature in self._features]

    def _upper_bounds(self, scores: dict[int, float]) -> np.ndarray:
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import DotProduct

        tried = list(scores)
        # Ranks ignore the metric's scale. A high power makes all bad configs alike, and spreads the good.
        goodness = ranks(list(scores.values())) ** 5
        goodness = (goodness - goodness.mean()) / (goodness.std() or 1)
        explained = np.array([_explained(each, tried, goodness) for each in self._features]) ** 2 + 1e-9
        weights = explained / explained.sum() + WEIGHT_FLOOR
        sizes = np.sqrt(SIGNAL * weights / weights.sum())
        inputs = np.hstack([size * basis for size, basis in zip(sizes, self._bases, strict=True)])
        expected = np.zeros(len(inputs))
        if self.priors:
            priors = np.column_stack([prior - prior[tried].mean() for prior in self.priors])
            expected = PRIOR_MEAN * priors.mean(axis=1)
            inputs = np.hstack([inputs, priors * math.sqrt(PRIOR_VARIANCE / len(self.priors))])
        process = GaussianProcessRegressor(DotProduct(OFFSET**0.5), alpha=NOISE, optimizer=None)
        process.fit(inputs[tried], goodness - expected[tried])
        mean, deviation = process.predict(inputs, return_std=True)
        return np.round(expected + mean + deviation, 9)  # Equal candidates keep their order on every machine.


def _basis(feature: Feature) -> np.ndarray:
    """[config, column], with rows of length 1. Options have no order, so each gets a column."""
    if not feature.numeric:
        return np.equal.outer(feature.level, np.unique(feature.level)).astype(float)
    bumps = np.exp(-(((feature.position[:, None] - BUMPS) / LENGTH_SCALE) ** 2))
    bumps = np.column_stack([bumps * (feature.level >= 0)[:, None], feature.level < 0])
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _explained(feature: Feature, tried: list[int], goodness: np.ndarray) -> float:
    """The variance that the param explains alone, as if it had at most two columns to do it with."""
    columns = feature.columns(tried)
    fit, _, rank, _ = np.linalg.lstsq(columns, goodness)
    return float(np.var(columns @ fit)) * 2 / max(2, int(rank))
