"""A result's runs task by task, and their scaled scores."""

from collections.abc import Sequence
from typing import Any

from seedrace.race.runs import ALIVE
from seedrace.race.tasks import share
from seedrace.results.model import ConfigResult, Ranking, RunResult, Scale


def scale_of(span: tuple[float, float], sign: int) -> Scale:
    """From the race's (poor, best), whose scores have been multiplied by `sign`."""
    low, high = sorted(sign * end for end in span)
    return Scale(low=low, high=high)


def scaled(score: float, scale: Scale, mode: str) -> float:
    """The good end of the scale is 1, or 0 if lower is better."""
    if mode == "max":
        return share(score, scale.low, scale.high)
    return 1 - share(-score, -scale.high, -scale.low)


def counted_runs(config: ConfigResult, tasks: Sequence[dict[str, Any]]) -> list[list[RunResult]]:
    """By task, the runs that make a config's score. Without tasks there is one list.

    As in a sweep, a seed counts once it has ended on every task, and fresh seeds replace the others.
    """
    runs = [run for run in config.runs if not run.spare and config.state != "out"]
    unfinished_seeds = {run.seed for run in runs if run.state in ALIVE and run.task} - {None}
    runs = [run for run in runs if run.state in ("finished", "cut") and run.seed not in unfinished_seeds]
    runs = [run for run in runs if run.fresh] or runs
    runs = [run for run in runs if run.score is not None]
    return [[run for run in runs if run.task == task] for task in tasks or [{}]]


def scores_of(runs: Sequence[RunResult]) -> list[float]:
    return [run.score for run in runs if run.score is not None]


def scaled_scores(ranking: Ranking, config: ConfigResult) -> list[list[float]]:
    """By task. Empty unless the config has finished a run on each: a dropped one has had less training."""
    by_task = [scores_of(runs) for runs in counted_runs(config, ranking.tasks)]
    if config.state == "cut" or not all(by_task):
        return []
    if not ranking.scales:
        return by_task
    return [
        [scaled(score, scale, ranking.mode) for score in scores]
        for scores, scale in zip(by_task, ranking.scales, strict=True)
    ]
