"""Races recorded curves through the code that steers a live sweep."""

import math
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from seedrace.errors import InputError
from seedrace.race import scheduling
from seedrace.race.rules import Rules, parse_asha, parse_seeds
from seedrace.race.standings import standings
from seedrace.race.state import RaceState, Run, RunState


@dataclass(frozen=True)
class Replay:
    leader: int | None
    """None if every run diverged."""
    verdict: Literal["winner", "undecided"]
    reports: int
    """How many were used."""
    duration: int
    """The wall time, where each report takes one worker one unit."""
    cut: list[int]
    seeds: list[int]
    """How many each config's score took."""


def replay(returns: ArrayLike, workers: int = 8, seeds: Any = None, asha: Any = True) -> Replay:
    """Race `returns[config, seed, report]`, where higher is better and NaN is a diverged run.

    `seeds` and `asha` are written as in a sweep file, and have its defaults.
    """
    table = np.asarray(returns, dtype=float)
    race = RaceState(_rules(table, workers, seeds, asha))
    curves = table.tolist()
    busy: list[Run] = []
    reports = duration = 0
    while not scheduling.is_over(race):
        busy = _assign(race, busy, workers)
        duration += 1
        reports += len(busy)
        for run in busy:
            if run.state == "running":  # A sibling's failure may just have cut it.
                _advance(race, run, curves[run.config][run.seed][run.iteration])

    result = standings(race)
    verdict = result.verdict()
    return Replay(
        leader=result.leader.index if result.leader else None,
        verdict="winner" if verdict and verdict.winner else "undecided",
        reports=reports,
        duration=duration,
        cut=[config.index for config in race.configs if config.cut],
        seeds=[config.seeds for config in race.configs],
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


def _rules(table: np.ndarray, workers: int, seeds: Any, asha: Any) -> Rules:
    if table.ndim != 3 or not table.size:
        raise InputError(f"returns must have the shape [config, seed, report], not {list(table.shape)}.")
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    configs, recorded, reports = table.shape
    try:
        rules = Rules.of(
            configs,
            reports,
            parse_seeds({} if seeds is None else seeds),
            parse_asha({} if asha is None else asha),
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"seeds or asha: {'.'.join(map(str, problem['loc']))} {problem['msg']}") from None
    except ValueError as error:
        raise InputError(f"seeds or asha: {error}") from None
    if max(rules.seeds) >= recorded:
        raise InputError(
            f"The race may need seed {max(rules.seeds)}, but returns has {recorded} seeds. "
            f"Pass seeds={{'max': {recorded}}}."
        )
    return rules
