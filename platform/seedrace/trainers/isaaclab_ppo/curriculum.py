"""What a task changes about itself as training goes on: keeping it, and marking changes of the reward."""

import re
from typing import Any, TypedDict
from unittest.mock import patch

import torch

from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.simulation import Simulation

# A direct task has no reward terms. By convention it names its weights like rew_scale_alive or fall_penalty.
_DIRECT_WEIGHT = re.compile(r"(^|_)(rew|reward|penalty|bonus)(_|$)")


class Progress(TypedDict):
    """Plain data, as a checkpoint holds it."""

    steps: int
    reward_weights: dict[str, float]
    earned: dict[str, dict[str, Any]]
    """What depends on how well the policy did: terrain levels, and the attributes of curriculum terms."""


def is_reward_setting(key: str) -> bool:
    """Whether a dotted `env.` key changes what the reward means."""
    _, section, *below = key.split(".")
    return section == "rewards" or (not below and bool(_DIRECT_WEIGHT.search(section)))


def reward_weights(core: Any) -> dict[str, float]:
    if manager := getattr(core, "reward_manager", None):
        return {name: float(manager.get_term_cfg(name).weight) for name in manager.active_terms}
    numbers = {name: value for name, value in vars(core.cfg).items() if isinstance(value, int | float)}
    return {name: float(value) for name, value in numbers.items() if _DIRECT_WEIGHT.search(name)}


def capture(core: Any) -> Progress:
    earned = {
        name: {key: _plain(value) for key, value in vars(holder).items() if _is_state(name, key, value)}
        for name, holder in _holders(core).items()
    }
    return {"steps": core.common_step_counter, "reward_weights": reward_weights(core), "earned": earned}


def changes(progress: Progress, configured: Progress) -> Progress:
    """Without the numbers that are still as `configured`, which are for the params to decide on a resume."""

    def changed(now: dict[str, Any], start: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in now.items() if torch.is_tensor(value) or value != start.get(key)}

    earned = configured["earned"]
    return {
        "steps": progress["steps"],
        "reward_weights": changed(progress["reward_weights"], configured["reward_weights"]),
        "earned": {name: changed(state, earned.get(name, {})) for name, state in progress["earned"].items()},
    }


def with_changes(configured: Progress, saved: Progress) -> Progress:
    return {
        "steps": saved["steps"],
        "reward_weights": configured["reward_weights"] | saved["reward_weights"],
        "earned": {
            name: state | saved["earned"].get(name, {}) for name, state in configured["earned"].items()
        },
    }


@torch.inference_mode()
def resume(simulation: Simulation, progress: Progress) -> None:
    """Start new episodes at the stage of the curriculum that `progress` had reached."""
    core = simulation.core
    _restore(core, progress)
    if (manager := getattr(core, "curriculum_manager", None)) is None:
        simulation.reset()
        return
    # Computing the terms applies the stage to the environment. It also promotes and demotes robots for
    # episodes that never took place, so that part is undone, and the reset is kept from repeating it.
    manager.compute()
    _restore(core, progress)
    with patch.object(manager, "compute"):
        simulation.reset()


def _restore(core: Any, progress: Progress) -> None:
    core.common_step_counter = progress["steps"]
    current = reward_weights(core)
    for name, weight in progress["reward_weights"].items():
        if current.get(name, weight) == weight:
            continue
        if manager := getattr(core, "reward_manager", None):
            term = manager.get_term_cfg(name)
            term.weight = weight
            manager.set_term_cfg(name, term)
        else:
            setattr(core.cfg, name, weight)
    for name, holder in _holders(core).items():
        for key, value in progress["earned"].get(name, {}).items():
            held = getattr(holder, key, None)
            if not isinstance(value, torch.Tensor):
                setattr(holder, key, value)
            elif isinstance(held, torch.Tensor) and held.shape == value.shape:
                held.copy_(value)


def _holders(core: Any) -> dict[str, Any]:
    from isaaclab.managers import ManagerTermBase

    holders = {}
    if manager := getattr(core, "curriculum_manager", None):
        for name in manager.active_terms:
            term = manager.cfg[name] if isinstance(manager.cfg, dict) else getattr(manager.cfg, name)
            if isinstance(term.func, ManagerTermBase):
                holders[f"curriculum.{name}"] = term.func
    if hasattr(core.scene.terrain, "terrain_levels"):
        holders["terrain"] = core.scene.terrain
    return holders


def _is_state(holder: str, key: str, value: Any) -> bool:
    if holder == "terrain":
        return key in ("terrain_levels", "terrain_types", "env_origins")
    return isinstance(value, torch.Tensor) or type(value) in (bool, int, float)


def _plain(value: Any) -> Any:
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


class RewardWatch:
    """Marks each iteration in which a reward weight changed, whatever changed it."""

    def __init__(self, run: RunContext, weights: dict[str, float]) -> None:
        self._run = run
        self._weights = weights
        self._just_changed: set[str] = set()
        self._gradual: set[str] = set()

    def update(self, weights: dict[str, float]) -> None:
        changed = {name for name, weight in weights.items() if weight != self._weights.get(name, weight)}
        # A gradual curriculum would otherwise mark every iteration.
        for name in sorted((changed & self._just_changed) - self._gradual):
            self._gradual.add(name)
            self._run.warn(
                f"A curriculum keeps changing the weight of the reward term '{name}', so rewards "
                "from different iterations are on different scales. Only the start of the change is marked."
            )
        if sudden := sorted(changed - self._gradual):
            changes = ", ".join(f"{name} {self._weights[name]:g} to {weights[name]:g}" for name in sudden)
            metrics = ["Train/mean_reward", *(f"Episode_Reward/{name}" for name in sudden)]
            self._run.mark(f"reward weights changed: {changes}", metrics)
        self._weights, self._just_changed = weights, changed
