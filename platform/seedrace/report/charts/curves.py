"""Learning curves: each config's mean and standard error, with rungs, cuts and changes of scale."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from seedrace.race.runs import BROKEN, Config, Curve, Run
from seedrace.race.state import SweepState
from seedrace.report.charts.colours import is_coloured
from seedrace.report.charts.scales import LARGEST, Scale
from seedrace.results.formatting import task_name
from seedrace.results.model import Result

POINTS, GREY_POINTS = 160, 50
"""The most on a line."""
MAX_LINES = 300
MAX_MARKS = 8
LABEL_GAP = 4.5
"""Between the labels at the lines' ends, in % of the height."""


@dataclass(frozen=True)
class Band:
    """Some seeds' curves, thinned. Each array is [points], in the metric's own sign."""

    iterations: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    """One standard error below the mean. The seeds' full ranges would hide one another."""
    high: np.ndarray


@dataclass(frozen=True)
class Line:
    """Paths are SVG's, in a box of 1000 by 1000."""

    config_id: str
    path: str
    band: str
    warm_up: str
    end: tuple[float, float]
    fate: str
    """`dropped`, `broken` or nothing."""


@dataclass(frozen=True)
class Mark:
    at: float
    text: str
    first: int
    last: int
    """Runs may reach the same stage of a curriculum at different iterations."""


@dataclass(frozen=True)
class CurvesChart:
    task: str
    """Empty without `across`."""
    x: Scale
    y: Scale
    lines: list[Line]
    """The best comes last, and so lies on top."""
    labels: dict[str, float]
    """The height of each coloured line's name."""
    marks: list[Mark]
    marks_left_out: int
    configs_left_out: int


@dataclass(frozen=True)
class _Series:
    config_id: str
    settled: Band | None
    warm_up: Band | None
    fate: str

    @property
    def values(self) -> np.ndarray:
        band = self.settled or self.warm_up
        return np.append(band.low, band.high) if band else np.empty(0)


def curves_chart(
    result: Result, state: SweepState, colours: dict[str, str], task: int = 0
) -> CurvesChart | None:
    by_id = {config.id: config for config in state.configs}
    started = [each.id for each in result.configs if any(run.iteration for run in by_id[each.id].runs)]
    shown = _spread_over(started)
    series = [
        each for name in shown for each in _series(state, by_id[name], task, is_coloured(colours[name]))
    ]
    if not (series := [each for each in series if each.values.size]):
        return None
    x = Scale(0, result.iterations)
    bands = [band for each in series for band in (each.settled, each.warm_up) if band]
    y = Scale.focused(series[0].values, np.concatenate([(band.low, band.high) for band in bands], axis=None))
    y = y.flipped()
    lines = [_line(each, x, y) for each in reversed(series)]
    marks = _marks(state, x)
    return CurvesChart(
        task_name(state.tasks[task]),
        x,
        y,
        lines,
        labels=_apart(
            {line.config_id: line.end[1] for line in lines[::-1] if is_coloured(colours[line.config_id])}
        ),
        marks=marks[:MAX_MARKS],
        marks_left_out=len(marks[MAX_MARKS:]),
        configs_left_out=len(started) - len(shown),
    )


def band_of(curves: Sequence[Curve], sign: int, width: float) -> Band | None:
    """Each seed is averaged over stretches of `width` iterations, and counts only as far as it has come."""
    if not (seeds := [_thinned(curve, width) for curve in curves if curve.values]):
        return None
    reported = np.concatenate([iterations for iterations, _ in seeds])
    grid = _stretch_means(reported, reported, width)
    table = np.full((len(seeds), len(grid)), np.nan)
    for row, (iterations, values) in zip(table, seeds, strict=True):
        first, last = np.ceil(iterations[[0, -1]] / width)
        reached = (first <= np.ceil(grid / width)) & (np.ceil(grid / width) <= last)
        row[reached] = sign * np.interp(grid[reached], iterations, values)
    mean, counts = np.nanmean(table, axis=0), np.isfinite(table).sum(axis=0)
    error = np.nanstd(table, axis=0) / np.sqrt(np.maximum(counts - 1, 1))
    return Band(grid, mean, mean - error, mean + error)


def _thinned(curve: Curve, width: float) -> tuple[np.ndarray, np.ndarray]:
    iterations, values = np.array(curve.iterations, dtype=float), np.clip(curve.values, -LARGEST, LARGEST)
    return _stretch_means(iterations, iterations, width), _stretch_means(iterations, values, width)


def _stretch_means(iterations: np.ndarray, values: np.ndarray, width: float) -> np.ndarray:
    stretch = np.ceil(iterations / width).astype(int)
    counts = np.bincount(stretch)
    return np.bincount(stretch, values)[counts > 0] / counts[counts > 0]


def _spread_over(ranked: list[str]) -> list[str]:
    """The best, and an even sample of the rest."""
    if len(ranked) <= MAX_LINES:
        return ranked
    best = MAX_LINES // 10
    return ranked[:best] + [
        ranked[i] for i in np.linspace(best, len(ranked) - 1, MAX_LINES - best, dtype=int)
    ]


def _series(state: SweepState, config: Config, task: int, coloured: bool) -> list[_Series]:
    width = math.ceil(state.sweep.iterations / (POINTS if coloured else GREY_POINTS))

    def of(runs: list[Run], fate: str) -> _Series:
        settled = band_of([run.curve for run in runs], state.sign, width)
        warm_up = band_of([run.warm_up for run in runs], state.sign, width)
        return _Series(config.id, settled, warm_up, fate)

    runs = config.runs[task :: config.tasks]
    if config.out:  # The mean of the surviving seeds would flatter it.
        return [of([run], "broken" if run.state in BROKEN else "") for run in runs]
    return [of(runs, "dropped" if config.cut else "")]


def _line(series: _Series, x: Scale, y: Scale) -> Line:
    def points(iterations: np.ndarray, values: np.ndarray) -> list[str]:
        # The chart clips a line that leaves it; the limit only keeps the numbers short.
        heights = np.clip(1000 * (values - y.start) / (y.end - y.start), -9999, 9999)
        return [f"{a:.0f} {b:.0f}" for a, b in zip(1000 * iterations / x.end, heights, strict=True)]

    settled, early = series.settled, series.warm_up
    middle = points(settled.iterations, settled.mean) if settled else []
    outline = []
    if settled:
        outline = points(settled.iterations, settled.high) + points(settled.iterations, settled.low)[::-1]
    lead_in = points(early.iterations, early.mean) if early else []
    if early and settled and early.iterations[-1] <= settled.iterations[0]:
        lead_in += middle[:1]
    last = max(filter(None, (settled, early)), key=lambda band: band.iterations[-1])
    end = x(float(last.iterations[-1])), y(float(last.mean[-1]))
    return Line(series.config_id, _path(middle), _path(outline), _path(lead_in), end, series.fate)


def _path(points: list[str]) -> str:
    """`h0` makes a dot of a lone point."""
    return f"M{' '.join(points)}h0" if points else ""


def _apart(heights: dict[str, float]) -> dict[str, float]:
    """Push the labels down until none overlaps, then back up into the chart."""
    names = sorted(heights, key=heights.__getitem__)
    placed: list[float] = []
    for name in names:
        placed.append(max(heights[name], placed[-1] + LABEL_GAP if placed else 0))
    return {
        name: round(min(height, 100 - LABEL_GAP * (len(names) - 1 - place)), 2)
        for place, (name, height) in enumerate(zip(names, placed, strict=True))
    }


def _marks(state: SweepState, x: Scale) -> list[Mark]:
    """The n-th time that each run gave the same notice is one mark."""
    iterations = defaultdict(list)
    for run in state.started_runs:
        seen: Counter[str] = Counter()
        for mark in run.marks:
            seen[mark.text] += 1
            iterations[mark.text, seen[mark.text]].append(mark.iteration)
    texts = defaultdict(list)
    for (text, _), each in iterations.items():
        texts[median_low(each), min(each), max(each)].append(text)
    return [
        Mark(x(middle), " ".join(each), first, last) for (middle, first, last), each in sorted(texts.items())
    ]
