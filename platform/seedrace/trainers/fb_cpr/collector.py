"""Running the training environments: which z each follows, its actions, and what goes into replay."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seedrace.envs.motion.arrays import Array, like, send
from seedrace.envs.motion.interface import Observation, Robot, Simulator
from seedrace.trainers.fb_cpr.experts import Experts
from seedrace.trainers.fb_cpr.losses import perturb
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.replay import Replay, ZBuffer
from seedrace.trainers.fb_cpr.settings import AgentSettings


def replay_widths(robot: Robot, settings: AgentSettings) -> tuple[dict[str, int], dict[str, int]]:
    """The fields of a state and of a step."""
    state = {
        "observation": sum(robot.groups.values()),
        "qpos": robot.position_size,
        "qvel": robot.velocity_size,
    }
    step = {
        "action": robot.action_size,
        "z": settings.model.archi.z_dim,
        "terminated": 1,
        "penalties": len(settings.penalty_weights(robot.penalty_scales)),
    }
    return state, step


class ZSchedule:
    """The z of each environment at each step of an episode."""

    def __init__(self, settings: AgentSettings, policy: Policy, experts: Experts, count: int) -> None:
        self._settings, self._policy, self._experts, self._count = settings, policy, experts, count
        z_dim = settings.model.archi.z_dim
        self.buffer = ZBuffer(settings.train.z_buffer_size, z_dim, policy.device)
        self._z = torch.zeros(count, z_dim, device=policy.device)
        self._followers = torch.zeros(0, dtype=torch.int64, device=policy.device)
        self._scripts = torch.zeros(0, 0, z_dim, device=policy.device)  # [followers, steps, d]

    def at(self, step: int, rng: np.random.Generator, generator: torch.Generator) -> Tensor:
        train = self._settings.train
        if step % train.update_z_every_step == 0:
            mixed = train.use_mix_rollout and len(self.buffer)
            self._z = (self.buffer.sample if mixed else self._policy.random_z)(self._count, generator)
        picks = int(train.rollout_expert_trajectories_percentage * self._count)
        if train.rollout_expert_trajectories and picks:
            length = train.rollout_expert_trajectories_length
            # A clone's params may ask for another length than its checkpoint's.
            if step % length == 0 or self._scripts.shape[1] != length:
                followers = np.unique(rng.integers(self._count, size=picks))
                upcoming = self._experts.windows(len(followers), length, rng)[:, 1:]
                self._followers = send(torch.from_numpy(followers), self._policy.device)
                self._scripts = self._policy.tracking_z(upcoming, self._settings.model.seq_length)
            self._z = self._z.index_copy(0, self._followers, self._scripts[:, step % length])
        return self._z

    def state_dict(self) -> dict[str, Tensor]:
        return {"z": self._z, "followers": self._followers, "scripts": self._scripts}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._z, self._followers, self._scripts = (
            state[name].to(self._policy.device, copy=True) for name in ("z", "followers", "scripts")
        )


class Collector:
    """`act`, then `step`. Between the two the device is free, so updates can run while the CPU simulates."""

    def __init__(
        self,
        settings: AgentSettings,
        policy: Policy,
        robot: Robot,
        simulator: Simulator,
        experts: Experts,
        replay: Replay,
    ) -> None:
        self._policy, self._robot, self._simulator = policy, robot, simulator
        self._experts, self._replay = experts, replay
        self._count = len(simulator.qpos)
        self._penalty_names = list(settings.penalty_weights(robot.penalty_scales))
        self.schedule = ZSchedule(settings, policy, experts, self._count)
        self._episode_step = robot.episode_steps  # so that the first action starts an episode
        self._state: dict[str, Tensor] = {}

    def act(
        self, rng: np.random.Generator, generator: torch.Generator, *, at_random: bool
    ) -> tuple[Array, Tensor]:
        """The actions, where the simulator needs them, and the z behind them."""
        if self._episode_step >= self._robot.episode_steps:
            starts = self._robot.training_starts(*self._experts.states(self._count, rng), rng)
            self._state = self._state_of(self._simulator.reset(*starts))
            self._replay.begin(self._state)
            self._episode_step = 0
        z = self.schedule.at(self._episode_step, rng, generator)
        if at_random:
            actions = torch.from_numpy(rng.uniform(-1, 1, (self._count, self._robot.action_size))).float()
        else:
            mean = self._policy.act(self._state["observation"], z)
            noise = torch.randn(mean.shape, generator=generator, device=mean.device)
            # A diverged policy must not reach the simulator. The end of the iteration reports it.
            actions = perturb(mean, self._policy.settings.actor_std * noise).nan_to_num()
        return like(actions, self._simulator.qpos), z

    def step(self, actions: Array, z: Tensor) -> Array:
        """Returns how many simulations blew up, on the simulator's device."""
        step = self._simulator.step(actions)
        terminated = _floats(step.terminated)[:, None]
        penalties = [_floats(step.penalties[name])[:, None] for name in self._penalty_names]
        taken = {
            "z": z,
            "action": _floats(actions),
            "terminated": terminated,
            "penalties": torch.hstack(penalties) if penalties else terminated[:, :0],
        }
        self._state = self._state_of(step.observation)
        self._replay.add(taken, self._state)
        self._episode_step += 1
        return step.terminated.sum()

    def _state_of(self, observation: Observation) -> dict[str, Tensor]:
        return {
            "observation": self._policy.spaces.pack(observation),
            "qpos": _floats(self._simulator.qpos),
            "qvel": _floats(self._simulator.qvel),
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "episode_step": self._episode_step,
            "state": self._state,
            "simulator": self._simulator.state_dict(),
            "schedule": self.schedule.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._episode_step = state["episode_step"]
        self._simulator.load_state_dict(state["simulator"])
        self.schedule.load_state_dict(state["schedule"])
        self._state = {name: value.clone() for name, value in state["state"].items()}
        if self._state:
            self._replay.resume(self._state)


def _floats(array: Array) -> Tensor:
    return torch.as_tensor(array).to(torch.float32, copy=True)
