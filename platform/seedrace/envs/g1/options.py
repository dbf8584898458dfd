"""The choices in the G1 task."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class G1Options:
    mjcf: Path | None = None
    """None: MuJoCo Menagerie's G1, from the `humanoid` extra."""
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
