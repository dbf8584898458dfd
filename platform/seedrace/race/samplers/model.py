"""A Gaussian process from the params of a config to its score."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from seedrace.race.features import Feature, features, ranks
from seedrace.race.samplers.sources import Sources

PRIOR_MEAN, PRIOR_VARIANCE = 0.25, 0.06
"""How far a prior is believed at first, and how far the scores can change that."""
SOURCE_MEAN = 0.8
"""The same as PRIOR_MEAN, for sources that surely help."""
SOURCES_WORTH = 20
"""On which params matter, the sources count at first as much as this many scores of the sweep's own."""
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

    def __init__(self, points: Sequence[Mapping[str, Any]], sources: Sources | None = None) -> None:
        self.points, self.sources = points, sources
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

    def summary(self, scores: dict[int, float]) -> tuple[np.ndarray, dict[str, float]]:
        """Of a source: (the mean at every config, each param's share of what the params explain)."""
        tried, goodness = list(scores), _goodness(scores, power=3)
        shares = self._shares(tried, goodness)
        inputs = self._inputs(shares)
        keys = [feature.key for feature in self._features]
        return _fitted(inputs[tried], goodness).predict(inputs), dict(zip(keys, shares.tolist(), strict=True))

    @cached_property
    def _features(self) -> list[Feature]:
        return features(self.points)

    @cached_property
    def _bases(self) -> list[np.ndarray]:
        return [_basis(feature) for feature in self._features]

    def _upper_bounds(self, scores: dict[int, float]) -> np.ndarray:
        tried, goodness = list(scores), _goodness(scores, power=5)
        shares = self._shares(tried, goodness)
        # Each pair is (guesses[row, config], how much of each row the scores are expected to follow).
        guesses = [(np.array(self.priors), np.full(len(self.priors), PRIOR_MEAN))] if self.priors else []
        if self.sources:
            helps, _, backwards = self.sources.chances(scores)
            guesses.append((self.sources.guesses, SOURCE_MEAN * (helps - backwards)))
            # A source that has it backwards still knows which params matter.
            informed = 2 * (helps + backwards)
            theirs = informed @ self.sources.importance([feature.key for feature in self._features])
            shares = len(tried) * shares + SOURCES_WORTH * theirs / max(len(informed), informed.sum())
            shares /= shares.sum()
        inputs = self._inputs(shares)
        expected = np.zeros(len(inputs))
        for rows, weights in guesses:
            centred = rows - rows[:, tried].mean(axis=1, keepdims=True)
            expected += weights @ centred / len(rows)
            inputs = np.hstack([inputs, centred.T * math.sqrt(PRIOR_VARIANCE / len(rows))])
        process = _fitted(inputs[tried], goodness - expected[tried])
        mean, deviation = process.predict(inputs, return_std=True)
        return np.round(expected + mean + deviation, 9)  # Equal candidates keep their order on every machine.

    def _shares(self, tried: list[int], goodness: np.ndarray) -> np.ndarray:
        """[param], with a sum of 1."""
        explained = np.array([_explained(each, tried, goodness) for each in self._features]) ** 2 + 1e-9
        return explained / explained.sum()

    def _inputs(self, shares: np.ndarray) -> np.ndarray:
        """[config, column]. The kernel of two configs is the dot product of their rows."""
        weights = shares + WEIGHT_FLOOR
        sizes = np.sqrt(SIGNAL * weights / weights.sum())
        return np.hstack([size * basis for size, basis in zip(sizes, self._bases, strict=True)])


def _goodness(scores: dict[int, float], power: int) -> np.ndarray:
    """Ranks ignore the metric's scale. A high power makes all bad configs alike, and spreads the good."""
    goodness = ranks(list(scores.values())) ** power
    return (goodness - goodness.mean()) / (goodness.std() or 1)


def _fitted(inputs: np.ndarray, targets: np.ndarray) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor  # It is slow to import.
    from sklearn.gaussian_process.kernels import DotProduct

    return GaussianProcessRegressor(DotProduct(OFFSET**0.5), alpha=NOISE, optimizer=None).fit(inputs, targets)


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
