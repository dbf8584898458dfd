"""`sampler: tpe`: the next config from Optuna, given how the race has gone."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from seedrace.race.standings import finished_seeds
from seedrace.race.state import Config, RaceState
from seedrace.spec.space import Axis

STARTUP = 8
"""Until this many configs have a result, Sobol's draws stand."""


def propose(
    axes: Mapping[str, Axis], race: RaceState, points: Sequence[Mapping[str, Any]], index: int, seed: int
) -> dict[str, Any]:
    """The params of config `index`, which keeps its cell of the grid.

    The study is built afresh from the race, so it needs no state of its own to survive a resume.
    """
    space = {key: _distribution(axis) for key, axis in axes.items()}
    encoded = [{key: _encode(axes[key], point[key]) for key in axes} for point in points]
    trials = [
        observation(race, config, encoded[config.index], space)
        for config in race.configs
        if config.index not in race.unstarted
    ]
    if sum(trial.state.is_finished() for trial in trials) < STARTUP:
        return dict(points[index])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=STARTUP,
        seed=(seed * len(points) + index) % 2**32,
        multivariate=True,
        constant_liar=True,
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(trials)
    study.enqueue_trial({key: encoded[index][key] for key, axis in axes.items() if axis.kind == "grid"})
    asked = study.ask(space).params
    return {key: _decode(axis, asked[key]) for key, axis in axes.items()}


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
    if axis.kind in ("grid", "choice"):  # By position, since an option may be a list or a mapping.
        return CategoricalDistribution(range(len(axis.values)))
    low, high = axis.values
    if axis.kind == "randint":
        return IntDistribution(low, high - 1)
    return FloatDistribution(low, high, log=axis.kind == "loguniform")


def _encode(axis: Axis, value: Any) -> Any:
    return axis.values.index(value) if axis.kind in ("grid", "choice") else value


def _decode(axis: Axis, value: Any) -> Any:
    if axis.kind in ("grid", "choice"):
        return axis.values[value]
    return value if axis.kind == "randint" else axis.tidy(value)
