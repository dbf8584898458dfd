"""From the record to the result."""

import math

from seedrace.race.standings import standings
from seedrace.race.state import ALIVE, Config, Run
from seedrace.race.verdict import interval
from seedrace.record.state import RunLog, SweepRecord, key_of
from seedrace.record.store import Store
from seedrace.redaction import redact
from seedrace.results import warnings
from seedrace.results.formatting import evidence_of, explain
from seedrace.results.model import Compute, ConfigResult, Evidence, Result, RunResult


def summarise(record: SweepRecord, store: Store) -> Result:
    """The verdict is given only once the race is over: looking after every seed would inflate it."""
    race, ranked = record.race, standings(record.race)
    over = record.state == "finished"
    finalists = set(ranked.finalists)
    configs = [_config(record, store, config, config in finalists) for config in ranked.ranking]
    leader = configs[0] if ranked.leader and record.state != "failed" else None
    verdict = ranked.verdict() if over else None
    evidence = evidence_of(verdict, record.config_id, configs[0].seeds, record.looks)
    most_seeds = max(len(race.rules.seeds), *(config.seeds for config in race.configs))
    return Result(
        name=record.sweep.name,
        state=record.state,
        metric=record.metric,
        mode=record.sweep.mode or "max",
        leader=leader.id if leader else None,
        verdict="winner" if verdict and verdict.winner else "undecided",
        explanation=_explanation(record, leader, evidence),
        evidence=evidence,
        warnings=[*record.header.warnings, *record.warnings, *warnings.warnings_of(record, ranked)],
        notes=[*record.header.notes, *warnings.notes_of(record, ranked)],
        configs=configs,
        out=str(store),
        trainer=record.sweep.trainer,
        iterations=record.sweep.iterations,
        rungs=list(race.rules.rungs),
        compute=Compute(
            iterations=sum(run.iterations for config in configs for run in config.runs),
            grid_iterations=len(configs) * most_seeds * record.sweep.iterations,
            seconds=sum(log.seconds for log in record.logs.values()),
        ),
        error=redact(record.error) if record.error else None,
    )


def _explanation(record: SweepRecord, leader: ConfigResult | None, evidence: Evidence) -> list[str]:
    if record.state == "finished" and leader:
        return explain(leader, evidence, record.metric)
    if record.state == "failed":
        return ["No verdict: the sweep failed."]
    ahead = f" So far {leader.id} is ahead." if leader else ""
    return [f"No verdict until the race is over.{ahead}"]


def _config(record: SweepRecord, store: Store, config: Config, finalist: bool) -> ConfigResult:
    scores = [] if config.out else [record.sign * score for score in config.scores]
    runs = [run for run in config.all_runs if run.index < config.seeds or record.logs[key_of(run)].spans]
    state = "finished"
    if not config.contending:
        state = "out" if config.out else "cut"
    elif any(run.state in ALIVE for run in config.runs):
        state = "pending" if config.index in record.race.unstarted else "running"
    return ConfigResult(
        id=record.config_id(config.index),
        params=record.point(config.index),
        score=_signed(record, config.score),
        state=state,
        runs=[_run(record, store, run, record.logs[key_of(run)]) for run in runs],
        seeds=len(scores),
        interval=interval(scores),
        finalist=finalist,
        cut_at=max(config.judged) if config.cut else None,
        trend=warnings.trend_of(record, config) if state == "finished" else None,
    )


def _run(record: SweepRecord, store: Store, run: Run, log: RunLog) -> RunResult:
    spare = record.race.is_speculative(run)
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
    )


def _signed(record: SweepRecord, score: float | None) -> float | None:
    return None if score is None else record.sign * score


def _finite(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}
