"""From params to a task's two configs. `import_isaac_lab` comes first."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.isaaclab_ppo import overrides
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.registry import import_object

_SHORTHANDS = {"num_envs": "env.scene.num_envs", "learning_rate": "agent.algorithm.learning_rate"}


@dataclass
class Task:
    id: str
    env: Any
    """Isaac Lab's environment config."""
    agent: Any
    """Its config of rsl_rl's runner."""

    @classmethod
    def load(cls, params: IsaacLabPpoParams, base: Path) -> Self:
        from isaaclab_rl.rsl_rl import check_rsl_rl_version, handle_deprecated_rsl_rl_cfg
        from isaaclab_tasks.utils import resolve_task_config

        for module in params.imports:
            try:
                import_object(f"{module}:__name__", base)
            except InputError as error:
                raise ParamError("imports", str(error)) from error
        task_id = _find(params.task, params.agent_config)
        selectors = _selectors(task_id, params)
        try:
            env, agent = resolve_task_config(task_id, params.agent_config, overrides=selectors)
        except ValueError as error:
            raise ParamError("presets" if params.presets else "task", str(error)) from error
        if getattr(agent, "class_name", None) != "OnPolicyRunner":
            raise ParamError(
                "agent_config", f"{params.agent_config} of {task_id} is not a PPO config of rsl_rl."
            )
        task = cls(task_id, env, handle_deprecated_rsl_rl_cfg(agent, check_rsl_rl_version()))
        task.override(params)
        return task

    def override(self, params: IsaacLabPpoParams) -> None:
        """Apply every setting that does not select a preset."""
        presets = _presets(self.id, params.agent_config)
        for key, value in settings(params).items():
            if not _selects_preset(key, value, presets):
                overrides.apply(self.env if key.startswith("env.") else self.agent, key, value)

    def validate(self) -> None:
        """Run the task's own checks of its config."""
        from isaaclab.utils import validate

        try:
            validate(self.env)
        except (TypeError, ValueError) as error:
            raise ParamError("task", f"{self.id} refuses these settings: {error}") from error

    def back_end_packages(self) -> list[str]:
        """What the physics and renderer need besides Isaac Lab. Each can start only once in a process."""
        from isaaclab.app import validate_launch

        try:
            scan, needs_kit = validate_launch(self.env)
        except ValueError as error:
            raise ParamError("physics", str(error)) from error
        needs = {"isaacsim": needs_kit, "ovphysx": scan.has_ovphysx_physics, "ovrtx": scan.has_ovrtx}
        return [package for package, needed in needs.items() if needed]


def settings(params: IsaacLabPpoParams) -> dict[str, Any]:
    """Every override, by its dotted key."""
    found = dict([*overrides.leaves(params.env, "env"), *overrides.leaves(params.agent, "agent")])
    for short, key in _SHORTHANDS.items():
        if (value := getattr(params, short)) is not None:
            if key in found:
                raise ParamError(key, f"This is the same setting as `{short}`. Keep one of the two.")
            found[key] = value
    return found


def _find(name: str, agent_config: str) -> str:
    from gymnasium import registry

    tasks = {key: spec.kwargs for key, spec in registry.items() if "env_cfg_entry_point" in spec.kwargs}
    # Isaac Lab 3.0 dropped the -v0 of most ids, and moved some tasks to IsaacContrib-.
    bare = name.removesuffix("-v0")
    spellings = [name, bare, re.sub("^Isaac-", "IsaacContrib-", bare)] if bare != name else [name]
    task_id = next((spelling for spelling in spellings if spelling in tasks), None)
    if task_id is None:
        trainable = [key for key, entries in tasks.items() if any("rsl_rl" in entry for entry in entries)]
        advice = f"{suggest(bare, trainable)} A task of your own needs its package under `imports`."
        raise ParamError("task", f"There is no task '{name}'. {advice}")
    agents = [entry for entry in tasks[task_id] if "rsl_rl" in entry]
    if not agents:
        raise ParamError(
            "task", f"{task_id} has no rsl_rl agent config. Register one as rsl_rl_cfg_entry_point."
        )
    if agent_config not in agents:
        raise ParamError(
            "agent_config", f"{task_id} has no '{agent_config}'. {suggest(agent_config, agents)}"
        )
    return task_id


@cache
def _presets(task_id: str, agent_config: str) -> dict[str, dict[str, Any]]:
    """The task's alternatives by name, at each dotted key that has some."""
    from isaaclab_tasks.utils import load_cfg_from_registry
    from isaaclab_tasks.utils.hydra import collect_presets

    env = collect_presets(load_cfg_from_registry(task_id, "env_cfg_entry_point"), "env")
    return env | collect_presets(load_cfg_from_registry(task_id, agent_config), "agent")


def _selects_preset(key: str, value: Any, presets: dict[str, dict[str, Any]]) -> bool:
    if key not in presets or not isinstance(value, str):
        return False
    return value in presets[key] or not any(isinstance(option, str) for option in presets[key].values())


def _selectors(task_id: str, params: IsaacLabPpoParams) -> list[str]:
    """The choices of presets, checked and in Isaac Lab's command-line form."""
    from isaaclab_tasks.utils.preset_target import PresetTarget

    def selector(key: str, name: str, names: set[str]) -> str:
        if name not in names:
            raise ParamError(
                key, f"{task_id} has no such preset as '{name}'. {suggest(name, names - {'default'})}"
            )
        return f"{key}={name}"

    presets = _presets(task_id, params.agent_config)
    options = [option for alternatives in presets.values() for option in alternatives.items()]
    chosen = [selector("presets", name, {name for name, _ in options}) for name in params.presets]
    if params.physics is not None:
        back_ends = {name for name, option in options if PresetTarget.PHYSICS.matches(option)}
        chosen.append(selector("physics", params.physics, back_ends))
    for key, value in settings(params).items():
        if _selects_preset(key, value, presets):
            chosen.append(selector(key, value, set(presets[key])))
    return chosen
