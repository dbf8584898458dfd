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
        self._model = Model([config.params for config in state.configs])

    def propose(self, state: SweepState) -> list[Decision]:
        if len(self._model.points) < len(state.configs):  # A config was added.
            self._model = Model([config.params for config in state.configs])
        scores = {}
        for config in state.entered:
            score = -math.inf if config.out else config.mean_at(state.rules.first_stop)
            if score is not None:
                scores[config.index] = score
        if len(scores) < RANDOM_FIRST:
            return [Chosen(next(iter(state.candidates)))]
        return [Chosen(self._model.best(scores, state.candidates))]


class Model:
    """The kernel is a sum with one term for each param, which a few dozen noisy scores can support."""

    def __init__(self, points: Sequence[Mapping[str, Any]]) -> None:
        self.points = points
        self._latest: tuple[dict[int, float], np.ndarray] | None = None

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
        process = GaussianProcessRegressor(DotProduct(OFFSET**0.5), alpha=NOISE, optimizer=None)
        mean, deviation = process.fit(inputs[tried], goodness).predict(inputs, return_std=True)
        return np.round(mean + deviation, 9)  # Equal candidates keep their order on every machine.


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
