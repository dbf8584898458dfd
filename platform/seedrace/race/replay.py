"""Races recorded curves through the code that steers a live sweep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from seedrace.errors import InputError
from seedrace.race import scheduling
from seedrace.race.effects import Effect, race_effects
from seedrace.race.limits import conflict
from seedrace.race.rules import Budget, Rules, Tolerance, default_seeds, parse_asha, parse_seeds
from seedrace.race.runs import Run, RunState
from seedrace.race.standings import standings
from seedrace.race.state import RaceState
from seedrace.race.verdict import Outcome


@dataclass(frozen=True)
class Replay:
    leader: int | None
    """None if every run diverged."""
    verdict: Outcome
    reports: int
    """How many were used."""
    duration: int
    """The wall time, where each report takes one worker one unit."""
    cut: list[int]
    seeds: list[int]
    """How many each config was given: 0 for one that a budget did not try."""
    finalists: list[int] = field(default_factory=list)
    """Best first."""
    effects: list[Effect] = field(default_factory=list)


def replay(
    returns: ArrayLike,
    workers: int = 8,
    seeds: Any = None,
    asha: Any = True,
    *,
    params: Sequence[Mapping[str, Any]] | None = None,
    budget: float | None = None,
    tolerance: float | str | None = None,
) -> Replay:
    """Race `returns[config, seed, report]`, where higher is better and NaN is a diverged run.

    `returns[config, task, seed, report]` races across tasks. `params` has a mapping for each config.
    `seeds`, `asha`, `budget` (in runs) and `tolerance` are as in a sweep file, and have its defaults.
    """
    table = _table(returns, params)
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    race = RaceState(_rules(table, {} if seeds is None else seeds, asha, budget, tolerance), params or ())
    busy: list[Run] = []
    reports = duration = 0
    while not scheduling.is_over(race):
        busy = _assign(race, busy, workers)
        duration += 1
        reports += len(busy)
        for run in busy:
            if run.state == "running":  # A sibling's failure may just have cut it.
                _advance(race, run, table.item(run.config, run.task, run.seed, run.iteration))

    result = standings(race)
    verdict = result.verdict()
    return Replay(
        leader=result.leader.index if result.leader else None,
        verdict=verdict.outcome if verdict else "undecided",
        reports=reports,
        duration=duration,
        cut=[config.index for config in race.configs if config.cut],
        seeds=[0 if config.index in race.untried else config.seeds for config in race.configs],
        finalists=[config.index for config in result.finalists],
        effects=race_effects(race, params) if params else [],
    )


def _assign(race: RaceState, busy: list[Run], workers: int) -> list[Run]:
    """Fill the workers. Speculative runs keep theirs only while no other run needs it."""
    for run in busy:
        if race.is_speculative(run):
            race.release(run, "pending")
    busy = [run for run in busy if run.state == "running"]
    speculative = (race.run(*key) for key in scheduling.speculative(race))
    for run in list(islice(chain(scheduling.wanted(race), speculative), workers - len(busy))):
        race.start(run, run.iteration)
        busy.append(run)
    return busy


def _advance(race: RaceState, run: Run, value: float) -> None:
    finite = math.isfinite(value)
    race.report(run, run.iteration + 1, value if finite else None)
    if finite and run.iteration < scheduling.target(race, run):
        return
    state: RunState = "finished" if run.iteration == race.rules.iterations else "pending"
    race.release(run, state if finite else "diverged")
    for decision in scheduling.decisions(race, race.configs[run.config]):
        race.apply(decision)


def _table(returns: ArrayLike, params: Sequence[Mapping[str, Any]] | None) -> np.ndarray:
    """[config, task, seed, report]."""
    table = np.asarray(returns, dtype=float)
    if table.ndim not in (3, 4) or not table.size:
        raise InputError(f"returns must have the shape [config, seed, report], not {list(table.shape)}.")
    if params is not None and (len(params) != len(table) or not all(isinstance(p, Mapping) for p in params)):
        raise InputError(
            f"params needs one mapping, such as {{'lr': 3e-4}}, for each of {len(table)} configs."
        )
    return table if table.ndim == 4 else table[:, None]


def _rules(table: np.ndarray, seeds: Any, asha: Any, budget: Any, tolerance: Any) -> Rules:
    configs, tasks, recorded, reports = table.shape
    if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < math.inf):
        raise InputError(f"budget is a number of full runs, such as 40, not {budget!r}.")
    try:
        allowed = None if tolerance is None else Tolerance.parse(tolerance)
    except ValueError as error:
        raise InputError(str(error)) from None
    try:
        rules = Rules.of(
            configs,
            reports,
            parse_seeds(default_seeds(seeds, budget=bool(budget), tolerance=bool(allowed))),
            parse_asha({} if asha is None else asha),
            tasks=tasks,
            budget=Budget(runs=float(budget)) if budget else None,
            tolerance=allowed,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"seeds or asha: {'.'.join(map(str, problem['loc']))} {problem['msg']}") from None
    except ValueError as error:
        raise InputError(f"seeds or asha: {error}") from None
    if allowed and not (isinstance(seeds, dict) and "max" in seeds):
        unused = recorded - 1 - max(rules.seeds)
        rules = replace(rules, seed_limit=min(rules.seed_limit, len(rules.seeds) + unused))
    if problem_with := conflict(rules):
        raise InputError(": ".join(problem_with))
    last = max(*rules.seeds, rules.seed(rules.seed_limit - 1) if allowed else 0)
    if last >= recorded:
        raise InputError(
            f"The race may need seed {last}, but returns has {recorded} seeds. "
            f"Pass seeds={{'max': {recorded}}}."
        )
    return rules
