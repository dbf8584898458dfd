"""The search space, and the configs drawn from it."""

import itertools
import math
import random
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from seedrace.errors import suggest

KINDS = ("grid", "choice", "uniform", "loguniform", "randint")
MAX_CONFIGS = 10_000


@dataclass(frozen=True)
class Axis:
    """How one key is searched."""

    kind: str
    values: list[Any]
    """The options of a grid or a choice; else [low, high], of which `randint` leaves out high."""

    @classmethod
    def parse(cls, written: Any) -> Self:
        """Raises ValueError."""
        if isinstance(written, list):
            raise ValueError(f"say how to search the list: {{grid: {written}}} or {{choice: {written}}}.")
        if not isinstance(written, dict):
            raise ValueError("a constant belongs under params. To search, write {grid: [...]}.")
        if len(written) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}, as in {{loguniform: [1e-4, 1e-2]}}.")
        ((kind, values),) = written.items()
        if kind not in KINDS:
            raise ValueError(f"unknown kind of search '{kind}'. {suggest(kind, KINDS)}")
        if kind in ("grid", "choice"):
            return cls(kind, _options(kind, values))
        return cls(kind, _range(kind, values))

    def at(self, quantile: float) -> Any:
        """The value at `quantile` in [0, 1)."""
        if self.kind == "choice":
            return self.values[int(quantile * len(self.values))]
        low, high = self.values
        if self.kind == "randint":
            return low + int(quantile * (high - low))
        if self.kind == "loguniform":
            return self.tidy(math.exp(math.log(low) + quantile * (math.log(high) - math.log(low))))
        return self.tidy(low + quantile * (high - low))

    def tidy(self, value: float) -> float:
        """Few enough digits to read and to copy, and enough to resolve the range."""
        low, high = self.values
        digits = 4 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return min(high, max(low, float(f"{value:.{digits}g}")))


def _options(kind: str, values: Any) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise ValueError(f"{kind} needs a list that is not empty, as in {{{kind}: [1, 2, 3]}}.")
    if kind == "grid" and len(set(map(repr, values))) < len(values):
        raise ValueError("the grid lists a value twice, which would race a config against itself. Keep one.")
    return values


def _range(kind: str, values: Any) -> list[Any]:
    numbers = isinstance(values, list) and all(type(end) in (int, float) for end in values)
    if not numbers or len(values) != 2 or not all(abs(end) < 1e300 for end in values):
        raise ValueError(f"{kind} needs two finite numbers, as in {{{kind}: [low, high]}}.")
    low, high = values
    if low >= high:
        raise ValueError(f"the range from {low} to {high} is empty. Write [low, high], with low below high.")
    if kind == "loguniform" and low <= 0:
        raise ValueError(
            "a loguniform range must be positive. Write the values and not their exponents, "
            "as in {loguniform: [1e-4, 1e-2]}, or use uniform."
        )
    if kind == "randint" and (low % 1 or high % 1):
        raise ValueError("randint needs whole numbers. For fractions use uniform.")
    return [int(low), int(high)] if kind == "randint" else [float(low), float(high)]


def count(axes: Mapping[str, Axis], samples: int) -> int:
    cells = math.prod(len(axis.values) for axis in axes.values() if axis.kind == "grid")
    return cells * (samples if any(axis.kind != "grid" for axis in axes.values()) else 1)


def draw(axes: Mapping[str, Axis], samples: int, sampler: str, seed: int) -> list[dict[str, Any]]:
    """Each draw of the other keys, crossed with the grid. `tpe` starts from Sobol's draws."""
    grid = sorted(key for key, axis in axes.items() if axis.kind == "grid")
    drawn = sorted(axes.keys() - grid)
    configs = []
    for quantiles in _quantiles(len(drawn), samples, sampler, seed):
        point = {key: axes[key].at(quantile) for key, quantile in zip(drawn, quantiles, strict=True)}
        for cell in itertools.product(*(axes[key].values for key in grid)):
            values = point | dict(zip(grid, cell, strict=True))
            configs.append({key: values[key] for key in axes})
    return configs


def _quantiles(dimensions: int, samples: int, sampler: str, seed: int) -> list[list[float]]:
    if not dimensions:
        return [[]]
    if sampler == "random":
        generator = random.Random(seed)
        return [[generator.random() for _ in range(dimensions)] for _ in range(samples)]
    from scipy.stats import qmc

    with warnings.catch_warnings(action="ignore"):  # Any count is better spread than random draws.
        return qmc.Sobol(dimensions, rng=seed).random(samples).tolist()
