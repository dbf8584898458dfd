"""The G1 as FB-CPR sees it."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.clips import to_motion
from seedrace.envs.g1.examples import FPS, example_recording, on_the_ground
from seedrace.envs.g1.joints import (
    CONTROL_RATE,
    DAMPING,
    DEFAULT_POSE,
    FILE_LAYOUT,
    JOINTS,
    MAX_TORQUE,
    STIFFNESS,
)
from seedrace.envs.g1.kinematics import Skeleton, rotation_of
from seedrace.envs.g1.model import load_model
from seedrace.envs.g1.observations import QUANTITIES, group_sizes, layout, observe
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.penalties import SCALES
from seedrace.envs.g1.simulator import G1Simulator
from seedrace.envs.g1.tasks import TASKS, Task
from seedrace.envs.motion.bodies import body_error
from seedrace.envs.motion.interface import Field, Motion, Observation, RewardFunction
from seedrace.envs.motion.recording import Recording, control_frames

LYING_HEIGHT = 0.5  # m
DOWN_HEIGHT = 0.35
"""In m. The pelvis is at 0.78 when the robot stands, and below this when it sits or lies on the floor."""


class G1:
    joints: tuple[str, ...] = JOINTS
    action_size = len(JOINTS)
    position_size = 7 + action_size
    velocity_size = 6 + action_size
    control_rate = CONTROL_RATE
    joint_angles = slice(7, None)
    free_base = True
    file_layout = FILE_LAYOUT

    def __init__(self, options: G1Options, example_seconds: float = 10.0) -> None:
        self.options = options
        self.episode_steps = self.task_steps = round(options.episode_seconds * self.control_rate)
        self.groups = group_sizes(options)
        self.penalty_scales = dict(SCALES)
        self.tasks: dict[str, RewardFunction] = {
            name: partial(self._reward, task) for name, task in TASKS.items()
        }
        self._recorded_frames = round(example_seconds * FPS)
        self.example_frames = control_frames(self._recorded_frames, FPS, self.control_rate)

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
        return body_error(self._positions(qpos), self._positions(wanted), free_base=True)

    def lowest(self, qpos: np.ndarray) -> np.ndarray:
        return self._positions(qpos)[..., 2].min(axis=1)

    def _positions(self, qpos: np.ndarray) -> np.ndarray:
        return self.skeleton.bodies(qpos, np.zeros((len(qpos), self.velocity_size))).position

    def is_down(self, qpos: np.ndarray) -> np.ndarray:
        return qpos[:, 2] < DOWN_HEIGHT

    @property
    def radians_per_action(self) -> np.ndarray:
        """How far each joint's target can lie from the default pose."""
        per_action = self.options.action_scale * self.options.action_range
        return per_action * MAX_TORQUE / STIFFNESS

    @property
    def reach(self) -> tuple[np.ndarray, np.ndarray]:
        return DEFAULT_POSE - self.radians_per_action, DEFAULT_POSE + self.radians_per_action

    def own_part(self, recording: Recording) -> Recording:
        return recording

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
        standing = np.tile([0, 0, 0, 1, 0, 0, 0, *DEFAULT_POSE], (count, 1))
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
            "joints": [f"{name}_joint" for name in JOINTS],
            "joint_target": "default_pose + radians_per_action * action",
            "last_action": f"{self.options.action_range:g} * action",
            "default_pose": DEFAULT_POSE.tolist(),
            "radians_per_action": self.radians_per_action.tolist(),
            "stiffness": STIFFNESS.tolist(),
            "damping": DAMPING.tolist(),
            "max_torque": MAX_TORQUE.tolist(),
            "quantities": QUANTITIES,
        }

    def layout(self) -> dict[str, list[Field]]:
        return layout(self.options)
