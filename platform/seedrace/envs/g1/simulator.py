"""A batch of G1s under PD control, with observation noise and domain randomisation."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from seedrace.envs.g1.joints import CONTROL_RATE, DEFAULT_POSE, JOINTS, MAX_TORQUE, STIFFNESS, SUBSTEPS
from seedrace.envs.g1.kinematics import Bodies, Skeleton
from seedrace.envs.g1.model import randomised
from seedrace.envs.g1.observations import HISTORY_STEPS, NOISE, STATE_SIZE, group_sizes, history, observe
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.penalties import penalties
from seedrace.envs.motion.interface import Observation, Step
from seedrace.envs.motion.physics import Physics

JOINT_OFFSET = 0.02  # rad
PUSH = np.array([0.5, 0.5, 0, 0.5, 0.5, 0.5])  # m/s, then rad/s


class G1Simulator:
    def __init__(
        self, model: mujoco.MjModel, options: G1Options, count: int, rng: np.random.Generator, threads: int
    ) -> None:
        self._options, self._rng = options, rng
        self._groups = group_sizes(options)
        self._skeleton = Skeleton(model)
        self._ranges = model.jnt_range[1:]
        models = randomised(model, count, rng) if options.randomise else [model] * count
        self._physics = Physics(models, SUBSTEPS, threads)
        self.qpos, self.qvel = self._physics.qpos, self._physics.qvel
        self._offset = np.zeros((count, len(JOINTS)))
        self._steps_to_push = np.zeros(count, dtype=np.int64)
        # What was observed at this step and at the 4 before it, newest first.
        self._commands = np.zeros((count, 1 + HISTORY_STEPS, len(JOINTS)), dtype=np.float32)
        self._states = np.zeros((count, 1 + HISTORY_STEPS, STATE_SIZE), dtype=np.float32)

    def reset(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        self.qpos[:], self.qvel[:] = qpos, qvel
        self._commands[:] = self._states[:] = 0
        if self._options.randomise:
            self._offset[:] = self._rng.uniform(-JOINT_OFFSET, JOINT_OFFSET, self._offset.shape)
            self._steps_to_push[:] = self._push_intervals(len(qpos))
        return self._observe(self._skeleton.bodies(self.qpos, self.qvel), np.zeros_like(self._offset))

    def step(self, actions: np.ndarray) -> Step:
        if self._options.randomise:
            self._push()
        command = self._options.action_range * actions.clip(-1, 1)
        target = DEFAULT_POSE + self._offset + self._options.action_scale * command * MAX_TORQUE / STIFFNESS
        sensors, unstable = self._physics.step(target)
        bodies = self._skeleton.bodies(self.qpos, self.qvel)
        raw = penalties(
            angles=self.qpos[:, 7:],
            ranges=self._ranges,
            torques=sensors[:, : len(JOINTS)],
            command_change=command - self._commands[:, 0],
            forces=sensors[:, len(JOINTS) :].reshape(len(actions), -1, 3),
            bodies=bodies,
        )
        return Step(self._observe(bodies, command), raw, unstable)

    def _push(self) -> None:
        due = np.flatnonzero(self._steps_to_push == 0)
        self.qvel[due, :6] += PUSH * self._rng.uniform(-1, 1, (len(due), 6))
        self._steps_to_push[due] = self._push_intervals(len(due))
        self._steps_to_push -= 1

    def _push_intervals(self, count: int) -> np.ndarray:
        return CONTROL_RATE * self._rng.choice([1, 2], count)

    def _observe(self, bodies: Bodies, command: np.ndarray) -> Observation:
        groups = observe(self.qpos[:, 7:] - self._offset, self.qvel[:, 6:], bodies, self._options)
        if self._options.noise:
            groups["state"] += self._rng.uniform(-NOISE, NOISE, groups["state"].shape)
        groups["last_action"] = command.astype(np.float32)
        for past, newest in ((self._commands, command), (self._states, groups["state"])):
            past[:, 1:] = past[:, :-1]
            past[:, 0] = newest
        groups |= history(self._commands[:, 1:], self._states[:, 1:])
        return {name: groups[name] for name in self._groups}

    def _arrays(self) -> dict[str, np.ndarray]:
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
            array[:] = np.asarray(state[name])
        self._rng.bit_generator.state = state["rng"]

    def close(self) -> None:
        self._physics.close()
