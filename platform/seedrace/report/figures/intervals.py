"""The figures with a row for each config: `aggregates` and `improvement`."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedrace.report.figures import style
from seedrace.report.figures.entries import Entry, best, caption, score_name, statistics
from seedrace.results.aggregates import improvement
from seedrace.results.model import Estimate, Ranking

MOST_ROWS = 12
ROW_HEIGHT = 0.135
"""In inches."""


def aggregates_figure(ranking: Ranking, entries: Sequence[Entry]) -> Figure:
    shown, titles = best(entries, MOST_ROWS), statistics(ranking)
    rows = math.ceil(len(titles) / 2)
    text = caption(ranking, shown, "Bars")
    if "optimality_gap" in titles:
        text += " A smaller gap is better."
    figure = style.new_figure(rows * (0.5 + ROW_HEIGHT * len(shown)) + 0.25, text, _key(shown))
    body = figure.add_subfigure(figure.add_gridspec()[0])
    panels = body.subplots(rows, 2, sharey=True, squeeze=False).flatten()
    panel_width = (style.WIDTH - 0.3 - max(style.width_of(entry.label) for entry in shown)) / 2
    for axes, (name, title) in zip(panels, titles.items(), strict=False):
        _draw_rows(axes, shown, [entry.estimate(name) for entry in shown], first_place=0)
        axes.set_title(title)
        style.set_ticks(axes.xaxis, 3)
        _thin_ticks(axes, panel_width)
    for axes in panels[len(titles) :]:
        axes.set_visible(False)
    body.supxlabel(style.wrapped(score_name(ranking), style.WIDTH - 0.2, style.LARGE), fontsize=style.LARGE)
    return figure


def improvement_figure(ranking: Ranking, entries: Sequence[Entry]) -> Figure:
    shown = best(entries, MOST_ROWS)
    leader, *rivals = shown
    on_task = ", on a random task" if len(ranking.tasks) > 1 else ""
    text = f"The chance that a run of {leader.label} beats a run of each other config{on_task}. "
    text += caption(ranking, shown, "Bars")
    figure = style.new_figure(0.6 + ROW_HEIGHT * len(rivals), text, _key(shown))
    axes = figure.subplots()
    chances = [improvement(leader.scores, rival.scores, ranking.mode) for rival in rivals]
    _draw_rows(axes, rivals, chances, first_place=1)
    axes.axvline(0.5, color="0.3", linewidth=0.6, linestyle="--")
    axes.set(xlim=(-0.03, 1.03), xlabel="Probability of improvement")
    style.set_ticks(axes.xaxis, 5)
    return figure


def _thin_ticks(axes: Axes, inches: float) -> None:
    """Long labels leave narrow panels, where the numbers could touch. Every second tick then goes."""
    low, high = axes.get_xlim()
    ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
    widest = max(map(style.width_of, axes.xaxis.get_major_formatter().format_ticks(ticks)), default=0)
    if len(ticks) > 2 and inches * (ticks[1] - ticks[0]) / (high - low) < widest + 0.05:
        axes.set_xticks(ticks[::2])


def _key(shown: Sequence[Entry]) -> Sequence[Entry]:
    """Rows that are labelled with ids need a legend."""
    return shown if shown[0].label != shown[0].name else []


def _draw_rows(axes: Axes, entries: Sequence[Entry], estimates: Sequence[Estimate], first_place: int) -> None:
    for row, estimate in enumerate(estimates):
        look = style.look(first_place + row)
        if estimate.interval:
            axes.hlines(row, *estimate.interval, color=look["color"], linewidth=5, alpha=0.45)
        axes.plot(estimate.value, row, color=look["color"], marker=look["marker"])
    axes.set_yticks(range(len(entries)), [entry.label for entry in entries])
    axes.set_ylim(len(entries) - 0.4, -0.6)
    axes.margins(x=0.08)
    axes.tick_params(axis="y", length=0)
    axes.grid(visible=True, axis="x")
