"""The search space, and the configs drawn from it. No two of them are the same."""

import itertools
import math
import random
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from seedrace.config.axis import KINDS, Axis, distinct, identity

MAX_CONFIGS = 10_000
PATIENCE = 1000
"""After this many repeats in a row, a sampler is taken to have no new values to give."""

Point = dict[str, Any]
"""A config's searched keys, dotted."""


@dataclass(frozen=True)
class Cases:
    """A grid over searches. A constant in a case is a grid of one value."""

    cases: list["Space"]


Space = Mapping[str, Axis | Cases]
"""By dotted key, or for cases by their label."""


def is_search(written: Any) -> bool:
    return isinstance(written, dict) and len(written) == 1 and next(iter(written)) in KINDS


def parse_space(search: Mapping[str, Any], params: Mapping[str, Any]) -> Space:
    """A case that leaves out a key which another sets gets its value in `params`, if there is one."""
    space: dict[str, Axis | Cases] = {}
    for key, written in search.items():
        if not is_search(written):
            space[key] = Axis("grid", [written])
        elif "cases" in written:
            cases = [parse_space(case, params) for case in written["cases"]]
            defaults = {name: params[name] for case in cases for name in axes(case) if name in params}
            space[key] = Cases([_with_defaults(case, defaults) for case in cases])
        else:
            space[key] = Axis.parse(written)
    return space


def _with_defaults(case: Space, defaults: Point) -> Space:
    own = axes(case)
    return {**case, **{key: Axis("grid", [value]) for key, value in defaults.items() if key not in own}}


def axes(space: Space) -> dict[str, Axis]:
    """An axis for each searched param. One that cases treat differently gets an axis that spans them all."""
    found = defaultdict(list)
    for key, search in space.items():
        for inner in map(axes, search.cases) if isinstance(search, Cases) else [{key: search}]:
            for name, axis in inner.items():
                found[name].append(axis)
    return {key: _spanning(each) for key, each in found.items()}


def _spanning(parts: list[Axis]) -> Axis:
    if all(part == parts[0] for part in parts):
        return parts[0]
    values = distinct(value for part in parts for value in part.values)
    ranges = [part for part in parts if not part.listed]
    if not ranges:
        return Axis("grid", values)
    numbers = [value for value in values if type(value) in (int, float) and math.isfinite(value)]
    log = min(numbers) > 0 and all(part.log for part in ranges)
    return Axis("loguniform" if log else "uniform", [min(numbers), max(numbers)])


@dataclass(frozen=True)
class Cell:
    """One combination of the grids and the cases, and the keys that are left to draw in it."""

    fixed: Point = field(default_factory=dict)
    shared: dict[str, Axis] = field(default_factory=dict)
    """Drawn in every cell, and alike in each."""
    own: dict[str, Axis] = field(default_factory=dict)
    """Drawn in this cell's cases only."""

    @property
    def drawn(self) -> dict[str, Axis]:
        return self.shared | self.own

    @property
    def size(self) -> float:
        return math.prod(min(axis.size, 1e18) for axis in self.drawn.values())

    def holds(self, point: Mapping[str, Any]) -> bool:
        return (
            point.keys() == self.fixed.keys() | self.drawn.keys()
            and all(identity(point[key]) == identity(value) for key, value in self.fixed.items())
            and all(axis.holds(point[key]) for key, axis in self.drawn.items())
        )

    def draws(self, sampler: str, seed: int) -> Iterator[Point]:
        """Different values of the drawn keys, for as long as there are any."""
        shared, own = sorted(self.shared), sorted(self.own)
        drawn, size = self.drawn, self.size
        seen: set[str] = set()
        repeats = 0
        streams = _quantiles(0, len(shared), sampler, seed), _quantiles(len(shared), len(own), sampler, seed)
        for first, second in zip(*streams, strict=True):
            point = {key: drawn[key].at(q) for key, q in zip(shared + own, first + second, strict=True)}
            if (name := identity(point)) not in seen:
                seen.add(name)
                repeats = 0
                yield point
            if len(seen) == size or (repeats := repeats + 1) > PATIENCE:
                break
        if size <= 100 * MAX_CONFIGS:  # The values that the sampler is unlikely to hit.
            for values in itertools.product(*(axis.options() for axis in drawn.values())):
                if identity(point := dict(zip(drawn, values, strict=True))) not in seen:
                    yield point


def _quantiles(skipped: int, dimensions: int, sampler: str, seed: int) -> Iterator[list[float]]:
    """Without end, and independent of the `skipped` dimensions. `tpe` starts from Sobol's draws."""
    if sampler == "random" or not dimensions:
        generator = random.Random(f"{seed} {skipped}" if skipped else seed)
        while True:
            yield [generator.random() for _ in range(dimensions)]
    from scipy.stats import qmc

    sobol = qmc.Sobol(skipped + dimensions, rng=seed)
    while True:
        with warnings.catch_warnings(action="ignore"):  # Any count is better spread than random draws.
            batch = sobol.random(64)[:, skipped:].tolist()
        yield from batch


def cells(space: Space) -> list[Cell]:
    shared = {key: axis for key, axis in space.items() if isinstance(axis, Axis) and axis.kind != "grid"}
    factors = []
    for key in sorted(space.keys() - shared.keys()):
        if isinstance(search := space[key], Cases):
            factors.append([cell for case in search.cases for cell in cells(case)])
        else:
            factors.append([Cell({key: value}) for value in search.options()])
    return [
        Cell(
            {key: value for part in parts for key, value in part.fixed.items()},
            shared,
            {key: axis for part in parts for key, axis in part.drawn.items()},
        )
        for parts in itertools.product(*factors)
    ]


def count(space: Space, samples: int) -> int:
    """How many configs there are, but for cases that overlap. Past the limit it may be too low."""
    if (total := _count_cells(space)) > MAX_CONFIGS:
        return total
    return int(sum(min(samples, cell.size) for cell in cells(space)))


def _count_cells(space: Space) -> int:
    return math.prod(
        sum(map(_count_cells, search.cases)) if isinstance(search, Cases) else len(search.values)
        for search in space.values()
        if isinstance(search, Cases) or search.kind == "grid"
    )


def draw(space: Space, samples: int, sampler: str, seed: int) -> list[Point]:
    """Up to `samples` draws in each cell: the first draw of every cell, then the second, and so on."""
    by_axes: dict[str, list[Point]] = {}
    columns = []
    for cell in cells(space):
        if (name := repr(cell.own)) not in by_axes:
            by_axes[name] = list(itertools.islice(cell.draws(sampler, seed), min(samples, MAX_CONFIGS)))
        columns.append([cell.fixed | drawn for drawn in by_axes[name]])
    points = distinct(point for row in itertools.zip_longest(*columns) for point in row if point is not None)
    keys = axes(space)
    return [{key: point[key] for key in keys if key in point} for point in points]
