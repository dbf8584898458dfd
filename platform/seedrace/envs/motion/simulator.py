"""Robots in MuJoCo with no noise and no randomisation."""

from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np

from seedrace.envs.motion.interface import Observation, Step
from seedrace.envs.motion.physics import MujocoPhysics


class PlainSimulator:
    """An action from -1 to 1 spans each actuator's `ctrlrange`."""

    def __init__(
        self,
        model: mujoco.MjModel,
        control_rate: int,
        observe: Callable[[np.ndarray, np.ndarray], Observation],
        count: int,
        threads: int,
    ) -> None:
        substeps = round(1 / (control_rate * model.opt.timestep))
        self._physics = MujocoPhysics([model] * count, substeps, threads)
        self._observe = observe
        low, high = model.actuator_ctrlrange.T
        self._middle, self._per_action = (low + high) / 2, (high - low) / 2
        self.qpos, self.qvel = self._physics.qpos, self._physics.qvel

    def reset(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        self.qpos[:], self.qvel[:] = qpos, qvel
        return self._observe(self.qpos, self.qvel)

    def step(self, actions: np.ndarray) -> Step:
        _, unstable = self._physics.step(self._middle + self._per_action * actions)
        penalties = {"penalty_action": np.square(actions).sum(axis=1)}
        return Step(self._observe(self.qpos, self.qvel), penalties, unstable)

    def state_dict(self) -> dict[str, Any]:
        return {"qpos": self.qpos, "qvel": self.qvel}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.reset(np.asarray(state["qpos"]), np.asarray(state["qvel"]))

    def close(self) -> None:
        self._physics.close()
