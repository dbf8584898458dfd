"""The G1 as FB-CPR sees it."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.g1 import joints
from seedrace.envs.g1.clips import control_frames, to_motion
from seedrace.envs.g1.examples import FPS, example_recording, on_the_ground
from seedrace.envs.g1.kinematics import Skeleton, rotation_of
from seedrace.envs.g1.model import load_model
from seedrace.envs.g1.observations import QUANTITIES, group_sizes, layout, observe
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.penalties import SCALES
from seedrace.envs.g1.recording import Recording
from seedrace.envs.g1.simulator import G1Simulator
from seedrace.envs.g1.tasks import TASKS, Task
from seedrace.envs.motion.interface import Field, Motion, Observation, RewardFunction

LYING_HEIGHT = 0.5  # m
DOWN_HEIGHT = 0.35
"""In m. The pelvis is at 0.78 when the robot stands, and below this when it sits or lies on the floor."""


class G1:
    action_size = len(joints.JOINTS)
    position_size = 7 + action_size
    velocity_size = 6 + action_size
    control_rate = joints.CONTROL_RATE
    joint_angles = slice(7, None)
    free_base = True

    def __init__(self, options: G1Options, example_seconds: float = 10.0) -> None:
        self.options = options
        self.episode_steps = self.task_steps = round(options.episode_seconds * self.control_rate)
        self.groups = group_sizes(options)
        self.penalty_scales = dict(SCALES)
        self.tasks: dict[str, RewardFunction] = {
            name: partial(self._reward, task) for name, task in TASKS.items()
        }
        self._recorded_frames = round(example_seconds * FPS)
        self.example_frames = control_frames(self._recorded_frames, FPS)

    @cached_property
    def model(self) -> mujoco.MjModel:
        return load_model(self.options.mjcf)

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.model)

    def simulator(
        self, count: int, rng: np.random.Generator, threads: int = 1, device: str = "cpu"
    ) -> G1Simulator:
        return G1Simulator(self.model, self.options, count, rng, threads, device)

    def observe(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        return observe(qpos[:, 7:], qvel[:, 6:], self.skeleton.bodies(qpos, qvel), self.options)

    def body_error(self, qpos: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Height and tilt count. Place and heading do not, since no prompt tells the policy of them."""
        (around, heights), (wanted_around, wanted_heights) = map(self._bodies_around_pelvis, (qpos, wanted))
        best_turn = np.angle((wanted_around * around.conj()).sum(axis=1, keepdims=True))
        across = np.abs(around * np.exp(1j * best_turn) - wanted_around)
        return np.hypot(across, heights - wanted_heights).mean(axis=1)

    def _bodies_around_pelvis(self, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each [n, bodies]: the horizontal offset from the pelvis as x + iy, and the height."""
        positions = self.skeleton.bodies(qpos, np.zeros((len(qpos), self.velocity_size))).position
        places = positions[..., 0] + 1j * positions[..., 1]
        return places - places[:, :1], positions[..., 2]

    def is_down(self, qpos: np.ndarray) -> np.ndarray:
        return qpos[:, 2] < DOWN_HEIGHT

    @property
    def radians_per_action(self) -> np.ndarray:
        """How far each joint's target can lie from the default pose."""
        per_action = self.options.action_scale * self.options.action_range
        return per_action * joints.MAX_TORQUE / joints.STIFFNESS

    def motions(self, recordings: Iterable[Recording]) -> list[Motion]:
        return [to_motion(recording, self.skeleton, self.options) for recording in recordings]

    def example_motions(self, count: int, rng: np.random.Generator) -> list[Motion]:
        return self.motions(
            example_recording(index, self._recorded_frames, self.skeleton, rng) for index in range(count)
        )

    def training_starts(
        self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some robots start on their side, to learn to get up."""
        lying = rng.random(len(qpos)) < self.options.lie_down_probability
        roll = lying * rng.choice([-np.pi / 2, np.pi / 2], len(qpos))
        upright = rotation_of(qpos[:, 3:7])
        rolled = Rotation.from_euler("x", roll[:, None]) * upright
        qpos, qvel = qpos.copy(), qvel.copy()
        qpos[lying, 2] = LYING_HEIGHT
        qpos[:, 3:7] = rolled.as_quat(scalar_first=True)
        qvel[:, 3:6] = (rolled.inv() * upright).apply(qvel[:, 3:6])  # the same spin in the world frame
        return qpos, qvel

    def task_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        standing = np.tile([0, 0, 0, 1, 0, 0, 0, *joints.DEFAULT_POSE], (count, 1))
        standing[:, 7:] += rng.uniform(-0.02, 0.02, (count, self.action_size))
        return on_the_ground(standing, self.skeleton)

    def _reward(self, task: Task, states: Mapping[str, np.ndarray]) -> np.ndarray:
        return task.reward(self.skeleton, states)

    def scene(self) -> mujoco.MjModel:
        return load_model(self.options.mjcf, visual=True)

    def describe(self) -> dict[str, Any]:
        return {
            "name": "g1",
            "control_rate": self.control_rate,
            "joints": [f"{name}_joint" for name in joints.JOINTS],
            "joint_target": "default_pose + radians_per_action * action",
            "last_action": f"{self.options.action_range:g} * action",
            "default_pose": joints.DEFAULT_POSE.tolist(),
            "radians_per_action": self.radians_per_action.tolist(),
            "stiffness": joints.STIFFNESS.tolist(),
            "damping": joints.DAMPING.tolist(),
            "max_torque": joints.MAX_TORQUE.tolist(),
            "quantities": QUANTITIES,
        }

    def layout(self) -> dict[str, list[Field]]:
        return layout(self.options)
