"""From params to a task's two configs. `import_isaac_lab` comes first."""

import copy
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.isaaclab_ppo import overrides
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.registry import import_object

PPO = "rsl_rl_cfg_entry_point"
DISTILLATION = "rsl_rl_distillation_cfg_entry_point"
_SHORTHANDS = {"num_envs": "env.scene.num_envs", "learning_rate": "agent.algorithm.learning_rate"}


@dataclass
class Task:
    id: str
    entry_point: str
    """The registered agent config that `agent` comes from."""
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
        task_id, entry_point = _find(params.task, params.agent_config)
        selectors = _selectors(task_id, entry_point, params)
        try:
            env, agent = resolve_task_config(task_id, entry_point, overrides=selectors)
        except ValueError as error:
            raise ParamError("presets" if params.presets else "task", str(error)) from error
        if getattr(agent, "class_name", None) not in ("OnPolicyRunner", "DistillationRunner"):
            problem = f"{entry_point} of {task_id} is not a PPO or distillation config of rsl_rl."
            raise ParamError("agent_config", problem)
        agent = handle_deprecated_rsl_rl_cfg(agent, check_rsl_rl_version())
        if entry_point != params.agent_config:
            agent = _distillation_config(agent)
        if hasattr(agent, "student") and params.checkpoint is None:
            raise ParamError("agent_config", "Distillation needs a teacher. Set `checkpoint` to its policy.")
        task = cls(task_id, entry_point, env, agent)
        task.override(params)
        return task

    def terms(self, manager: str) -> dict[str, Any]:
        """The configs of a manager's active terms. A direct task has none."""
        group = getattr(self.env, manager, None) or {}
        return {
            name: term for name, term in (group if isinstance(group, dict) else vars(group)).items() if term
        }

    def override(self, params: IsaacLabPpoParams) -> None:
        """Apply every setting that does not select a preset."""
        presets = _presets(self.id, self.entry_point)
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

    def validate_agent(self) -> None:
        algorithm = self.agent.algorithm
        steps = algorithm.num_learning_epochs * self.agent.num_steps_per_env
        if getattr(algorithm, "gradient_length", 1) > steps:
            raise ParamError(
                "agent.algorithm.gradient_length",
                f"An update has only {steps} steps, so the student would never learn. Set it to a divisor.",
            )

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


def _distillation_config(ppo: Any) -> Any:
    """For a task that registers none: the teacher and the student are both shaped like PPO's actor."""
    from isaaclab_rl.rsl_rl import RslRlDistillationAlgorithmCfg, RslRlDistillationRunnerCfg

    student = copy.deepcopy(ppo.actor)
    student.distribution_cfg.init_std = 0.1
    groups = ppo.obs_groups if isinstance(ppo.obs_groups, dict) else {}
    seen = groups.get("actor") or groups.get("policy") or ["policy"]
    # A recurrent student learns through time. Any other takes a gradient step for each environment step.
    gradient_length = ppo.num_steps_per_env if hasattr(student, "rnn_type") else 1
    return RslRlDistillationRunnerCfg(
        num_steps_per_env=ppo.num_steps_per_env,
        init_at_random_ep_len=ppo.init_at_random_ep_len,
        clip_actions=ppo.clip_actions,
        obs_groups={"student": list(seen), "teacher": list(seen)},
        student=student,
        teacher=ppo.actor,
        algorithm=RslRlDistillationAlgorithmCfg(
            num_learning_epochs=2, learning_rate=1e-3, gradient_length=gradient_length
        ),
    )


def _find(name: str, agent_config: str) -> tuple[str, str]:
    """The task's id, and the entry point of the agent config to load."""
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
    if agent_config == DISTILLATION and DISTILLATION not in agents and PPO in agents:
        return task_id, PPO
    if agent_config not in agents:
        raise ParamError(
            "agent_config",
            f"{task_id} has no '{agent_config}'. {suggest(agent_config, [*agents, DISTILLATION])}",
        )
    return task_id, agent_config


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


def _selectors(task_id: str, entry_point: str, params: IsaacLabPpoParams) -> list[str]:
    """The choices of presets, checked and in Isaac Lab's command-line form."""
    from isaaclab_tasks.utils.preset_target import PresetTarget

    def selector(key: str, name: str, names: set[str]) -> str:
        if name not in names:
            raise ParamError(
                key, f"{task_id} has no such preset as '{name}'. {suggest(name, names - {'default'})}"
            )
        return f"{key}={name}"

    presets = _presets(task_id, entry_point)
    options = [option for alternatives in presets.values() for option in alternatives.items()]
    chosen = [selector("presets", name, {name for name, _ in options}) for name in params.presets]
    if params.physics is not None:
        back_ends = {name for name, option in options if PresetTarget.PHYSICS.matches(option)}
        chosen.append(selector("physics", params.physics, back_ends))
    for key, value in settings(params).items():
        if _selects_preset(key, value, presets):
            chosen.append(selector(key, value, set(presets[key])))
    return chosen
