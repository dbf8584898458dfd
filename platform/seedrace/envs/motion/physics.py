"""What a robot needs of a simulator, and MuJoCo's own, stepped on a thread pool."""

from collections.abc import Sequence
from typing import Protocol

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from seedrace.envs.motion.arrays import Array

BLOWN_UP = 1e4
"""A position or velocity of this size."""


class Physics(Protocol):
    """One simulation for each of some MuJoCo models, which differ only in masses and friction."""

    qpos: Array
    qvel: Array
    """The whole state, in MuJoCo's conventions and float64. Both may be written to."""

    def step(self, control: Array) -> tuple[Array, Array]:
        """Hold `control` [n, nu] for one control step.

        Returns the sensors of the last substep, and which simulations blew up: those stay where they were.
        """

    def close(self) -> None: ...


class MujocoPhysics:
    def __init__(self, models: Sequence[mujoco.MjModel], substeps: int, threads: int) -> None:
        model, count = models[0], len(models)
        self._models = list(models)
        self._substeps = substeps
        self._duration = substeps * model.opt.timestep
        self._pool = Rollout(nthread=threads if threads > 1 else 0)
        self._data = [mujoco.MjData(model) for _ in range(threads)]
        # A row is MuJoCo's full physics state: the time, which every step starts at 0, then qpos and qvel.
        self._state = np.zeros((count, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        self._states = np.empty((count, substeps, self._state.shape[1]))
        self._sensors = np.empty((count, substeps, model.nsensordata))
        self.qpos = self._state[:, 1 : 1 + model.nq]
        self.qvel = self._state[:, 1 + model.nq : 1 + model.nq + model.nv]

    def step(self, control: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._pool.rollout(
            self._models,
            self._data,
            self._state,
            np.repeat(control[:, None].astype(np.float64), self._substeps, axis=1),
            nstep=self._substeps,
            state=self._states,
            sensordata=self._sensors,
            skip_checks=True,
        )
        last = self._states[:, -1]
        # MuJoCo raises nothing on a blow-up, but its clock stops. It checks a state only before stepping it.
        stable = np.isclose(last[:, 0], self._duration) & (np.abs(last).max(axis=1) < BLOWN_UP)
        self._state[stable, 1:] = last[stable, 1:]
        self.qvel[~stable] = 0
        return np.where(stable[:, None], self._sensors[:, -1], 0), ~stable

    def close(self) -> None:
        self._pool.close()
