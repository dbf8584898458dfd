"""Params and scores as numbers that a model can take."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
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
    return [_feature(key, points) for key in dict.fromkeys(chain.from_iterable(points))]


def _feature(key: str, points: Sequence[Mapping[str, Any]]) -> Feature:
    having = [index for index, point in enumerate(points) if key in point]
    given = [points[index][key] for index in having]
    numeric = are_numbers(given)
    level = np.full(len(points), -1)
    if numeric:
        _, firsts, level[having] = np.unique(np.array(given, float), return_index=True, return_inverse=True)
        values = [given[first] for first in firsts.tolist()]
    else:
        names = list(map(repr, given))  # A value may be a list or a mapping.
        distinct = dict(zip(names, given, strict=True))
        places = {name: place for place, name in enumerate(distinct)}
        level[having] = [places[name] for name in names]
        values = list(distinct.values())
    position = np.full(len(points), 0.5)
    position[having] = ranks(level[having])
    return Feature(key, values, numeric, level, position)


def are_numbers(values: Sequence[Any]) -> bool:
    """Whether all are finite numbers. True and False are not."""
    kinds = set(map(type, values))
    has_only_numbers = bool not in kinds and all(issubclass(kind, int | float | np.number) for kind in kinds)
    return has_only_numbers and all(map(math.isfinite, values))
