"""Checks a config that a person adds, as `check` would if the sweep file held it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from seedrace.config.axis import identity
from seedrace.config.loading import load_sweep
from seedrace.config.secrets import SECTIONS, is_variable, lift, stand_ins
from seedrace.config.space import Point
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.race.runs import Config
from seedrace.race.state import SweepState
from seedrace.sweeps.planning import plan_sweep
from seedrace.trainers.registry import trainer_of, typed_params


def refuse_secrets(point: Point, sweep: Sweep) -> None:
    """A request is a file, so it may hold no secret. Workers have only the variables that they began with."""
    known = stand_ins(sweep.model_dump(include=set(SECTIONS)))
    for key, value in lift({"params": point})[0]["params"].items():
        for stand_in in stand_ins(value):
            if not is_variable(stand_in):
                raise InputError(
                    f"{key}: this holds a password or token, and an added config is stored. "
                    "Put it under 'params' in the sweep file, as {env:NAME}."
                )
            if stand_in not in known:
                raise InputError(f"{key}: the sweep does not read {stand_in}. Write its value instead.")


def check_with_trainer(point: Point, sweep: Sweep, base: Path) -> None:
    """Plans a sweep of this one config. Raises InputError if the trainer or the command cannot take it."""
    alone = {
        "search": {key: {"grid": [value]} for key, value in point.items()},
        "params": {key: value for key, value in sweep.params.items() if key not in point},
        "baseline": None,
    }
    try:
        file = load_sweep(sweep.model_dump() | alone)
        plan_sweep(replace(file, sweep=sweep.model_copy(update=alone), base=base), starting=True)
    except InputError as error:
        raise InputError(str(error).removeprefix("sweep: ").removeprefix("search.")) from None
    except Exception as error:  # Whatever the trainer's own code raises must not end a live driver.
        raise InputError(f"The trainer cannot take this config: {type(error).__name__}: {error}") from None


def can_check_here(state: SweepState) -> bool:
    """False on a machine that lacks the sweep's code, inputs or secrets. Only a driver can check then."""
    try:
        check_with_trainer(state.configs[0].params, state.sweep, Path(state.header.base))
    except InputError:
        return False
    return True


def twin_of(point: Point, state: SweepState, sweep: Sweep) -> Config | None:
    """The config that gives the trainer the same params, once it has converted them and added defaults."""
    sweep = sweep.with_variables(os.environ)
    trainer, secrets = trainer_of(sweep, Path(state.header.base)), sweep.secrets

    def meaning(searched: Point) -> str:
        typed: Any = typed_params(trainer, secrets.fill(sweep.params_at(searched | sweep.tasks[0])))
        return identity(typed.model_dump(warnings=False) if isinstance(typed, BaseModel) else typed)

    wanted = meaning(point)
    known = (config for config in state.configs if not config.is_placeholder)
    return next((config for config in known if meaning(config.params) == wanted), None)
