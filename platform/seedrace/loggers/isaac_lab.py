"""Isaac Lab's rsl_rl runs, which count iterations, and go on in a new folder when they are resumed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from seedrace.loggers.log import Log

_OF_ONE_START = ("resume", "load_run", "load_checkpoint")
"""These say where a start began, and are no params of the run."""
_MAY_CHANGE = ("max_iterations", "seed", "run_name", "device", "logger")
"""A resumed run that differs from its parent only in these, and in its folders, is still the same run."""


def is_run(log: Log) -> bool:
    return not log.params.keys().isdisjoint(_OF_ONE_START) and (log.path / "params/agent.yaml").is_file()


def joined(logs: Sequence[Log], warnings: list[str]) -> list[Log]:
    """A resumed run gets the curve before its checkpoint, and replaces its parent if it has its settings."""
    logs = sorted(logs, key=lambda log: log.path)  # A folder's name begins with its date.
    replaced: set[int] = set()
    for index, log in enumerate(logs):
        if not _is_resumed(log.params):
            continue
        parent = _parent(log, logs[:index])
        if parent is None:
            if log.curves:
                warnings.append(f"{log.path} goes on from a run that is not here, so its start is missing.")
            continue
        changes = _settings(log.params) != _settings(parent.params)
        for name, earlier in parent.curves.items():
            if name in log.curves:
                log.curves[name] = earlier.continued_by(log.curves[name])
            elif not changes:  # It died before it logged, and the run is as far as its parent got.
                log.curves[name] = earlier
        if not changes:
            log.params = dict(parent.params)
            replaced.add(id(parent))
    return [_over_env_steps(log) for log in logs if id(log) not in replaced]


def _is_resumed(params: dict[str, Any]) -> bool:
    """Isaac Lab 2 sets `resume`. Isaac Lab 3 puts its `--checkpoint` in place of a pattern."""
    if "resume" in params and params["resume"] in (True, "true"):
        return True
    checkpoint = str(params.get("load_checkpoint") or "")
    return checkpoint in ("latest", "best") or "/" in checkpoint.replace("\\", "/")


def _parent(log: Log, earlier: Sequence[Log]) -> Log | None:
    """Isaac Lab takes the last folder of the experiment that matches the regular expression `load_run`."""
    checkpoint = PurePath(str(log.params.get("load_checkpoint") or "").replace("\\", "/"))
    if checkpoint.parent.name:
        return next((each for each in earlier if each.path.name in checkpoint.parts[-2:]), None)
    pattern = str(log.params.get("load_run") or ".*")
    siblings = [each for each in earlier if each.path.parent == log.path.parent]
    matching = [each for each in siblings if each.path.name == pattern]
    with suppress(re.error):
        matching = matching or [each for each in siblings if re.match(pattern, each.path.name)]
    return matching[-1] if matching else None


def _settings(params: dict[str, Any]) -> dict[str, Any]:
    ignored = (*_OF_ONE_START, *_MAY_CHANGE)
    keys = [key for key in params if key.rpartition(".")[2] not in ignored and not key.endswith("_dir")]
    return {key: params[key] for key in keys}


def _over_env_steps(log: Log) -> Log:
    """rsl_rl counts iterations from 0. Its tags that end in `/time` count seconds."""
    params = {key: value for key, value in log.params.items() if key not in _OF_ONE_START}
    steps, envs = params.get("num_steps_per_env"), params.get("env.scene.num_envs")
    curves = dict(log.curves)
    for name, curve in log.curves.items():
        if name.endswith("/time"):
            curves[name] = replace(curve, axis="seconds")
        elif isinstance(steps, int) and isinstance(envs, int):
            curves[name] = replace(curve, steps=(curve.steps + 1) * steps * envs, env_steps=True)
        else:
            curves[name] = replace(curve, axis="iteration")
    return replace(log, curves=curves, params=params)
