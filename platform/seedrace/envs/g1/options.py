"""The choices in the G1 task."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from seedrace.errors import InputError

_NEEDS = {"warp": ("mujoco_warp", "warp"), "isaaclab": ("isaaclab", "isaac")}
"""The module and the extra of each simulator that is not always installed."""


def require_installed(simulator: str) -> None:
    if simulator in _NEEDS and not find_spec(_NEEDS[simulator][0]):
        command = f'pip install ".[{_NEEDS[simulator][1]}]"'
        raise InputError(
            f"{simulator} is not installed. In a clone, run `{command}`, or set env.simulator to mujoco."
        )


@dataclass(frozen=True, kw_only=True)
class G1Options:
    mjcf: Path | None = None
    """None: MuJoCo Menagerie's G1, from the `humanoid` extra."""
    simulator: str = "mujoco"
    episode_seconds: float = 10.0
    noise: bool = True
    randomise: bool = True
    lie_down_probability: float = 0.3
    action_range: float = 5.0
    """An action in [-1, 1] times this is the command u, which the policy observes."""
    action_scale: float = 0.25
    """The share of a joint's maximum torque that u = 1 asks for, at rest in the default pose."""
    root_height: bool = True
    virtual_head: bool = True
    last_action: bool = True
    history: bool = True
    history_without_actions: bool = False
