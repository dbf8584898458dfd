"""The verdict on runs that were made elsewhere."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from seedrace.comparison.grouping import Group, grouped
from seedrace.comparison.sources.runs import Query, Run, Runs, places_text
from seedrace.comparison.sources.table import read_table_runs
from seedrace.errors import InputError
from seedrace.race.effects import Effect, Observation, effects
from seedrace.race.runs import ALIVE, BROKEN
from seedrace.race.scores import mean
from seedrace.race.verdict import MIN_SEEDS, compare, interval, judge
from seedrace.results.formatting import evidence_of, explain, listing, number, params_text, plural
from seedrace.results.model import ConfigResult, Ranking, RunResult

Mode = Literal["max", "min"]


def compare_runs(path: Path, by: Sequence[str], metric: str, mode: Mode = "max") -> Ranking:
    """Rank the configs of a table. Runs that agree in the `by` columns are one config."""
    return rank(read_table_runs(path, Query(metric, by)), by, metric, mode, name=path.stem)


def rank(found: Runs, by: Sequence[str], metric: str, mode: Mode, *, name: str) -> Ranking:
    if mode not in ("max", "min"):
        raise InputError(f"The mode is max or min, not '{mode}'.")
    if all(run.score is None for run in found.runs):
        raise InputError(f"{found.name} has no run with a number under '{metric}'. Name another metric.")
    grouping = grouped(found, by)
    groups, on_curves = grouping.groups, any(run.last_step is not None for run in found.runs)
    sign = 1 if mode == "max" else -1
    configs = _ranked([_config(config_id, group) for config_id, group in groups.items()], sign)
    leader, verdict = configs[0], None
    if leader.finalist:
        rivals = {
            place: _scores(rival, sign) for place, rival in enumerate(configs) if place and rival.finalist
        }
        verdict = judge(_scores(leader, sign), rivals)
    evidence = evidence_of(verdict, lambda place: configs[place].id, leader.seeds)
    return Ranking(
        name=name,
        metric=metric,
        mode=mode,
        leader=leader.id,
        verdict="winner" if verdict and verdict.winner else "undecided",
        explanation=explain(leader, evidence, metric),
        evidence=evidence,
        warnings=[
            *found.warnings,
            *grouping.warnings,
            *_lookalikes(configs),
            *(() if found.raced else _unscored(configs, groups)),
            *_passed_over(configs, sign),
        ],
        notes=[
            *found.notes,
            *(["A run's score is the mean of the last 30% of its curve."] if on_curves else []),
            *grouping.notes,
        ],
        configs=configs,
        effects=_effects(configs, sign),
    )


def _config(config_id: str, group: Group) -> ConfigResult:
    states = {run.state for run in group.runs if not run.spare}
    config = ConfigResult(
        id=config_id,
        params=group.params,
        score=None,
        state="finished",
        runs=[_run(config_id, run) for run in group.runs],
    )
    if states & set(BROKEN):
        config.state = "out"
    elif "cut" in states:
        config.state = "cut"
    elif states & set(ALIVE):
        config.state = "running"
    if scores := _scores(config, 1):
        config.score, config.seeds, config.interval = mean(scores), len(scores), interval(scores)
        config.seed_scores = scores
    return config


def _run(config_id: str, run: Run) -> RunResult:
    seed = run.seed if type(run.seed) is int else None
    place = f"line{run.place}" if isinstance(run.place, int) else run.place
    unscored = f"{run.state}: {places_text([run.place])} has no usable score"
    return RunResult(
        id=f"{config_id}-{place}" if seed is None else f"{config_id}-s{seed}",
        seed=seed,
        state=run.state,
        score=run.score,
        failure=(run.failure or unscored) if run.state in BROKEN else None,
        spare=run.spare,
    )


def _scores(config: ConfigResult, sign: int) -> list[float]:
    """Those that count. A run that is still training has no score yet."""
    counted = [run for run in config.runs if run.state in ("finished", "cut") and not run.spare]
    return [sign * run.score for run in counted if run.score is not None and config.state != "out"]


def _ranked(configs: list[ConfigResult], sign: int) -> list[ConfigResult]:
    """Best first, with the finalists marked."""
    contending = [config for config in configs if config.seeds and config.state != "cut"]
    enough = min(MIN_SEEDS, max((config.seeds for config in contending), default=0))
    for config in contending:
        config.finalist = config.seeds >= enough

    def standing(config: ConfigResult) -> tuple[float, ...]:
        if config.score is None:
            return 0, config.state != "out", -sum(run.state in BROKEN for run in config.runs)
        if config.finalist:
            return 3, config.seeds, sign * config.score
        return 1 if config.state == "cut" else 2, sign * config.score

    ranking = sorted(configs, key=standing, reverse=True)
    # In a race the best get the most seeds. Elsewhere it may be an old baseline that has them.
    first = _scores(ranking[0], sign)
    stronger = [each for each in ranking[1:] if each.finalist and compare(_scores(each, sign), first).beaten]
    if stronger:
        leader = max(stronger, key=lambda config: mean(_scores(config, sign)))
        return [leader, *(config for config in ranking if config is not leader)]
    return ranking


def _effects(configs: list[ConfigResult], sign: int) -> list[Effect]:
    """A config that was dropped has had less training, so its scores say nothing here.

    Nothing says how the configs were chosen, so the search is taken for an adaptive one.
    """
    observations = [
        Observation(
            {key: value for key, value in config.params.items() if key != "name"},
            [] if config.state == "cut" else _scores(config, sign),
            out=config.state == "out",
        )
        for config in configs
    ]
    return effects(observations, adaptive=True) if len(configs) > 1 else []


def _name(config: ConfigResult) -> str:
    return f"{config.id} ({params_text(config.params)})"


def _lookalikes(configs: list[ConfigResult]) -> Iterator[str]:
    """`Adam` and `adam.` may be one config typed twice, or two: only the user knows."""
    spellings = defaultdict(list)
    for config in configs:
        folded = unicodedata.normalize("NFKC", params_text(config.params)).casefold()
        spellings[re.sub(r"\s|\.(?!\d)", "", folded)].append(_name(config))
    for names in (names for names in spellings.values() if len(names) > 1):
        yield f"{listing(names)} differ only in spelling. If they are one config, spell them alike."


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


def _passed_over(configs: list[ConfigResult], sign: int) -> Iterator[str]:
    leader = configs[0]
    if leader.score is None:
        return
    better = [
        f"{_name(config)} with {number(config.score)} over {plural(config.seeds, 'seed')}"
        for config in configs
        if config.score is not None and config.state != "cut" and sign * config.score > sign * leader.score
    ]
    if better:
        yield (
            f"A better mean than the leader's, but on fewer seeds: {listing(better, 3)}. "
            f"Bring {'them' if len(better) > 1 else 'it'} to {leader.seeds} seeds and compare again."
        )
