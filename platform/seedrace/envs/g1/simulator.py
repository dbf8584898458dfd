"""A batch of G1s under PD control, with observation noise and domain randomisation, on any physics.

Random numbers are drawn on the host and never depend on the state. So a step does not wait for a GPU, and a
seed gives the same robots, noise and pushes in every simulator.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from seedrace.envs.g1.joints import CONTROL_RATE, DEFAULT_POSE, JOINTS, MAX_TORQUE, STIFFNESS, SUBSTEPS
from seedrace.envs.g1.kinematics import Bodies, Skeleton
from seedrace.envs.g1.model import randomised
from seedrace.envs.g1.observations import HISTORY_STEPS, NOISE, STATE_SIZE, group_sizes, history, observe
from seedrace.envs.g1.options import G1Options, require_installed
from seedrace.envs.g1.penalties import penalties, split_sensors
from seedrace.envs.motion.arrays import Array, float32, like, namespace
from seedrace.envs.motion.interface import Observation, Step
from seedrace.envs.motion.physics import MujocoPhysics, Physics

JOINT_OFFSET = 0.02  # rad
PUSH = np.array([0.5, 0.5, 0, 0.5, 0.5, 0.5])  # m/s, then rad/s


def _physics(simulator: str, models: Sequence[mujoco.MjModel], threads: int, device: str) -> Physics:
    require_installed(simulator)
    if simulator == "warp":
        from seedrace.envs.motion.warp_physics import WarpPhysics

        return WarpPhysics(models, SUBSTEPS, device)
    if simulator == "isaaclab":
        from seedrace.envs.g1.isaac_physics import IsaacPhysics

        return IsaacPhysics(models, device)
    return MujocoPhysics(models, SUBSTEPS, threads)


class G1Simulator:
    def __init__(
        self,
        model: mujoco.MjModel,
        options: G1Options,
        count: int,
        rng: np.random.Generator,
        threads: int,
        device: str,
    ) -> None:
        self._options, self._rng = options, rng
        self._groups = group_sizes(options)
        self._skeleton = Skeleton(model)
        self._ranges = model.jnt_range[1:]
        models = randomised(model, count, rng) if options.randomise else [model] * count
        self._physics = _physics(options.simulator, models, threads, device)
        self.qpos, self.qvel = self._physics.qpos, self._physics.qvel
        self._steps_to_push = np.zeros(count, dtype=np.int64)
        self._offset = self._own(np.zeros((count, len(JOINTS))))
        # What was observed at this step and at the 4 before it, newest first.
        self._commands = self._own(np.zeros((count, 1 + HISTORY_STEPS, len(JOINTS)), dtype=np.float32))
        self._states = self._own(np.zeros((count, 1 + HISTORY_STEPS, STATE_SIZE), dtype=np.float32))

    def _own(self, values: Array) -> Array:
        return like(values, self.qpos)

    def reset(self, qpos: Array, qvel: Array) -> Observation:
        self.qpos[:], self.qvel[:] = self._own(qpos), self._own(qvel)
        self._commands[:] = self._states[:] = 0
        if self._options.randomise:
            self._offset[:] = self._own(self._rng.uniform(-JOINT_OFFSET, JOINT_OFFSET, self._offset.shape))
            self._steps_to_push[:] = self._push_intervals(len(qpos))
        return self._observe(self._skeleton.bodies(self.qpos, self.qvel), 0 * self._offset)

    def step(self, actions: Array) -> Step:
        if self._options.randomise:
            self._push()
        command = self._options.action_range * self._own(actions).clip(-1, 1)
        per_command = self._own(self._options.action_scale * MAX_TORQUE / STIFFNESS)
        sensors, unstable = self._physics.step(self._own(DEFAULT_POSE) + self._offset + per_command * command)
        bodies = self._skeleton.bodies(self.qpos, self.qvel)
        torques, forces = split_sensors(sensors)
        raw = penalties(
            angles=self.qpos[:, 7:],
            ranges=self._ranges,
            torques=torques,
            command_change=command - self._commands[:, 0],
            forces=forces,
            bodies=bodies,
        )
        return Step(self._observe(bodies, command), raw, unstable)

    def _push(self) -> None:
        due = np.flatnonzero(self._steps_to_push == 0)
        kicks = np.zeros(self.qvel.shape)
        kicks[due, :6] = PUSH * self._rng.uniform(-1, 1, (len(due), 6))
        self.qvel += self._own(kicks)
        self._steps_to_push[due] = self._push_intervals(len(due))
        self._steps_to_push -= 1

    def _push_intervals(self, count: int) -> np.ndarray:
        return CONTROL_RATE * self._rng.choice([1, 2], count)

    def _observe(self, bodies: Bodies, command: Array) -> Observation:
        groups = observe(self.qpos[:, 7:] - self._offset, self.qvel[:, 6:], bodies, self._options)
        if self._options.noise:
            groups["state"] += self._own(self._rng.uniform(-NOISE, NOISE, groups["state"].shape))
        groups["last_action"] = float32(command)
        for past, newest in ((self._commands, groups["last_action"]), (self._states, groups["state"])):
            past[:] = namespace(past).hstack([newest[:, None], past[:, :-1]])
        groups |= history(self._commands[:, 1:], self._states[:, 1:])
        return {name: groups[name] for name in self._groups}

    def _arrays(self) -> dict[str, Array]:
        return {
            "qpos": self.qpos,
            "qvel": self.qvel,
            "offset": self._offset,
            "steps_to_push": self._steps_to_push,
            "commands": self._commands,
            "states": self._states,
        }

    def state_dict(self) -> dict[str, Any]:
        return {**self._arrays(), "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, array in self._arrays().items():
            array[:] = like(state[name], array)
        self._rng.bit_generator.state = state["rng"]

    def close(self) -> None:
        self._physics.close()
