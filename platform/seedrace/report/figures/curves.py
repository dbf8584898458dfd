"""Learning curves: the IQM over all tasks, and the mean on each of a few."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedrace.loggers.log import Curve
from seedrace.report.figures import style
from seedrace.report.figures.entries import Entry, best, caption, one_line, score_name
from seedrace.results.aggregates import Band, bootstrap, iqm
from seedrace.results.formatting import listing, params_text, task_name
from seedrace.results.model import Ranking
from seedrace.results.tasks import counted_runs, scaled

POINTS = 50
MOST_PANELS = 6
"""More tasks than this do not fit a column, and have only the IQM."""

TaskCurves = list[list[Curve]]
"""One config's, by task."""


class NoCurves(Exception):
    """The figure cannot be drawn. The message says why."""


def curves_figure(ranking: Ranking, entries: Sequence[Entry], curves: Mapping[str, Curve]) -> Figure:
    shown = best(entries, len(style.LINES))
    by_config = [_curves_of(entry, curves) for entry in shown]
    x_label = _axis_name([curve for tasks in by_config for runs in tasks for curve in runs])
    several = len(ranking.tasks) > 1
    panels = len(ranking.tasks) if several and len(ranking.tasks) <= MOST_PANELS else 0
    rows = math.ceil(panels / 2)
    lines = "the IQM over all tasks" if several else "the mean"
    ends = [max(curve.steps[-1] for curve in runs) for runs in by_config[0]]
    lines += " as far as the shortest goes" if min(ends) < 0.9 * max(ends) else ""
    lines += ", and the mean on each in its own units" if panels else ""
    figure = style.new_figure(2 + 1.2 * rows, f"Lines: {lines}. {caption(ranking, shown, 'Bands')}", shown)
    parts = figure.subfigures(
        1 + bool(rows), 1, height_ratios=[2, 1.2 * rows][: 1 + bool(rows)], squeeze=False
    )

    axes = parts[0, 0].subplots()
    for place, tasks in enumerate(by_config):
        style.draw_band(axes, *_over_all_tasks(ranking, tasks), place)
    axes.set_xlabel(x_label)
    axes.set_ylabel(style.wrapped(score_name(ranking), 1.6, style.LARGE))
    _finish(axes, ticks=5)

    for task in range(panels):
        axes = parts[1, 0].add_subplot(rows, 2, task + 1)
        for place, tasks in enumerate(by_config):
            steps, (values,) = _on_shared_steps([tasks[task]])
            style.draw_band(axes, steps, _band([values]), place)
        title = _title(ranking.tasks[task])
        axes.set_title(style.wrapped(title, 1.15), fontsize=style.SMALL)
        if task >= panels - 2:
            axes.set_xlabel(x_label, fontsize=style.SMALL)
        _finish(axes, ticks=3)
    return figure


def _title(task: dict[str, Any]) -> str:
    """A word such as `Hopper-v5` says what it is, and a number does not."""
    are_words = all(isinstance(value, str) for value in task.values())
    return one_line(task_name(task) if are_words else params_text(task), 40)


def _finish(axes: Axes, ticks: int) -> None:
    axes.set_xlim(left=min(0, axes.dataLim.x0))
    style.set_ticks(axes.xaxis, ticks)
    style.set_ticks(axes.yaxis, ticks + 1)


def _curves_of(entry: Entry, curves: Mapping[str, Curve]) -> TaskCurves:
    by_task = counted_runs(entry.config, entry.ranking.tasks)
    ids = [run.id for runs in by_task for run in runs]
    if lacking := [each for each in ids if each not in curves or len(curves[each].steps) < 2]:
        raise NoCurves(f"there is only a score for {listing(lacking, 3)}")
    return [[curves[run.id] for run in runs] for runs in by_task]


def _axis_name(curves: Sequence[Curve]) -> str:
    names = sorted({"environment steps" if curve.env_steps else curve.axis for curve in curves})
    if len(names) > 1:
        raise NoCurves(f"the runs count in different units: {listing(names)}")
    name = one_line(names[0], 24)
    return name[:1].upper() + name[1:]


def _over_all_tasks(ranking: Ranking, tasks: TaskCurves) -> tuple[np.ndarray, Band]:
    steps, values = _on_shared_steps(tasks)
    for task, scale in enumerate(ranking.scales):
        values[task] = np.vectorize(scaled, otypes=[float])(values[task], scale, ranking.mode)
    return steps, _band(values)


def _on_shared_steps(tasks: TaskCurves) -> tuple[np.ndarray, list[np.ndarray]]:
    """(steps, [runs, steps] for each task), only where every run has values.

    A line that went on with the runs that lasted longest would jump where another ends.
    """
    curves = [curve for runs in tasks for curve in runs]
    first, last = max(curve.steps[0] for curve in curves), min(curve.steps[-1] for curve in curves)
    if first >= last:
        raise NoCurves("a config's runs have no stretch of steps in common")
    steps = np.linspace(first, last, POINTS)
    return steps, [np.array([_thinned(curve, steps) for curve in runs]) for runs in tasks]


def _thinned(curve: Curve, steps: np.ndarray) -> np.ndarray:
    """The mean of the curve's points near each of the evenly spaced `steps`, with any gaps bridged."""
    nearest = np.round((curve.steps - steps[0]) / (steps[1] - steps[0]))
    _, stretch, counts = np.unique(nearest, return_inverse=True, return_counts=True)
    mean_steps, means = (np.bincount(stretch, each) / counts for each in (curve.steps, curve.values))
    return np.interp(steps, mean_steps, means)


def _band(values: Sequence[np.ndarray]) -> Band:
    """The mean of one task's runs, or the IQM of several tasks'. Whole curves are resampled, by index."""

    def centre(picks: Sequence[np.ndarray]) -> np.ndarray:
        drawn = [task.T[:, pick.astype(int)] for task, pick in zip(values, picks, strict=True)]
        runs = np.concatenate(drawn, axis=-1)  # [steps, ..., runs]
        return iqm(runs) if len(values) > 1 else runs.mean(axis=-1)

    return bootstrap([range(len(task)) for task in values], centre)
