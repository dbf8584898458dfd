"""`sampler: tpe`: the next config from Optuna, given how the race has gone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from seedrace.config.axis import Axis, expit, identity, logit
from seedrace.config.space import Cell, Point, Space, axes, cells
from seedrace.race.runs import Config
from seedrace.race.standings import finished_seeds
from seedrace.race.state import RaceState

STARTUP = 8
"""Until this many configs have a result, Sobol's draws stand."""
ASKS = 20
"""How often TPE is asked for a config that the sweep does not have yet, before Sobol is."""


def propose(
    space: Space,
    race: RaceState,
    points: Sequence[Mapping[str, Any]],
    index: int,
    seed: int,
    proposed: Collection[int] | None = None,
) -> Point:
    """The params of config `index`, which keeps its cell of the grid and repeats no other config.

    Only the points of the `proposed` configs are final, and so taken; by default all count as such.
    The study is built afresh from the race, so it needs no state of its own to survive a resume.
    """
    final = range(len(points)) if proposed is None else proposed
    taken = {identity(points[other]) for other in final if other != index}
    every_cell, first_draw = cells(space), dict(points[index])
    if (cell := next((each for each in every_cell if each.holds(first_draw)), None)) is None:
        return first_draw
    asked = _ask(cell, race, points, seed=(seed * len(points) + index) % 2**32)
    # Other cells come into it only where cases overlap, and one has taken the other's last point.
    drawn = (each.fixed | point for each in (cell, *every_cell) for point in each.draws("sobol", seed))
    point = next(
        (each for each in chain(asked, [first_draw], drawn) if identity(each) not in taken), first_draw
    )
    return {key: point[key] for key in axes(space) if key in point}


def _ask(cell: Cell, race: RaceState, points: Sequence[Mapping[str, Any]], seed: int) -> Iterator[Point]:
    """Each answer counts as a running trial in the next, which steers TPE away from it."""
    drawn = cell.drawn
    distributions = {key: _distribution(axis) for key, axis in drawn.items()}
    trials = []
    for config in race.configs:
        point = {} if config.index in race.unstarted else points[config.index]
        known = {
            key: _encode(axis, point[key])
            for key, axis in drawn.items()
            if key in point and axis.holds(point[key])
        }
        if known:
            trials.append(observation(race, config, known, {key: distributions[key] for key in known}))
    if sum(trial.state.is_finished() for trial in trials) < STARTUP:
        return

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=STARTUP, seed=seed, multivariate=True, constant_liar=True
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(trials)
    for _ in range(ASKS):
        asked = study.ask(distributions).params
        yield cell.fixed | {key: _decode(axis, asked[key]) for key, axis in drawn.items()}


def observation(
    race: RaceState, config: Config, params: dict[str, Any], space: dict[str, BaseDistribution]
) -> FrozenTrial:
    """One trial for all of a config's seeds.

    A cut config is pruned with its score at the rung, which TPE ranks below every complete trial. One
    that is out is pruned with no score, which TPE ranks last.
    """
    known: dict[str, Any] = {"params": params, "distributions": space}
    if config.out:
        return create_trial(state=TrialState.PRUNED, **known)
    if config.cut:
        scores = {rung: judged.score for rung, judged in config.judged.items() if judged.score is not None}
        return create_trial(state=TrialState.PRUNED, intermediate_values=scores, **known)
    if finished_seeds(config) >= race.rules.start_seeds:
        return create_trial(value=config.score, **known)
    return create_trial(state=TrialState.RUNNING, **known)


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.listed:  # By position, since an option may be a list or a mapping.
        positions = range(len(_options(axis)))
        return IntDistribution(0, positions[-1]) if _is_ordered(axis) else CategoricalDistribution(positions)
    if axis.stepped:
        return IntDistribution(axis.multiples[0], axis.multiples[-1], log=axis.log)
    low, high = (_encode(axis, end) for end in axis.values)
    return FloatDistribution(low, high, log=axis.log)


def _is_ordered(axis: Axis) -> bool:
    """In a choice of numbers, a good value speaks for its neighbours."""
    return all(type(value) in (int, float) for value in axis.values)


def _options(axis: Axis) -> list[Any]:
    return sorted(axis.options()) if _is_ordered(axis) else list(axis.options())


def _encode(axis: Axis, value: Any) -> Any:
    if axis.listed:
        return [*map(identity, _options(axis))].index(identity(value))
    if axis.stepped:
        return round(value / axis.step)
    return logit(value) if axis.kind == "logit" else value


def _decode(axis: Axis, value: Any) -> Any:
    if axis.listed:
        return _options(axis)[value]
    if axis.stepped:
        return axis.multiple(value)
    return axis.rounded(expit(value) if axis.kind == "logit" else value)
