"""Races recorded curves through the code that steers a live sweep."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from seedrace.config.header import Header
from seedrace.config.learning import EarlierRuns, Prior
from seedrace.config.limits import conflict
from seedrace.config.rules import MIN_SEEDS, Budget, Rules, Tolerance, default_seeds, parse_asha, parse_seeds
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.execution.simulation import Simulation
from seedrace.race.effects import Effect, race_effects
from seedrace.race.gain import Gain, gain_over_baseline
from seedrace.race.rank import standings
from seedrace.race.samplers.priors import Earlier, earlier_sweep, prior_from
from seedrace.race.state import SweepState
from seedrace.race.verdict import Outcome
from seedrace.results.learning import source_results
from seedrace.results.model import Ranking, SourceResult


@dataclass(frozen=True)
class BaselineGain(Gain):
    id: int
    """The baseline's index."""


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
    """The indices of the configs that were dropped."""
    seeds: list[int]
    """How many each config was given: 0 for one that a budget did not try."""
    finalists: list[int] = field(default_factory=list)
    """Best first."""
    effects: list[Effect] = field(default_factory=list)
    """One for each key of `params`."""
    baseline: BaselineGain | None = None
    """With a `baseline`: its `gain`, `interval` and `verdict`."""
    learnt_from: list[SourceResult] = field(default_factory=list)
    """How far each source of `learn_from` was believed."""
    tried: Earlier = field(default=Earlier("", []), repr=False, compare=False)
    """What a later replay learns from."""


Source = Replay | Ranking | str | os.PathLike[str]


def replay(
    returns: ArrayLike,
    workers: int = 8,
    seeds: Any = None,
    asha: Any = True,
    *,
    params: Sequence[Mapping[str, Any]] | None = None,
    budget: float | None = None,
    tolerance: float | str | None = None,
    baseline: int | None = None,
    learn_from: Source | Sequence[Source] | None = None,
    pace: Callable[[], bool] | None = None,
) -> Replay:
    """Race `returns[config, seed, report]`, where higher is better and NaN is a diverged run.

    `returns[config, task, seed, report]` races across tasks. `params` has a mapping for each config.
    `seeds`, `asha`, `budget` (in runs) and `tolerance` are as in a sweep file, and have its defaults.
    `baseline` is a config's index. `pace` is asked before each report, and False makes it a unit late.
    `learn_from` takes earlier replays, results of `run` or `compare`, and paths that `compare` reads.
    """
    table = _table(returns, params)
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    rules = _rules(table, {} if seeds is None else seeds, asha, budget, tolerance, baseline)
    sweep = Sweep(name="replay", trainer="replay", iterations=rules.iterations, metric="return", mode="max")
    # The tasks need only be told apart, and the configs' params may be any objects.
    sweep = sweep.model_copy(update={"across": {"task": list(range(rules.tasks))} if rules.tasks > 1 else {}})
    configs = [dict(each) for each in params] if params else [{}] * len(table)
    if learn_from and not (params and budget):
        raise InputError("learn_from steers a budget by the configs' params. Pass both params and budget.")
    priors = _priors(learn_from or [], sweep, configs)
    header = Header.model_construct(
        id="", created=0, base="", sweep=sweep, configs=configs, order=list(rules.order), priors=priors
    )
    state = SweepState(header, rules=rules)
    simulation = Simulation(
        state,
        lambda run, iteration: table.item(run.config, run.task, run.seed, iteration - 1),
        workers,
        pace=pace,
    )
    simulation.run()

    ranked = standings(state)
    verdict, gain = ranked.verdict(), gain_over_baseline(state, ranked)
    return Replay(
        leader=ranked.leader.index if ranked.leader else None,
        verdict=verdict.outcome if verdict else "undecided",
        reports=simulation.launcher.steps,
        duration=simulation.launcher.rounds,
        cut=[config.index for config in state.configs if config.cut],
        seeds=[0 if config.index in state.candidates else config.seeds for config in state.configs],
        finalists=[config.index for config in ranked.finalists],
        effects=race_effects(state) if params else [],
        baseline=BaselineGain(**vars(gain), id=rules.baseline)
        if gain and rules.baseline is not None
        else None,
        learnt_from=source_results(state),
        tried=earlier_sweep(state, ""),
    )


def _priors(given: Source | Sequence[Source], sweep: Sweep, configs: list[dict[str, Any]]) -> list[Prior]:
    sources = given if isinstance(given, list | tuple) else [given]
    return [prior_from(_earlier(source, place, sweep), configs) for place, source in enumerate(sources)]


def _earlier(source: Any, place: int, sweep: Sweep) -> Earlier:
    if isinstance(source, Replay):
        return replace(source.tried, name=f"replay {place}")
    from seedrace.comparison.earlier import earlier_of, read_earlier  # Its readers are slow to import.

    if isinstance(source, Ranking):
        return earlier_of(source, source.name)
    if isinstance(source, str | os.PathLike) and os.fspath(source):
        return read_earlier(EarlierRuns(path=os.fspath(source)), sweep, Path.cwd())
    raise InputError(
        "learn_from takes results of replay, run or compare, and paths of sweeps or tables. "
        f"Item {place} is {type(source).__name__}."
    )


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


def _rules(table: np.ndarray, seeds: Any, asha: Any, budget: Any, tolerance: Any, baseline: Any) -> Rules:
    configs, tasks, recorded, reports = table.shape
    if baseline is not None and not (isinstance(baseline, Integral) and 0 <= int(baseline) < configs):
        raise InputError(f"baseline is a config's index, from 0 to {configs - 1}, not {baseline!r}.")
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
            baseline=None if baseline is None else int(baseline),
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"seeds or asha: {'.'.join(map(str, problem['loc']))} {problem['msg']}") from None
    except ValueError as error:
        raise InputError(f"seeds or asha: {error}") from None
    rules = _fitted(rules, recorded, seeds)
    if problem_with := conflict(rules):
        raise InputError(": ".join(problem_with))
    most = rules.seed_limit if allowed else len(rules.seeds)
    last = max(*rules.seeds, rules.seed(most - 1 + (0 if baseline is None else rules.held_out)))
    if last >= recorded:
        fewer = recorded - (0 if baseline is None else rules.held_out)
        raise InputError(
            f"The race may need seed {last}, but returns has {recorded} seeds. Pass seeds={{'max': {fewer}}}."
        )
    return rules


def _fitted(rules: Rules, recorded: int, seeds: Any) -> Rules:
    """Default numbers of fresh and held-out seeds shrink to fit the seeds that were recorded."""
    has_own_max = isinstance(seeds, dict) and "max" in seeds
    unused, held_out = recorded - 1 - max(rules.seeds), 0
    if rules.baseline is not None:
        if isinstance(seeds, dict) and not has_own_max and not rules.tolerance:
            kept = max(rules.start_seeds, MIN_SEEDS, recorded - rules.held_out, recorded // 2)
            rules = replace(rules, seeds=rules.seeds[:kept])
            unused = recorded - len(rules.seeds)
        fresh = (rules.seed_limit - len(rules.seeds) if has_own_max else MIN_SEEDS) if rules.tolerance else 0
        held_out = min(rules.held_out, max(1, unused - fresh))
        rules = replace(rules, held_out=held_out)
    if rules.tolerance and not has_own_max:
        rules = replace(rules, seed_limit=min(rules.seed_limit, len(rules.seeds) + unused - held_out))
    return rules
