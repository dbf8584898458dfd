"""The parts of the model's kernel: each param's basis, and how much of the scores it explains."""

import math
from collections.abc import Sequence

import numpy as np

from seedrace.race.features import Feature

LENGTH_SCALE = 0.22
"""Of each number's RBF kernel, on its rank from 0 to 1."""
BUMPS = np.arange(-0.4, 1.41, 0.15)
"""The dot product of Gaussian bumps at these centres is the RBF kernel, to within 1%."""


def basis_of(feature: Feature) -> np.ndarray:
    """[config, column], with rows of length 1. Options have no order, so each gets a column."""
    if not feature.numeric:
        return np.equal.outer(feature.level, np.unique(feature.level)).astype(float)
    bumps = np.exp(-(((feature.position[:, None] - BUMPS) / LENGTH_SCALE) ** 2))
    bumps = np.column_stack([bumps * (feature.level >= 0)[:, None], feature.level < 0])
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def explained_alone(feature: Feature, tried: Sequence[int], goodness: np.ndarray) -> float:
    """The variance that the param explains, as if it had at most two columns to do it with."""
    if not tried:
        return 0
    columns = feature.columns(tried)
    fit, _, rank, _ = np.linalg.lstsq(columns, goodness)
    return float(np.var(columns @ fit)) * 2 / max(2, int(rank))


def strongest_pair(
    features: Sequence[Feature], tried: Sequence[int], goodness: np.ndarray
) -> tuple[list[int], float]:
    """(the two features whose product explains most of `goodness`, the variance it explains beyond chance).

    `goodness` has a mean of 0. The more products there are, the more of it the best explains by chance.
    """
    if len(features) < 2 or not tried:
        return [], 0
    contrasts = [_contrasts(feature, tried) for feature in features]
    owner = np.repeat(np.arange(len(features)), [each.shape[1] for each in contrasts])
    columns, count = np.hstack(contrasts), len(tried)
    # Each of these is [column, column], for the product of the two columns.
    covariance = (columns.T * goodness) @ columns / count
    variance = (columns**2).T @ columns**2 / count - (columns.T @ columns / count) ** 2
    is_pair = np.less.outer(owner, owner)
    explained = np.round(is_pair * covariance**2 / (variance + 1e-9), 9)
    first, second = np.unravel_index(explained.argmax(), explained.shape)
    by_chance = math.log(is_pair.sum()) / count
    return owner[[first, second]].tolist(), max(0, float(explained.max()) - by_chance)


def _contrasts(feature: Feature, tried: Sequence[int]) -> np.ndarray:
    """[tried config, column], centred on all configs: a number's rank, or a column for each option tried."""
    if feature.numeric:
        return feature.position[tried, None] - 0.5
    options = np.unique(feature.level[tried])
    # The second of two options says nothing that the first does not.
    is_option = np.equal.outer(feature.level, options[:1] if len(options) == 2 else options)
    return is_option[tried] - is_option.mean(axis=0)
