"""From the record to the result."""

import math

from seedrace.race.effects import race_effects
from seedrace.race.runs import ALIVE, Config, Run
from seedrace.race.scores import mean
from seedrace.race.standings import standings
from seedrace.race.verdict import interval
from seedrace.redaction import redact
from seedrace.results import warnings
from seedrace.results.explanation import explanation, race_evidence
from seedrace.results.model import Compute, ConfigResult, Result, RunResult
from seedrace.storage.state import RunLog, SweepRecord, key_of
from seedrace.storage.store import Store


def summarise(record: SweepRecord, store: Store) -> Result:
    """The verdict is given only once the race is over: looking after every seed would inflate it."""
    race, ranked = record.race, standings(record.race, steered=not record.steered_by)
    over = record.state == "finished"
    finalists = set(ranked.finalists)
    configs = [_config(record, store, config, config in finalists) for config in ranked.ranking]
    leader = configs[0] if ranked.leader and record.state != "failed" else None
    verdict = ranked.verdict() if over else None
    evidence = race_evidence(record, verdict, leader)
    most_seeds = max(len(race.rules.seeds), *(config.seeds for config in race.configs))
    listed = [key for key, axis in record.sweep.axes.items() if axis.listed]
    return Result(
        name=record.sweep.name,
        state=record.state,
        metric=record.metric,
        mode=record.sweep.mode or "max",
        leader=leader.id if leader else None,
        verdict=verdict.outcome if verdict else "undecided",
        explanation=explanation(record, ranked, leader, evidence),
        evidence=evidence,
        warnings=[
            *dict.fromkeys(record.header.warnings) | record.warnings,
            *warnings.warnings_of(record, ranked),
        ],
        notes=[*record.header.notes, *warnings.notes_of(record, ranked)],
        configs=configs,
        effects=race_effects(race, record.points, listed, adaptive=record.sweep.sampler == "tpe"),
        tasks=record.tasks if record.sweep.across else [],
        steered_by=record.steered_by,
        out=str(store),
        trainer=record.sweep.trainer,
        iterations=record.sweep.iterations,
        rungs=list(race.rules.rungs),
        compute=Compute(
            iterations=sum(run.iterations for config in configs for run in config.runs),
            grid_iterations=len(configs) * most_seeds * len(record.tasks) * record.sweep.iterations,
            seconds=sum(log.seconds for log in record.logs.values()),
        ),
        error=redact(record.error) if record.error else None,
    )


def _config(record: SweepRecord, store: Store, config: Config, finalist: bool) -> ConfigResult:
    scores = [] if config.out else [record.shown(score) for score in config.scores]
    counted = set(config.runs)
    runs = [run for run in config.all_runs if run in counted or record.logs[key_of(run)].spans]
    state = "finished"
    if not config.contending:
        state = "out" if config.out else "cut"
    elif any(run.state in ALIVE for run in config.runs):
        state = "pending" if config.index in record.race.unstarted else "running"
    return ConfigResult(
        id=record.config_id(config.index),
        params=record.point(config.index),
        score=None if (score := config.score) is None else record.shown(score),
        state=state,
        runs=[_run(record, store, run, record.logs[key_of(run)]) for run in runs],
        seeds=len(scores),
        interval=interval(scores),
        finalist=finalist,
        cut_at=config.cut_at,
        trend=warnings.trend_of(record, config) if state == "finished" else None,
        seed_scores=scores,
        task_scores=_task_scores(record, config) if record.sweep.across else [],
    )


def _task_scores(record: SweepRecord, config: Config) -> list[float | None]:
    seeds = [] if config.out else config.counted
    by_task = (
        [score for runs in seeds if (score := config.score_of(runs[task])) is not None]
        for task in range(config.tasks)
    )
    return [record.sign * mean(scores) if scores else None for scores in by_task]


def _run(record: SweepRecord, store: Store, run: Run, log: RunLog) -> RunResult:
    spare, config = record.race.is_speculative(run), record.race.configs[run.config]
    return RunResult(
        id=record.run_id(run),
        seed=run.seed,
        state="cut" if spare and run.state in ALIVE and record.state == "finished" else run.state,
        iterations=run.iteration,
        score=_signed(record, run.score),
        first=_finite(log.first),
        last=_finite(log.last),
        checkpoint=store.address(log.checkpoints[-1].path) if log.checkpoints else None,
        failure=f"{log.failure.name}: {log.failure.message}" if log.failure else None,
        hint=log.failure.hint if log.failure else None,
        activity=log.activity,
        device=log.spans[-1].device if log.spans else None,
        seconds=log.seconds,
        shared_gpu=log.shared_gpu,
        spare=spare,
        fresh=not spare and run.index >= (config.seeds - config.fresh_seeds) * config.tasks,
        task=record.tasks[run.task],
    )


def _signed(record: SweepRecord, score: float | None) -> float | None:
    return None if score is None else record.sign * score


def _finite(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}
