"""What FB-CPR needs of a robot. There are the G1, the planar arms, and any `MjcfRobot`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from seedrace.envs.motion.recording import FileLayout, Recording

if TYPE_CHECKING:
    import mujoco

Observation = dict[str, Any]
"""Raw float32 values by group, each [n, size]: numpy arrays or, from a `Simulator`, its kind of array."""

MOTION_GROUPS = ("state", "privileged_state")
"""The groups that a motion has too. The others need actions."""

RewardFunction = Callable[[Mapping[str, np.ndarray]], np.ndarray]
"""From n states (`qpos`, `qvel` and the `MOTION_GROUPS`) to n rewards of about [0, 1]."""


@dataclass(frozen=True)
class Motion:
    """A clip at the control rate, one row a frame."""

    name: str
    qpos: np.ndarray
    qvel: np.ndarray
    observation: Observation

    def __len__(self) -> int:
        return len(self.qpos)


@dataclass(frozen=True)
class Field:
    """A slice of an observation group: `scale * (quantity - subtract)`, some control steps ago."""

    quantity: str
    size: int
    steps_ago: int = 0
    scale: float = 1.0
    subtract: str | None = None
    """A key of the robot's description."""


@dataclass(frozen=True)
class Step:
    observation: Observation
    penalties: dict[str, Any]
    """Raw and non-negative, each [n]."""
    terminated: Any
    """[n]. True where the physics blew up. That robot goes on from its last pose, at rest."""


class Simulator(Protocol):
    """n copies of a robot, whose episodes start and end together.

    Its arrays are numpy's, or torch tensors on its device where the physics can run on a GPU.
    """

    qpos: Any
    qvel: Any

    def reset(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation: ...

    def step(self, actions: Any) -> Step: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...

    def close(self) -> None: ...


class Robot(Protocol):
    joints: tuple[str, ...]
    """Their names, without any free joint."""
    action_size: int
    position_size: int
    velocity_size: int
    joint_angles: slice
    """Their place in `qpos`."""
    free_base: bool
    """Whether it can fall over."""
    control_rate: int
    """In Hz."""
    episode_steps: int
    groups: dict[str, int]
    """The size of each observation group, the `MOTION_GROUPS` first."""
    penalty_scales: dict[str, float]
    """Every penalty, with its usual weight."""
    task_steps: int
    example_frames: int
    """The length of each of the `example_motions`."""

    @property
    def tasks(self) -> Mapping[str, RewardFunction]:
        """Rewards that training never sees, to evaluate on. There may be none."""

    def simulator(
        self, count: int, rng: np.random.Generator, threads: int = 1, device: str = "cpu"
    ) -> Simulator: ...

    def observe(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        """The `MOTION_GROUPS` of these states, without noise."""

    def body_error(self, qpos: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """For each pair of poses, the mean distance between their bodies, in m."""

    def is_down(self, qpos: np.ndarray) -> np.ndarray:
        """For each pose, whether the robot is on the floor."""

    def example_motions(self, count: int, rng: np.random.Generator) -> list[Motion]: ...

    def training_starts(
        self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where episodes start, given frames drawn from the motions."""

    def task_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The poses from which the `tasks` start, at rest."""

    def scene(self) -> "mujoco.MjModel":
        """The model to draw, with a camera named `track`."""

    def describe(self) -> dict[str, Any]:
        """JSON-ready facts that a deployed policy needs. `quantities` says what each of `layout`'s is."""

    def layout(self) -> dict[str, list[Field]]:
        """What each observation group holds, in order."""


class RecordedRobot(Robot, Protocol):
    """A robot that can learn from motion files."""

    file_layout: FileLayout

    @property
    def model(self) -> "mujoco.MjModel": ...

    @property
    def reach(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest target that an action can give each joint."""

    def own_part(self, recording: Recording) -> Recording:
        """The same motion as this robot's `qpos`. Its files may hold more joints than it has."""

    def motions(self, recordings: Iterable[Recording]) -> list[Motion]:
        """From what `own_part` gave."""

    def lowest(self, qpos: np.ndarray) -> np.ndarray:
        """For each pose, about how high the robot's lowest part is, in m."""
