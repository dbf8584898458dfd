"""`sampler: tpe`: the next config from Optuna, given how the race has gone."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from seedrace.config.axis import Axis, expit, identity, logit
from seedrace.config.space import Cell, Point, axes, cells
from seedrace.race.events import Chosen, Decision, Proposed
from seedrace.race.runs import Config
from seedrace.race.state import SweepState

STARTUP = 8
"""Until this many configs have a result, Sobol's draws stand."""
ASKS = 20
"""How often TPE is asked for a config that the sweep does not have yet, before Sobol is."""


class Tpe:
    """The study is built afresh from the sweep's state each time, so a resume needs nothing else."""

    def __init__(self, state: SweepState) -> None:
        self._space, self._seed = state.sweep.space, state.sweep.sampler_seed
        self._cells = cells(self._space)

    def propose(self, state: SweepState) -> list[Decision]:
        config = next(iter(state.candidates.values()))
        if not config.is_placeholder:
            return [Chosen(config.index)]
        return [Proposed(config.index, self._params(state, config)), Chosen(config.index)]

    def _params(self, state: SweepState, config: Config) -> Point:
        """They keep the config's cell of the grid, and repeat no other config."""
        first_draw = config.params
        cell = next((each for each in self._cells if each.holds(first_draw)), None)
        if cell is None:
            return first_draw
        taken = {identity(other.params) for other in state.configs if not other.is_placeholder}
        asked = _ask(cell, state, seed=(self._seed * len(state.configs) + config.index) % 2**32)
        # Other cells come into it only where cases overlap, and one has taken the other's last point.
        drawn = (
            each.fixed | point for each in (cell, *self._cells) for point in each.draws("sobol", self._seed)
        )
        untaken = (each for each in chain(asked, [first_draw], drawn) if identity(each) not in taken)
        point = next(untaken, first_draw)
        return {key: point[key] for key in axes(self._space) if key in point}


def _ask(cell: Cell, state: SweepState, seed: int) -> Iterator[Point]:
    """Each answer counts as a running trial in the next, which steers TPE away from it."""
    drawn = cell.drawn
    distributions = {key: _distribution(axis) for key, axis in drawn.items()}
    trials = []
    for config in state.configs:
        point = {} if config.index in state.candidates else config.params
        known = {
            key: _encode(axis, point[key])
            for key, axis in drawn.items()
            if key in point and axis.holds(point[key])
        }
        if known:
            trials.append(observation(state, config, known, {key: distributions[key] for key in known}))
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
    state: SweepState, config: Config, params: dict[str, Any], space: dict[str, BaseDistribution]
) -> FrozenTrial:
    """One trial for all of a config's seeds.

    A cut config is pruned with its score at the rung, which TPE ranks below every complete trial. One
    that is out is pruned with no score, which TPE ranks last. Under a budget most configs wait at the
    rung until the search is over, so they count with their score there.
    """
    known: dict[str, Any] = {"params": params, "distributions": space}
    if config.out:
        return create_trial(state=TrialState.PRUNED, **known)
    if config.cut:
        scores = {rung: judged.score for rung, judged in config.judged.items() if judged.score is not None}
        return create_trial(state=TrialState.PRUNED, intermediate_values=scores, **known)
    if config.finished_seeds >= state.rules.start_seeds:
        return create_trial(value=config.score, **known)
    rung = state.rules.first_stop
    if state.rules.budget and (score := config.score_at(rung)) is not None:
        return create_trial(state=TrialState.PRUNED, intermediate_values={rung: score}, **known)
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
