"""The verdict on runs that were made elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from seedrace.comparison.across import score_across, tasks_of
from seedrace.comparison.grouping import Group, grouped
from seedrace.comparison.sources.runs import Run, Runs, places_text
from seedrace.config.rules import MIN_SEEDS
from seedrace.errors import InputError
from seedrace.loggers.log import Curve
from seedrace.race.effects import Effect, Observation, effects
from seedrace.race.rank import rank
from seedrace.race.repeats import is_at_bound
from seedrace.race.runs import ALIVE, BROKEN
from seedrace.race.scores import mean
from seedrace.race.verdict import interval
from seedrace.results.direction import mode_for
from seedrace.results.formatting import listing, params_text
from seedrace.results.model import ConfigResult, Ranking, RunResult
from seedrace.results.tasks import counted_runs, scores_of
from seedrace.results.verdict import about_identical_seeds, evidence_of, explain

Mode = Literal["max", "min"]


@dataclass(frozen=True)
class _Scores:
    """A group of runs as `rank` sees it."""

    index: int
    scores: list[float]
    fresh_seeds: int
    cut_at: int | None
    out: bool
    failures: int
    curve_mean: float = 0

    @property
    def finished_seeds(self) -> int:
        return len(self.scores)

    @property
    def all_scores(self) -> list[float]:
        return self.scores

    @classmethod
    def of(cls, index: int, config: ConfigResult, sign: int) -> Self:
        fresh = sum(run.fresh and run.state == "finished" for run in config.runs)
        failures = sum(run.state in BROKEN for run in config.runs)
        cut_at = 0 if config.state == "cut" else None
        scores = [sign * score for score in config.seed_scores]
        return cls(index, scores, fresh, cut_at, config.state == "out", failures)


def rank_runs(
    found: Runs,
    by: Sequence[str],
    metric: str,
    mode: Mode | None,
    *,
    name: str,
    reference: Path | None = None,
) -> tuple[Ranking, dict[str, Curve]]:
    """The ranking, and the runs' curves by their ids in it."""
    if mode not in ("max", "min", None):
        raise InputError(f"The mode is max or min, not '{mode}'.")
    if all(run.score is None for run in found.runs):
        raise InputError(f"{found.name} has no run with a number under '{metric}'. Name another metric.")
    grouping = grouped(found, by)
    mode = mode or found.mode or mode_for(found.metric or metric)
    groups, on_curves = grouping.groups, any(run.last_step is not None for run in found.runs)
    sign = 1 if mode == "max" else -1
    tasks = tasks_of(found)
    given = [_config(config_id, group, tasks) for config_id, group in groups.items()]
    scales = score_across(given, tasks, mode, reference, raced=found.raced or found.steered)
    curves = {
        result.id: run.curve
        for config in given
        for result, run in zip(config.runs, groups[config.id].runs, strict=True)
        if run.curve
    }
    scores = [_Scores.of(index, config, sign) for index, config in enumerate(given)]
    most = max((each.finished_seeds for each in scores if each.cut_at is None), default=0)
    ranked = rank(scores, min(MIN_SEEDS, most), steered=found.steered)
    every = [each.scores for each in scores]
    alike = [each for each in ranked.finalists if len(each.scores) > 1 and len(set(each.scores)) == 1]
    repeated = frozenset(each.index for each in alike if not is_at_bound(each.scores[0], every))
    ranked = replace(ranked, repeated=repeated)
    identical = about_identical_seeds(
        [given[each.index].id for each in alike if each.index in repeated],
        [given[each.index].id for each in alike if each.index not in repeated],
        "Check that the seed reaches the training.",
    )
    for finalist in ranked.finalists:
        given[finalist.index].finalist = True
    configs = [given[each.index] for each in ranked.ranking]
    leader, verdict = configs[0], ranked.verdict()
    evidence = evidence_of(verdict, lambda index: given[index].id, leader.seeds)
    ranking = Ranking(
        name=name,
        metric=metric,
        mode=mode,
        leader=leader.id,
        verdict="winner" if verdict and verdict.winner else "undecided",
        explanation=[*explain(leader, evidence, f"scaled {metric}" if scales else metric), *identical],
        evidence=evidence,
        warnings=[
            *found.warnings,
            *grouping.warnings,
            *(() if found.raced else _unscored(configs, groups)),
        ],
        notes=[
            *found.notes,
            *(["A run's score is the mean of the last 30% of its curve."] if on_curves else []),
            *grouping.notes,
        ],
        configs=configs,
        effects=_effects(configs, sign),
        tasks=tasks,
        scales=scales,
    )
    return ranking, curves


def _config(config_id: str, group: Group, tasks: list[dict[str, Any]]) -> ConfigResult:
    states = {run.state for run in group.runs if not run.spare}
    config = ConfigResult(
        id=config_id,
        params=group.params,
        score=None,
        state="finished",
        runs=[_run(config_id, run, tasks) for run in group.runs],
    )
    if states & set(BROKEN):
        config.state = "out"
    elif "cut" in states:
        config.state = "cut"
    elif states & set(ALIVE):
        config.state = "running"
    if scores := scores_of(counted_runs(config, [])[0]):
        config.score, config.seeds, config.interval = mean(scores), len(scores), interval(scores)
        config.seed_scores = scores
    return config


def _run(config_id: str, run: Run, tasks: list[dict[str, Any]]) -> RunResult:
    seed = run.seed if type(run.seed) is int else None
    place = f"line{run.place}" if isinstance(run.place, int) else run.place
    unscored = f"{run.state}: {places_text([run.place])} has no usable score"
    on_task = f"-t{tasks.index(run.task)}" if tasks else ""
    return RunResult(
        id=f"{config_id}-{place}" if seed is None else f"{config_id}-s{seed}{on_task}",
        seed=seed,
        state=run.state,
        score=run.score,
        failure=(run.failure or unscored) if run.state in BROKEN else None,
        spare=run.spare,
        fresh=run.fresh,
        task=run.task,
    )


def _effects(configs: list[ConfigResult], sign: int) -> list[Effect]:
    """A config that was dropped has had less training, so its scores say nothing here.

    Nothing says how the configs were chosen, so the search is taken for an adaptive one.
    """
    observations = [
        Observation(
            {key: value for key, value in config.params.items() if key != "name"},
            [] if config.state == "cut" else [sign * score for score in config.seed_scores],
            out=config.state == "out",
        )
        for config in configs
    ]
    return effects(observations, adaptive=True) if len(configs) > 1 else []


def _name(config: ConfigResult) -> str:
    return f"{config.id} ({params_text(config.params)})"


def _unscored(configs: list[ConfigResult], groups: dict[str, Group]) -> Iterator[str]:
    """Accounts for the runs that are in no finalist's mean."""
    consequences = {
        BROKEN: "Out, since a run failed or has no score, and the surviving seeds would flatter it",
        ("cut",): "Dropped, since a run was stopped early",
        ALIVE: "Scored without the runs that have not finished",
    }
    for (states, consequence), state in zip(consequences.items(), ("out", "cut", "running"), strict=True):
        affected = [config for config in configs if config.state == state]
        runs = [run for config in affected for run in groups[config.id].runs if not run.spare]
        if places := [run.place for run in runs if run.state in states]:
            places.sort(key=lambda place: place if isinstance(place, int) else 0)
            yield f"{consequence}: {listing([*map(_name, affected)])}. See {places_text(places)}."
    if all(config.state == "out" for config in configs):
        yield "All configs are out, so the leader is only the one with the fewest failures."
