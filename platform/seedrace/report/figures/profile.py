"""The performance profile: the share of runs that do better than each score."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from seedrace.report.figures import style
from seedrace.report.figures.entries import Entry, best, caption, score_name
from seedrace.results.aggregates import profile
from seedrace.results.model import Ranking

THRESHOLDS = 150
FENCE = 0.5
"""The axis reaches past the middle 90% of the scores by at most this share of their range."""


def profile_figure(ranking: Ranking, entries: Sequence[Entry]) -> Figure:
    shown = best(entries, len(style.LINES))
    figure = style.new_figure(2, caption(ranking, shown, "Bands"), shown)
    axes = figure.subplots()
    thresholds = _thresholds(np.concatenate([task for entry in shown for task in entry.scores]))
    for place, entry in enumerate(shown):
        style.draw_band(axes, thresholds, profile(entry.scores, thresholds, ranking.mode), place, steps=True)
    axes.set_xlabel(style.wrapped(f"{score_name(ranking)}, τ", style.WIDTH - 0.7, style.LARGE))
    axes.set_ylabel(f"Share of runs {'above' if ranking.mode == 'max' else 'below'} τ")
    axes.set(xlim=thresholds[[0, -1]], ylim=(-0.03, 1.03))
    style.set_ticks(axes.xaxis, 6)
    style.set_ticks(axes.yaxis, 5)
    return figure


def _thresholds(scores: np.ndarray) -> np.ndarray:
    """A few runs far from the rest, as on Atari, must not squeeze all others into a corner."""
    low, high = scores.min(), scores.max()
    inner_low, inner_high = np.quantile(scores, [0.05, 0.95], method="nearest")
    if reach := FENCE * (inner_high - inner_low):
        low, high = max(low, inner_low - reach), min(high, inner_high + reach)
    margin = 0.03 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, THRESHOLDS)
