"""The ranking: a row per config, with each seed as a dot on one shared axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_high

from seedrace.report.charts.scales import Scale
from seedrace.results.formatting import number
from seedrace.results.model import ConfigResult, Result, Rival

OPEN_ROWS = 12
"""The rest are a click away."""
MAX_ROWS = 1000


@dataclass(frozen=True)
class Dot:
    name: str
    score: float
    counts: bool = True
    spare: bool = False


@dataclass(frozen=True)
class Row:
    config: ConfigResult
    group: str
    scored: list[Dot]
    score: str
    margin: str
    """Half the width of the 95% interval, if there is one."""
    standing: str
    p: float | None


@dataclass(frozen=True)
class RankingChart:
    rows: list[Row]
    open_rows: int
    x: Scale

    @property
    def has_spare(self) -> bool:
        return any(dot.spare for row in self.rows for dot in row.scored)


def ranking_chart(result: Result) -> RankingChart:
    rivals = {rival.id: rival for rival in result.evidence.rivals}
    written = _notation(result.configs[:3])
    rows = [_row(result, config, rivals.get(config.id), written) for config in result.configs[:MAX_ROWS]]
    open_rows = len(rows) if len(rows) <= OPEN_ROWS + 4 else OPEN_ROWS
    best = [row for row in rows[:open_rows] if row.config.finalist] or rows[:1]
    core = _scores(best)
    # With two seeds an interval is 13 times as wide as their gap, and would squeeze the dots together.
    core += [end for row in best if row.config.seeds > 2 for end in row.config.interval or ()]
    return RankingChart(rows, open_rows, Scale.focused(core, _scores(rows[:open_rows])))


def _scores(rows: list[Row]) -> list[float]:
    return [dot.score for row in rows for dot in row.scored]


def _notation(best: list[ConfigResult]) -> Callable[[float], str]:
    """One number of decimals for the whole column: four digits of the best scores."""
    sizes = [abs(config.score) for config in best if config.score]
    decimals = max(0, 3 - math.floor(math.log10(median_high(sizes)))) if sizes else 0
    return lambda value: f"{value:,.{decimals}f}" if decimals <= 6 and abs(value) < 1e7 else number(value)


def _row(result: Result, config: ConfigResult, rival: Rival | None, written: Callable[[float], str]) -> Row:
    margin = (config.interval[1] - config.interval[0]) / 2 if config.interval else math.nan
    return Row(
        config,
        group=_group(result, config),
        scored=_dots(result, config),
        score="-" if config.score is None else written(config.score),
        margin=written(margin) if math.isfinite(margin) else "",
        standing=_standing(result, config, rival),
        p=rival.p if rival else None,
    )


def _dots(result: Result, config: ConfigResult) -> list[Dot]:
    """A speculative run that was stopped half-way has a score that compares with no other."""
    if result.tasks:  # The runs' own scores are not scaled.
        return [Dot(config.id, score) for score in config.seed_scores]
    if config.state == "cut":  # A run that cannot pause may have trained on.
        return [Dot(run.id, score) for run, score in zip(config.runs, config.seed_scores, strict=False)]
    has_fresh = any(run.fresh and run.state == "finished" for run in config.runs)
    return [
        Dot(run.id, run.score, counts=not run.spare and (run.fresh or not has_fresh), spare=run.spare)
        for run in config.runs
        if run.score is not None and (run.state == "finished" or not run.spare)
    ]


def _group(result: Result, config: ConfigResult) -> str:
    if config.state == "out":
        return "Out, after a run failed or diverged"
    if config.dropped:
        return f"Dropped by a person at iteration {config.cut_at:,}, with the scores they had then"
    if config.state == "cut":
        return f"Dropped at iteration {config.cut_at:,}, with the scores they had then"
    if result.state != "finished":
        return "Still in the race"
    return "Finalists" if config.finalist else "Trained to the end, on fewer seeds"


def _standing(result: Result, config: ConfigResult, rival: Rival | None) -> str:
    if config.state in ("cut", "out"):
        return "dropped" if config.state == "cut" else "out"
    if config.id == result.leader:
        return "leader" if result.verdict == "undecided" else result.verdict
    if config.id == result.baseline_id:
        return "baseline"
    if rival:
        return "beaten" if rival.beaten else "unbeaten"
    if config.state == "running":
        return "training" if result.state == "running" else "paused"
    return "waiting" if config.state == "pending" else ""
