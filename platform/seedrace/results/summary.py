"""From the record to the result."""

import math

from seedrace.config.space import cells
from seedrace.race.effects import race_effects
from seedrace.race.gain import UNMEASURED, gain_over_baseline
from seedrace.race.rank import standings
from seedrace.race.runs import ALIVE, Config, Run
from seedrace.race.scores import mean
from seedrace.race.state import SweepState
from seedrace.race.trend import unlearnt_seeds
from seedrace.race.verdict import interval
from seedrace.redaction import redact
from seedrace.results import learning, warnings
from seedrace.results.baseline import baseline_result
from seedrace.results.explanation import explanation, race_evidence
from seedrace.results.model import Compute, ConfigResult, Result, RunResult
from seedrace.results.steering import steering_notes
from seedrace.results.tasks import scale_of
from seedrace.storage.store import Store


def summarise(state: SweepState, store: Store) -> Result:
    """The verdict is given only once the race is over: looking after every seed would inflate it."""
    ranked = standings(state)
    over = state.status == "finished"
    finalists = set(ranked.finalists)
    configs = [_config(state, store, config, config in finalists) for config in ranked.ranking]
    leader = configs[0] if ranked.leader and state.status != "failed" else None
    verdict = ranked.verdict() if over else None
    evidence = race_evidence(state, verdict, leader)
    gain = gain_over_baseline(state, ranked) if over else UNMEASURED
    base = None if state.rules.baseline is None else state.configs[state.rules.baseline]
    baseline = baseline_result(base.id, gain) if base and gain else None
    is_outside = base and not any(cell.holds(base.params) for cell in cells(state.sweep.space))
    most_seeds = max(len(state.rules.seeds), *(config.seeds for config in state.configs))
    listed = [key for key, axis in state.sweep.axes.items() if axis.listed]
    found = warnings.warnings_of(state, ranked)
    noted = warnings.notes_of(state, ranked)
    spans = state.configs[0].scales.spans(None) if len(state.tasks) > 1 else []
    sources = learning.source_results(state)
    return Result(
        name=state.sweep.name,
        state=state.status,
        metric=state.metric,
        mode=state.sweep.mode or "max",
        leader=leader.id if leader else None,
        verdict=verdict.outcome if verdict else "undecided",
        explanation=explanation(state, ranked, configs, evidence, baseline),
        baseline=baseline,
        evidence=evidence,
        warnings=[*dict.fromkeys([*state.header.warnings, *state.warnings]), *found],
        notes=[
            *state.header.notes,
            *steering_notes(state),
            *noted,
            *learning.belief_notes(state, sources),
        ],
        topics=found | noted,
        configs=configs,
        effects=race_effects(state, listed, without=state.rules.baseline if is_outside else None),
        tasks=state.tasks if state.sweep.across else [],
        scales=[scale_of(span, state.sign) for span in spans],
        steered_by=state.steered_by,
        out=str(store),
        trainer=state.sweep.trainer,
        iterations=state.sweep.iterations,
        rungs=list(state.rules.rungs),
        compute=Compute(
            iterations=sum(run.iterations for config in configs for run in config.runs),
            grid_iterations=len(configs) * most_seeds * len(state.tasks) * state.sweep.iterations,
            seconds=sum(run.seconds for run in state.started_runs),
        ),
        budget=state.budget,
        learnt_from=sources,
        error=redact(state.error) if state.error else None,
    )


def _config(record: SweepState, store: Store, config: Config, finalist: bool) -> ConfigResult:
    scores = [] if config.out else [record.shown(score) for score in config.scores]
    counted = set(config.runs)
    runs = [run for run in config.all_runs if run in counted or run.spans]
    state = "finished"
    if not config.contending:
        state = "out" if config.out else "cut"
    elif any(run.state in ALIVE for run in config.runs):
        state = "running" if any(run.spans for run in runs) else "pending"
    return ConfigResult(
        id=config.id,
        params={} if config.is_placeholder else config.params,
        score=None if (score := config.score) is None else record.shown(score),
        state=state,
        runs=[_run(record, store, run) for run in runs],
        seeds=len(scores),
        interval=interval(scores),
        finalist=finalist,
        cut_at=config.cut_at,
        added=config.added,
        dropped=config.dropped,
        trend=warnings.trend_of(record, config) if state == "finished" else None,
        unlearnt_seeds=_unlearnt_seeds(record, config) if finalist else 0,
        seed_scores=scores,
        task_scores=_task_scores(record, config) if record.sweep.across else [],
    )


def _unlearnt_seeds(state: SweepState, config: Config) -> int:
    """A seed that never learns scores about what its curve began with, or the sweep's worst score."""
    start = min((score for each in state.entered for score in each.all_scores), default=0)
    firsts = [run.scored.values[0] for run in config.runs if run.scored.values]
    if firsts and config.tasks == 1:
        start = min(start, mean(firsts))
    return unlearnt_seeds(config.all_scores + config.held_out_scores, start)


def _task_scores(state: SweepState, config: Config) -> list[float | None]:
    seeds = [] if config.out else config.counted
    by_task = (
        [score for runs in seeds if (score := config.score_of(runs[task])) is not None]
        for task in range(config.tasks)
    )
    return [state.sign * mean(scores) if scores else None for scores in by_task]


def _run(state: SweepState, store: Store, run: Run) -> RunResult:
    spare, config = state.is_speculative(run), state.configs[run.config]
    held_out = not spare and run.index >= config.seeds * config.tasks
    return RunResult(
        id=run.id,
        seed=run.seed,
        state="cut" if spare and run.state in ALIVE and state.status == "finished" else run.state,
        iterations=run.iteration,
        score=_signed(state, run.score),
        first=_finite(run.first),
        last=_finite(run.last),
        checkpoint=store.address(run.checkpoints[-1].path) if run.checkpoints else None,
        failure=f"{run.failure.name}: {run.failure.message}" if run.failure else None,
        hint=run.failure.hint if run.failure else None,
        activity=run.activity,
        device=run.spans[-1].device if run.spans else None,
        seconds=run.seconds,
        shared_gpu=run.shared_gpu,
        spare=spare or held_out,
        held_out=held_out,
        fresh=not (spare or held_out) and run.index >= (config.seeds - config.fresh_seeds) * config.tasks,
        task=state.tasks[run.task],
    )


def _signed(state: SweepState, score: float | None) -> float | None:
    return None if score is None else state.sign * score


def _finite(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}
