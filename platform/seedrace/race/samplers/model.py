"""A Gaussian process from the params of a config to its score."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from seedrace.race.features import Feature, features, ranks
from seedrace.race.samplers.kernel import basis_of, explained_alone, strongest_pair
from seedrace.race.samplers.posterior import Posterior, Term
from seedrace.race.samplers.sources import Sources

SIGNAL = 1.2
"""The variance that the params account for, for scores of variance 1."""
WEIGHT_FLOOR = 0.02
"""Added to each param's share of the kernel, so that one that has explained nothing so far is not ignored."""
PAIR_WEIGHT = 3
"""A product shows only a part of what two params do together, so it counts this much more than one param."""
BASELINE_MEAN, BASELINE_VARIANCE = 0.25, 0.06
"""How far likeness to the baseline is taken to raise a score, and how far the scores can change that."""
SOURCE_MEAN = 1.3
"""How far the guesses of sources that surely help are taken to raise a score."""
SOURCES_WORTH = 20
"""On which params matter, the sources count at first as much as this many scores of the sweep's own."""


class Model:
    """The kernel has a term for each param and one for a pair, which a few dozen noisy scores can support."""

    def __init__(
        self, points: Sequence[Mapping[str, Any]], sources: Sources | None = None, baseline: int | None = None
    ) -> None:
        self.points, self.sources = points, sources
        self.likeness = None if baseline is None else self._likeness(baseline)
        """Of each config to the baseline, with a deviation of 1. None if all are equally like it."""
        self._latest: tuple[dict[int, float], np.ndarray, Posterior] | None = None

    def best(self, scores: dict[int, float], candidates: Iterable[int], pending: Sequence[int] = ()) -> int:
        """By mean plus one standard deviation, given the `scores` of the configs tried.

        The configs that are `pending` will soon tell what is near them, so a choice keeps away from them.
        """
        if not self._features:
            return next(iter(candidates))
        if self._latest is None or self._latest[0] != scores:
            self._latest = scores, *self._fit(scores)
        _, expected, posterior = self._latest
        bounds = expected + posterior.mean + posterior.deviation(pending)
        bounds = bounds.round(9)  # Equal candidates keep their order on every machine.
        return max(candidates, key=bounds.tolist().__getitem__)

    def summary(self, scores: dict[int, float]) -> tuple[np.ndarray, dict[str, float]]:
        """Of a source: (the mean at every config, each param's share of what the params explain)."""
        tried, goodness = list(scores), _goodness(scores, power=3)
        shares, kernel = self._kernel(tried, goodness)
        mean = Posterior(kernel, tried, goodness).mean
        return mean, {each.key: share for each, share in zip(self._features, shares.tolist(), strict=True)}

    @cached_property
    def _features(self) -> list[Feature]:
        return features(self.points)

    @cached_property
    def _bases(self) -> list[np.ndarray]:
        return [basis_of(feature) for feature in self._features]

    def _fit(self, scores: dict[int, float]) -> tuple[np.ndarray, Posterior]:
        """(what the sources and the baseline promise of each config, what the scores add to that)."""
        tried, goodness = list(scores), _goodness(scores, power=5)
        _, kernel = self._kernel(tried, goodness, self._shares_in_sources(scores))
        expected = np.zeros(len(self.points))
        if self.sources:
            helps, _, backwards = self.sources.chances(scores)
            expected += SOURCE_MEAN * (helps - backwards) @ _centred(self.sources.guesses, tried) / len(helps)
        if self.likeness is not None:
            likeness = _centred(self.likeness[None], tried)
            expected += BASELINE_MEAN * likeness[0]
            kernel.append([BASELINE_VARIANCE**0.5 * likeness.T])
        return expected, Posterior(kernel, tried, goodness - expected[tried])

    def _kernel(
        self, tried: list[int], goodness: np.ndarray, in_sources: np.ndarray | float = 0
    ) -> tuple[np.ndarray, list[Term]]:
        """(each param's share, the terms). A term's share goes by the square of the variance it explains."""
        alone = np.array([explained_alone(each, tried, goodness) for each in self._features]) ** 2 + 1e-9
        shares = max(1, len(tried)) * alone / alone.sum() + SOURCES_WORTH * in_sources
        shares /= shares.sum()
        pair, explained = strongest_pair(self._features, tried, goodness)
        together = PAIR_WEIGHT * explained**2
        pair_variance = SIGNAL * together / (together + alone.sum())
        weights = shares + WEIGHT_FLOOR
        sizes = np.sqrt((SIGNAL - pair_variance) * weights / weights.sum())
        side_by_side = np.hstack([size * basis for size, basis in zip(sizes, self._bases, strict=True)])
        kernel: list[Term] = [[side_by_side]]
        if together:
            first, second = pair
            kernel.append([pair_variance**0.5 * self._bases[first], self._bases[second]])
        return shares, kernel

    def _shares_in_sources(self, scores: dict[int, float]) -> np.ndarray | float:
        """[param]. A source that has it backwards still knows which params matter."""
        if not self.sources:
            return 0
        helps, _, backwards = self.sources.chances(scores)
        informed = 2 * (helps + backwards)
        importance = self.sources.importance([feature.key for feature in self._features])
        return informed @ importance / max(len(informed), informed.sum())

    def _likeness(self, config: int) -> np.ndarray | None:
        """Summed over the params that `config` sets. It counts as much itself as its nearest neighbour."""
        likeness = np.zeros(len(self.points))
        for feature, basis in zip(self._features, self._bases, strict=True):
            if feature.level[config] >= 0:
                likeness += basis @ basis[config]
        if len(likeness) > 1:
            likeness[config] = np.delete(likeness, config).max()
        return (likeness - likeness.mean()) / likeness.std() if likeness.std() > 1e-9 else None


def _goodness(scores: dict[int, float], power: int) -> np.ndarray:
    """Ranks ignore the metric's scale. A high power makes all bad configs alike, and spreads the good."""
    if not scores:
        return np.zeros(0)
    goodness = ranks(list(scores.values())) ** power
    return (goodness - goodness.mean()) / (goodness.std() or 1)


def _centred(guesses: np.ndarray, tried: list[int]) -> np.ndarray:
    """[row, config]. The goodness of the configs tried has a mean of 0, so a guess at it must have too."""
    return guesses - guesses[:, tried].mean(axis=1, keepdims=True) if tried else guesses
