"""Arms in a plane: the smallest robots on which FB-CPR is seen to learn."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import mujoco
import numpy as np

from seedrace.envs.motion.interface import Field, Motion, Observation, RewardFunction
from seedrace.envs.motion.simulator import PlainSimulator

LENGTH = 1.0  # m, of the whole arm
MASS = 2.0  # kg
GEAR = 8.0  # N m at an action of 1
DAMPING = 2.0  # N m s
CLIP_FRAMES = 100
TARGETS = {"a": (1.0, 1.0), "b": (1.0, -1.0), "c": (-1.0, 1.0), "d": (-1.0, -1.0)}
"""Poses to reach, in the two coordinates of an arm's `synergies`."""
POSE_WIDTH = 0.5  # rad
TIP_WIDTH = 0.25  # m
COLOURS = ("0.2 0.4 0.7 1", "0.9 0.5 0.2 1")


def mjcf(joints: tuple[str, ...]) -> str:
    link = LENGTH / len(joints)
    chain = f'<site name="tip" pos="{link} 0 0" size="0.05" rgba="0.2 0.2 0.25 1"/>'
    for index, joint in reversed(list(enumerate(joints))):
        chain = f"""
        <body pos="{link if index else 0} 0 0">
          <joint name="{joint}"/>
          <geom type="capsule" fromto="0 0 0 {link} 0 0" size="0.04" mass="{MASS / len(joints)}"
                rgba="{COLOURS[index % 2]}"/>
          {chain}
        </body>"""
    motors = "".join(f'<motor joint="{joint}"/>' for joint in joints)
    return f"""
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
        {chain}
      </worldbody>
      <actuator>{motors}</actuator>
    </mujoco>"""


def tip(qpos: np.ndarray) -> np.ndarray:
    headings = np.cumsum(qpos, axis=1)
    return LENGTH * np.stack([np.cos(headings).mean(axis=1), np.sin(headings).mean(axis=1)], axis=1)


def link_ends(qpos: np.ndarray) -> np.ndarray:
    """[n, links, 2]: x and y from the shoulder."""
    headings = np.cumsum(qpos, axis=1)
    links = LENGTH / qpos.shape[1] * np.stack([np.cos(headings), np.sin(headings)], axis=2)
    return np.cumsum(links, axis=1)


def observe(qpos: np.ndarray, qvel: np.ndarray) -> Observation:
    """`state` is the angles and their rates; `privileged_state` is the tip's x and y."""
    return {
        "state": np.hstack([qpos, qvel], dtype=np.float32),
        "privileged_state": tip(qpos).astype(np.float32),
    }


class PlanarArm:
    """Two links. Its tasks reward a pose."""

    name = "planar_arm"
    joints: tuple[str, ...] = ("shoulder", "elbow")
    synergies = np.eye(2)
    """[2, joints]: every pose of a clip or a task is a mix of these rows."""
    joint_angles = slice(None)
    free_base = False
    control_rate = 20
    task_steps = 60
    example_frames = CLIP_FRAMES

    def __init__(self, episode_seconds: float | None = None) -> None:
        self.episode_steps = round((episode_seconds or 5) * self.control_rate)
        self.action_size = self.position_size = self.velocity_size = len(self.joints)
        self.groups = {"state": 2 * len(self.joints), "privileged_state": 2}
        self.penalty_scales = {"penalty_action": -0.1}
        self.tasks: dict[str, RewardFunction] = {
            f"reach_{name}": partial(self._reach, target @ self.synergies) for name, target in TARGETS.items()
        }

    def _reach(self, pose: np.ndarray, states: Mapping[str, np.ndarray]) -> np.ndarray:
        return _bell(states["qpos"] - pose, POSE_WIDTH)

    @cached_property
    def _model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(mjcf(self.joints))

    def simulator(
        self, count: int, rng: np.random.Generator, threads: int = 1, device: str = "cpu"
    ) -> PlainSimulator:
        return PlainSimulator(self._model, self.control_rate, observe, count, threads)

    def observe(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        return observe(qpos, qvel)

    def body_error(self, qpos: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return np.linalg.norm(link_ends(qpos) - link_ends(wanted), axis=2).mean(axis=1)

    def is_down(self, qpos: np.ndarray) -> np.ndarray:
        return np.zeros(len(qpos), bool)

    def example_motions(self, count: int, rng: np.random.Generator) -> list[Motion]:
        """A PD controller follows random ellipses in joint space, so the arm can repeat every clip."""
        centre = rng.uniform(-1.0, 1.0, (count, 2))
        radius = rng.uniform(0.3, 0.8, (count, 2))
        phase = rng.uniform(0, 2 * np.pi, (count, 2))
        speed = 2 * np.pi * rng.uniform(0.2, 0.5, (count, 1))  # rad/s round the ellipse
        angle = phase + speed * np.arange(CLIP_FRAMES)[:, None, None] / self.control_rate  # [T, count, 2]
        wanted = (centre + radius * np.sin(angle)) @ self.synergies
        wanted_rate = (radius * speed * np.cos(angle)) @ self.synergies

        simulator = self.simulator(count, rng)
        simulator.reset(wanted[0], wanted_rate[0])
        qpos, qvel = np.empty((2, count, CLIP_FRAMES, len(self.joints)))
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
        return rng.uniform(-1.0, 1.0, (count, 2)) @ self.synergies

    def scene(self) -> mujoco.MjModel:
        return self._model

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "control_rate": self.control_rate,
            "joints": list(self.joints),
            "torque": f"{GEAR} * action",
            "quantities": {
                "joint_position": "rad, in the order of `joints`",
                "joint_velocity": "rad/s, in the order of `joints`",
                "tip_position": "m: x and y from the shoulder",
            },
        }

    def layout(self) -> dict[str, list[Field]]:
        state = [Field(name, len(self.joints)) for name in ("joint_position", "joint_velocity")]
        return {"state": state, "privileged_state": [Field("tip_position", 2)]}


class RedundantArm(PlanarArm):
    """Six links. Its clips share a style: the five outer joints curl evenly.

    Its tasks reward only where the tip is, so they say nothing of that style.
    """

    name = "redundant_arm"
    joints = ("shoulder", *(f"link_{index}" for index in range(1, 6)))
    synergies = np.array([[1.0, 0, 0, 0, 0, 0], [0, 0.35, 0.35, 0.35, 0.35, 0.35]])

    def _reach(self, pose: np.ndarray, states: Mapping[str, np.ndarray]) -> np.ndarray:
        return _bell(tip(states["qpos"]) - tip(pose[None]), TIP_WIDTH)


def _bell(errors: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.square(errors).sum(axis=1) / (2 * width**2))
