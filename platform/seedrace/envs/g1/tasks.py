"""Rewards in [0, 1] to prompt a trained G1 with. Training never sees them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from seedrace.envs.g1.joints import HANDS
from seedrace.envs.g1.kinematics import Skeleton
from seedrace.envs.g1.observations import heading


@dataclass(frozen=True)
class Task:
    """Stay upright, and hold these."""

    velocity: tuple[float, float] = (0.0, 0.0)  # m/s, forward and to the left
    turn_rate: float = 0.0  # rad/s
    pelvis_height: float = 0.75  # m
    hand_height: float | None = None  # m

    def reward(self, skeleton: Skeleton, states: Mapping[str, np.ndarray]) -> np.ndarray:
        bodies = skeleton.bodies(states["qpos"], states["qvel"])
        pelvis = bodies.rotation[:, 0]
        velocity = (bodies.velocity[:, :1] @ heading(pelvis))[:, 0, :2]
        # Each error is divided by the miss that costs 39% of the reward.
        errors = [
            np.arccos(pelvis[:, 2, 2].clip(-1, 1)) / 0.5,
            (bodies.position[:, 0, 2] - self.pelvis_height) / 0.1,
            np.linalg.norm(velocity - self.velocity, axis=1) / 0.3,
            (bodies.spin[:, 0, 2] - self.turn_rate) / 0.5,
        ]
        if self.hand_height is not None:
            errors.extend((bodies.position[:, HANDS, 2].T - self.hand_height) / 0.2)
        return np.exp(-np.square(errors).sum(axis=0) / 2)


TASKS = {
    "stand": Task(),
    "walk": Task(velocity=(0.7, 0.0)),
    "sidestep": Task(velocity=(0.0, 0.5)),
    "turn": Task(turn_rate=1.0),
    "crouch": Task(pelvis_height=0.5),
    "raise_arms": Task(hand_height=1.3),
}
