"""A two-link arm in a plane: the smallest robot on which FB-CPR is seen to learn."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import mujoco
import numpy as np

from seedrace.envs.motion.interface import Motion, Observation, RewardFunction, Step
from seedrace.envs.motion.physics import Physics

LINK = 0.5  # m
GEAR = 8.0  # N m at an action of 1
DAMPING = 2.0  # N m s
SUBSTEPS = 5
CLIP_FRAMES = 100
TARGETS = {"a": (1.0, 1.0), "b": (1.0, -1.0), "c": (-1.0, 1.0), "d": (-1.0, -1.0)}
"""Joint poses to reach, in rad."""
REACH_WIDTH = 0.5  # rad

MJCF = f"""
<mujoco model="planar arm">
  <compiler angle="radian"/>
  <option timestep="0.01" gravity="0 0 0"><flag contact="disable"/></option>
  <visual><headlight ambient="0.5 0.5 0.5" diffuse="0.5 0.5 0.5" specular="0 0 0"/></visual>
  <default>
    <joint axis="0 0 1" range="-2 2" damping="{DAMPING}"/>
    <motor gear="{GEAR}" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <camera name="track" pos="0 0 2.8"/>
    <geom type="plane" pos="0 0 -0.1" size="3 3 0.1" rgba="0.93 0.93 0.9 1"/>
    <geom type="cylinder" size="0.07 0.05" rgba="0.2 0.2 0.25 1"/>
    <body name="upper_arm">
      <joint name="shoulder"/>
      <geom type="capsule" fromto="0 0 0 {LINK} 0 0" size="0.04" mass="1" rgba="0.2 0.4 0.7 1"/>
      <body name="forearm" pos="{LINK} 0 0">
        <joint name="elbow"/>
        <geom type="capsule" fromto="0 0 0 {LINK} 0 0" size="0.04" mass="1" rgba="0.9 0.5 0.2 1"/>
        <site name="tip" pos="{LINK} 0 0" size="0.05" rgba="0.2 0.2 0.25 1"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="shoulder"/><motor joint="elbow"/></actuator>
</mujoco>
"""


def observe(qpos: np.ndarray, qvel: np.ndarray) -> Observation:
    """`state` is the angles and their rates; `privileged_state` is the tip's x and y."""
    headings = np.cumsum(qpos, axis=1)
    tip = LINK * np.stack([np.cos(headings).sum(axis=1), np.sin(headings).sum(axis=1)], axis=1)
    return {"state": np.hstack([qpos, qvel]).astype(np.float32), "privileged_state": tip.astype(np.float32)}


def reach(target: tuple[float, float], states: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.exp(-np.square(states["qpos"] - target).sum(axis=1) / (2 * REACH_WIDTH**2))


class ArmSimulator:
    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        self._physics = Physics([model] * count, SUBSTEPS, threads)
        self.qpos, self.qvel = self._physics.qpos, self._physics.qvel

    def reset(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        self.qpos[:], self.qvel[:] = qpos, qvel
        return observe(self.qpos, self.qvel)

    def step(self, actions: np.ndarray) -> Step:
        _, unstable = self._physics.step(actions)
        penalties = {"penalty_action": np.square(actions).sum(axis=1)}
        return Step(observe(self.qpos, self.qvel), penalties, unstable)

    def state_dict(self) -> dict[str, Any]:
        return {"qpos": self.qpos, "qvel": self.qvel}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.reset(np.asarray(state["qpos"]), np.asarray(state["qvel"]))

    def close(self) -> None:
        self._physics.close()


class PlanarArm:
    action_size = position_size = velocity_size = 2
    joint_angles = slice(0, 2)
    control_rate = 20
    task_steps = 60
    example_frames = CLIP_FRAMES

    def __init__(self, episode_seconds: float | None = None) -> None:
        self.episode_steps = round((episode_seconds or 5) * self.control_rate)
        self.groups = {"state": 4, "privileged_state": 2}
        self.penalty_scales = {"penalty_action": -0.1}
        self.tasks: dict[str, RewardFunction] = {
            f"reach_{name}": partial(reach, target) for name, target in TARGETS.items()
        }

    @cached_property
    def _model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(MJCF)

    def simulator(self, count: int, rng: np.random.Generator, threads: int = 1) -> ArmSimulator:
        return ArmSimulator(self._model, count, threads)

    def observe(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        return observe(qpos, qvel)

    def example_motions(self, count: int, rng: np.random.Generator) -> list[Motion]:
        """A PD controller follows random ellipses in joint space, so the arm can repeat every clip."""
        centre = rng.uniform(-1.0, 1.0, (count, 2))
        radius = rng.uniform(0.3, 0.8, (count, 2))
        phase = rng.uniform(0, 2 * np.pi, (count, 2))
        speed = 2 * np.pi * rng.uniform(0.2, 0.5, (count, 1))  # rad/s round the ellipse
        angle = phase + speed * np.arange(CLIP_FRAMES)[:, None, None] / self.control_rate  # [T, count, 2]
        wanted, wanted_rate = centre + radius * np.sin(angle), radius * speed * np.cos(angle)

        simulator = self.simulator(count, rng)
        simulator.reset(wanted[0], wanted_rate[0])
        qpos, qvel = np.empty((2, count, CLIP_FRAMES, 2))
        for t in range(CLIP_FRAMES):
            qpos[:, t], qvel[:, t] = simulator.qpos, simulator.qvel
            feedback = 16 * (wanted[t] - qpos[:, t]) + (wanted_rate[t] - qvel[:, t])
            simulator.step(np.clip((feedback + DAMPING * wanted_rate[t]) / GEAR, -1, 1))
        simulator.close()
        return [Motion(f"ellipse_{i}", qpos[i], qvel[i], observe(qpos[i], qvel[i])) for i in range(count)]

    def training_starts(
        self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return qpos, qvel

    def task_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1.0, 1.0, (count, 2))

    def scene(self) -> mujoco.MjModel:
        return self._model

    def describe(self) -> dict[str, Any]:
        return {
            "name": "planar_arm",
            "control_rate": self.control_rate,
            "joints": ["shoulder", "elbow"],
            "torque": f"{GEAR} * action",
        }
