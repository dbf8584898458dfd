"""Tiny environments and policies, named by import path as a user's would be."""

import gymnasium as gym
import numpy as np
import torch

from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.trainer import GrpoTrainer
from seedrace.trainers.interface import RunContext, SweepInfo

POINT = {
    "env": "tests.support.grpo:Point",
    "max_steps": 8,
    "groups": 4,
    "group_size": 4,
    "eval": {"episodes": 8},
}
STACKING = {
    "env": "StackTwoBlocks",
    "max_steps": 14,
    "chunk": 4,
    "groups": 2,
    "group_size": 2,
    "noise": 0.5,
    "eval": {"episodes": 2},
}


def make_trainer(folder, params, *, seed=0, iterations=4, notices=None, **run):
    listener = (notices if notices is not None else []).append
    run = {"folder": folder, "cache": folder / "cache", "base": folder, "listener": listener} | run
    return GrpoTrainer(GrpoParams(**params), RunContext(seed=seed, iterations=iterations, **run))


def plan(*configs, **sweep):
    return GrpoTrainer.plan(SweepInfo(configs=[GrpoParams(**one) for one in configs], iterations=10, **sweep))


def poison(trainer):
    next(trainer.policy.parameters()).data.fill_(np.nan)


def repeatable(metrics):
    return {name: value for name, value in metrics.items() if not name.startswith("perf/")}


class Point(gym.Env):
    """Walk to a goal on a line. It has Dict observations, lopsided action bounds and no time limit."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Dict(
        goal=gym.spaces.Box(-9, 9, (1,)), position=gym.spaces.Box(-9, 9, (1,))
    )
    action_space = gym.spaces.Box(-2, 3, (1,))

    def __init__(self, explode_at=None, reports_success=True, seeded=True, render_mode=None):
        self.explode_at, self.reports_success, self.seeded = explode_at, reports_success, seeded
        self.calls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.position, self.goal = 0.0, self.np_random.uniform(0.3, 0.7)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.calls += 1
        self.position += 0.1 * float(action[0])
        if self.explode_at is not None and self.position > self.explode_at:
            self.position = np.nan
        distance = abs(self.goal - self.position)
        info = {"is_success": distance < 0.1} if self.reports_success else {}
        return self._observe(), -distance, self.position < -0.5, False, info

    def _observe(self):
        return {"position": np.float32([self.position]), "goal": np.float32([self.goal])}

    def render(self):
        return np.full((16, 16, 3), 100 + 100 * self.position, np.uint8)


class RestorablePoint(Point):
    def snapshot(self):
        return np.array([self.position, self.goal])

    def restore(self, snapshot):
        self.position, self.goal = snapshot.tolist()


class Linear(torch.nn.Module):
    def __init__(self, observation_size, action_size, chunk, gain=1.0):
        super().__init__()
        self.layer = torch.nn.Linear(observation_size, chunk * action_size)
        self.unused = torch.nn.Parameter(torch.ones(1))
        self.gain, self.chunk = gain, chunk

    def forward(self, observations):
        return self.gain * self.layer(observations).unflatten(-1, (self.chunk, -1))


def flat_policy(observation_size, action_size, chunk):
    return torch.nn.Linear(observation_size, action_size)
