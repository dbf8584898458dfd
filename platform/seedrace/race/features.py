"""Params and scores as numbers that a model can take."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def ranks(values: ArrayLike) -> np.ndarray:
    """Between 0 and 1. Ties share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse] / len(inverse)


@dataclass(frozen=True)
class Feature:
    """One searched key, over all configs."""

    key: str
    values: list[Any]
    """Each distinct one, ascending if they are numbers."""
    numeric: bool
    level: np.ndarray
    """[config]: an index into `values`, or -1 where the key is absent."""
    position: np.ndarray
    """[config]: the value's rank, which undoes any log scale. 0.5 where the key is absent."""

    def columns(self, configs: Sequence[int]) -> np.ndarray:
        """[config, column], to regress on: a quadratic in a number's rank, or a column for each option.

        They are centred, and 0 where the key is absent, so they say nothing of whatever switches it on.
        """
        level, position = self.level[list(configs)], self.position[list(configs)]
        present = level >= 0
        if self.numeric:
            columns = np.column_stack([position, position**2])
        else:
            columns = np.equal.outer(level, np.unique(level[present])).astype(float)
        centre = columns[present].mean(axis=0) if present.any() else 0
        return (columns - centre) * present[:, None]


def features(points: Sequence[Mapping[str, Any]]) -> list[Feature]:
    return [_feature(key, points) for key in dict.fromkeys(key for point in points for key in point)]


def _feature(key: str, points: Sequence[Mapping[str, Any]]) -> Feature:
    given = [point[key] for point in points if key in point]
    numeric = all(is_number(value) for value in given)
    name = float if numeric else repr  # A value may be a list or a mapping.
    distinct = {name(value): value for value in (sorted(given) if numeric else given)}
    index = {each: place for place, each in enumerate(distinct)}
    level = np.array([index[name(point[key])] if key in point else -1 for point in points])
    position = np.full(len(points), 0.5)
    position[level >= 0] = ranks(level[level >= 0])
    return Feature(key, list(distinct.values()), numeric, level, position)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and math.isfinite(value)
