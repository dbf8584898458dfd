"""Open-loop MuJoCo physics for a batch of states, on several threads, through `mujoco.rollout`."""

import math
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.rollout import Rollout


class Trajectories(NamedTuple):
    """The end of each control step."""

    states: np.ndarray
    """[batch, steps, state]: time, qpos, qvel."""
    sensors: np.ndarray
    """[batch, steps, sensor]."""
    diverged: np.ndarray
    """[batch, steps]."""


class BatchedMujoco:
    """Turns the model's warm start off. Only then does a state alone decide what follows, to the last bit."""

    def __init__(self, model: mujoco.MjModel, threads: int = 1) -> None:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_WARMSTART
        self.model = model
        self.state_size = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)
        self._data = [mujoco.MjData(model) for _ in range(threads)]
        self._pool = Rollout(nthread=threads if threads > 1 else 0)

    def run(self, states: np.ndarray, controls: np.ndarray) -> Trajectories:
        """From `states` [batch, state], apply `controls` [batch, steps, substeps, actuator]."""
        batch, steps, substeps, actuators = controls.shape
        # A few tasks for each thread even out the load. Many more would keep waking the calling thread.
        share = math.ceil(batch / (8 * len(self._data)))
        every = self._pool.rollout(
            self.model, self._data, states, controls.reshape(batch, -1, actuators), chunk_size=share
        )
        reached, sensors = (values[:, substeps - 1 :: substeps].copy() for values in every)
        # MuJoCo raises nothing when a rollout diverges: it rewinds or stops the clock.
        timestep = self.model.opt.timestep
        due = states[:, :1] + timestep * substeps * np.arange(1, steps + 1)
        healthy = (np.abs(reached[..., 0] - due) < timestep / 2) & np.isfinite(reached).all(axis=-1)
        return Trajectories(reached, sensors, ~healthy)

    def close(self) -> None:
        self._pool.close()
