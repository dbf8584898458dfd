"""The statistics of Agarwal et al. (2021), "Deep Reinforcement Learning at the Edge of the Statistical
Precipice", with their stratified bootstrap intervals. No verdict rests on them.

Scores come as one array for each task, [..., runs]. The tasks may differ in their number of runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from seedrace.results.formatting import plural
from seedrace.results.model import Aggregates, Estimate, Ranking
from seedrace.results.tasks import scaled_scores

RESAMPLES = 2000
TRUSTED_RUNS = 10
"""With fewer runs on a task, a percentile interval is too narrow. benchmarks/aggregates.py measures it."""

Scores = Sequence[Sequence[float]]
"""By task."""


@dataclass(frozen=True)
class Band:
    """Estimates with their 95% intervals. The three arrays have one shape."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """Like `low`, NaN where there is no interval."""

    def estimate(self, index: int | tuple[()] = ()) -> Estimate:
        low, high = float(self.low[index]), float(self.high[index])
        return Estimate(value=float(self.value[index]), interval=None if np.isnan(low) else (low, high))


def add_aggregates(ranking: Ranking) -> None:
    """For a ranking over tasks, fill in the configs' `aggregates`, and say if they rest on too few runs."""
    if not ranking.tasks:
        return
    runs: list[int] = []
    for config in ranking.configs:
        if scores := scaled_scores(ranking, config):
            config.aggregates = aggregates(scores, ranking.mode, scaled=bool(ranking.scales))
            runs += map(len, scores)
    if runs and min(runs) < TRUSTED_RUNS:
        ranking.notes.append(f"{too_few_runs(min(runs))} The verdict does not rest on them.")


def too_few_runs(runs: int) -> str:
    return (
        f"With {plural(runs, 'run')} on a task, bootstrap intervals are too narrow to be trusted; "
        f"they need about {TRUSTED_RUNS}."
    )


def aggregates(scores: Scores, mode: str, *, scaled: bool = True) -> Aggregates:
    def all_four(tasks: Sequence[np.ndarray]) -> np.ndarray:
        runs = np.concatenate(tasks, axis=-1)
        means = np.stack([task.mean(axis=-1) for task in tasks])
        shortfalls = [np.maximum(1 - task if mode == "max" else task, 0) for task in tasks]
        gap = np.mean([shortfall.mean(axis=-1) for shortfall in shortfalls], axis=0)
        return np.stack([iqm(runs), np.median(means, axis=0), means.mean(axis=0), gap])

    band = bootstrap(scores, all_four)
    return Aggregates(
        iqm=band.estimate(0),
        median=band.estimate(1),
        mean=band.estimate(2),
        optimality_gap=band.estimate(3) if scaled else None,
    )


def iqm(runs: np.ndarray) -> np.ndarray:
    return stats.trim_mean(runs, 0.25, axis=-1)


def profile(scores: Scores, thresholds: np.ndarray, mode: str) -> Band:
    """The share of runs that do better than each threshold. Every task has the same weight."""
    better = np.greater if mode == "max" else np.less

    def shares(tasks: Sequence[np.ndarray]) -> np.ndarray:
        total = np.zeros(1)
        for task in tasks:
            total = total + better(task[..., None], thresholds).mean(axis=-2)
        return np.moveaxis(total / len(tasks), -1, 0)

    return bootstrap(scores, shares)


def improvement(first: Scores, second: Scores, mode: str) -> Estimate:
    """The chance that a run of `first` beats a run of `second` on a random task. A tie counts as half."""
    sign = 1 if mode == "max" else -1

    def chance(tasks: Sequence[np.ndarray]) -> np.ndarray:
        pairs = zip(tasks[: len(first)], tasks[len(first) :], strict=True)
        leads = (sign * (ours[..., :, None] - theirs[..., None, :]) for ours, theirs in pairs)
        return np.mean([(np.sign(lead).mean(axis=(-2, -1)) + 1) / 2 for lead in leads], axis=0)

    return bootstrap([*first, *second], chance).estimate()


def bootstrap(scores: Scores, statistic: Callable[[Sequence[np.ndarray]], np.ndarray]) -> Band:
    """Each task's runs are resampled on their own. `statistic` puts its own axes, if any, first."""
    # Sorted and seeded, so that the same scores give the same interval in whatever order they were read.
    tasks = [np.sort(np.asarray(task, dtype=float)) for task in scores]
    value = np.asarray(statistic(tasks))
    if min(map(len, tasks)) < 2:
        return Band(value, np.full_like(value, np.nan), np.full_like(value, np.nan))
    interval = stats.bootstrap(
        tasks,
        lambda *resampled, axis: statistic(resampled),
        vectorized=True,
        n_resamples=RESAMPLES,
        batch=250,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Band(value, np.asarray(interval.low), np.asarray(interval.high))
