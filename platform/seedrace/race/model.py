"""A Gaussian process of score against params, which says what a budget should try next."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from seedrace.race.features import Feature, features, ranks

LENGTH_SCALE = 0.22
"""Of each number's RBF kernel, on its rank from 0 to 1."""
SIGNAL, OFFSET, NOISE = 1.2, 0.3, 0.4
"""Variances, for scores of variance 1."""
WEIGHT_FLOOR = 0.02
"""A param that has explained nothing so far keeps about this share of the kernel."""
BUMPS = np.arange(-0.4, 1.41, 0.15)
"""The dot product of Gaussian bumps at these centres is the RBF kernel, to within 1%."""


class Model:
    """The kernel is a sum with one term for each param, which a few dozen noisy scores can support."""

    def __init__(self, points: Sequence[Mapping[str, Any]]) -> None:
        self._points = points
        self._latest: tuple[dict[int, float], np.ndarray] | None = None

    def best_first(self, scores: dict[int, float], candidates: Iterable[int]) -> list[int]:
        """By mean plus one standard deviation, given the `scores` of the configs tried."""
        if not self._features:
            return list(candidates)
        if self._latest is None or self._latest[0] != scores:
            self._latest = scores, self._upper_bounds(scores)
        return sorted(candidates, key=self._latest[1].tolist().__getitem__, reverse=True)

    @cached_property
    def _features(self) -> list[Feature]:
        return features(self._points)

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
