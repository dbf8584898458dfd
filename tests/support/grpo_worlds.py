"""Environments as people write them, sound and unsound. Importing this loads no torch."""

import os
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict


class Walk(gym.Env):
    """Walk to the origin. `on_reset` and `on_step` name functions below that spoil what it returns."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-1, 1, (2,))

    def __init__(self, on_reset=None, on_step=None):
        self.on_reset, self.on_step = (
            SPOILERS.get(name, lambda env, *all_: all_) for name in (on_reset, on_step)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1, 2), 0
        return self.on_reset(self, self.observe(), {})

    def step(self, action):
        assert self.action_space.contains(action), action
        self.x, self.t = self.x + 0.1 * self.velocity(action), self.t + 1
        return self.on_step(self, self.observe(), -float(np.linalg.norm(self.x)), False, False, {})

    def velocity(self, action):
        return action

    def observe(self):
        return self.x.astype("f")


SPOILERS = {
    "no info": lambda env, x, info: x,
    "four values": lambda env, x, reward, *rest: (x, reward, False, {}),
    "list info": lambda env, *rest: (*rest[:4], []),
    "too short": lambda env, x, *rest: (x[:1], *rest),
    "array reward": lambda env, x, reward, *rest: (x, np.array([reward]), *rest),
    "two rewards": lambda env, x, reward, *rest: (x, np.array([reward, reward]), *rest),
    "no reward": lambda env, x, reward, *rest: (x, None, *rest),
    "nan reward": lambda env, x, reward, *rest: (x, np.nan, *rest),
    "always inf": lambda env, x, *rest: (np.float32([x[0], np.inf]), *rest),
    "sometimes inf": lambda env, x, *rest: (np.float32([x[0], np.inf if x[0] > 0.5 else x[1]]), *rest),
    "noisy reward": lambda env, x, reward, *rest: (x, reward + np.random.normal(), *rest),
    "late wind": lambda env, x, *rest: (x + np.float32(np.random.normal() * (env.t > 3)), *rest),
    "barren": lambda env, x, reward, *rest: (x, 0.0, *rest),
    "brief success": lambda env, *rest: (*rest[:4], {"success": np.array([env.t == 2])}),
    "one success": lambda env, *rest: (*rest[:4], {"is_success": True} if env.t == 2 else {}),
    "graded": lambda env, x, reward, *rest: (x, 0.0, False, False, {"progress": max(0, 1 + reward / 2)}),
    "done": lambda env, x, *rest: (x, 7.0, True, False, {"progress": 0.5, "success": True}),
    "percent": lambda env, *rest: (*rest[:4], {"progress": 50}),
    "raises": lambda env, *rest: 1 / 0,
    "raises in a child": lambda env, *rest: rest if os.environ["PARENT"] == str(os.getpid()) else 1 / 0,
    "exits in a child": lambda env, *rest: rest if os.environ["PARENT"] == str(os.getpid()) else os._exit(3),
}


class Unseeded(Walk):
    def reset(self):
        return np.zeros(2, "f")


class DictActions(Walk):
    action_space = Dict(move=Box(-1, 1, (2,)), rest=gym.spaces.Tuple([Box(0, 1, (1, 1), np.float64)]))

    def velocity(self, action):
        return action["move"]


class Float64Bounds(Walk):
    action_space = Box(-0.1, 0.3, (2,), np.float64)


class Unbounded(Walk):
    action_space = Box(np.float32([-1, -np.inf]), np.float32([1, np.inf]))


def normalised(wrapper, frozen=False):
    env = getattr(gym.wrappers, wrapper)(Walk())
    env.update_running_mean = not frozen
    return env


class Seeing(Walk):
    """Two cameras that show the position and the time, one of them with channels first."""

    observation_space = Dict(
        proprioception=Box(-np.inf, np.inf, (2,)),
        rgb_head=Box(0, 255, (3, 40, 64), np.uint8),
        wrist=Box(0, 255, (32, 32, 3), np.uint8),
    )
    action_space = Box(-np.inf, np.inf, (2,))

    def observe(self):
        def picture(height, width):
            down, across = np.mgrid[-2 : 2 : height * 1j, -2 : 2 : width * 1j]
            spot = np.exp(-((down - self.x[0]) ** 2) - (across - self.x[1]) ** 2)
            return (spot[..., None] * [250, 120, 30] + [0, 0, 25 * self.t]).astype(np.uint8)

        head = picture(40, 64).transpose(2, 0, 1)
        return {"proprioception": self.x.astype("f"), "rgb_head": head, "wrist": picture(32, 32)}


class OnDemand(Seeing):
    """The same, but it draws a camera only when asked, and counts how often."""

    drawn = 0

    def observe(self):
        cameras = {name: partial(self.draw, name) for name in ("rgb_head", "wrist")}
        return {"proprioception": self.x.astype("f")} | cameras

    def draw(self, name):
        OnDemand.drawn += 1
        return super().observe()[name]


class Heavy(Walk):
    def __init__(self):
        super().__init__()
        self.meshes = np.ones(40 * 2**20, np.uint8)


class Picture(Walk):
    observation_space = Box(0, 255, (4, 4, 3), np.uint8)

    def observe(self):
        return np.full((4, 4, 3), 200, np.uint8)


def drawing(how):
    if how == "gymnasium":
        env = gym.make("InvertedPendulum-v5", render_mode="rgb_array", width=16, height=16)
        return gym.wrappers.AddRenderObservation(env)
    import mujoco

    env = gym.make("InvertedPendulum-v5")
    env.renderer = mujoco.Renderer(env.unwrapped.model, 16, 16)
    return env


def walk(name="Walk", **env_kwargs):
    """Params for the environment `name` of this module."""
    small = {"max_steps": 5, "groups": 4, "group_size": 3, "eval": {"episodes": 4}}
    return {"env": f"{__name__}:{name}", "env_kwargs": env_kwargs} | small


def record(env, episodes=3, steps=4):
    """The observations and the actions of each episode of a controller that heads for the origin."""
    for seed in range(episodes):
        seen, actions = [env.reset(seed=seed)[0]], []
        for _ in range(steps):
            actions.append(np.float32(-env.x * [1, 0.01]))
            seen.append(env.step(actions[-1])[0])
        yield seen[:-1], actions


class Aim(gym.Env):
    """One shot at a target from -1 to 1. An action of `unit` lands at 1, and only a hit is rewarded."""

    observation_space = Box(-1, 1, (1,))
    action_space = Box(-np.inf, np.inf, (1,))

    def __init__(self, unit, tolerance):
        self.unit, self.tolerance = unit, tolerance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype("f")
        return self.target, {}

    def step(self, action):
        hit = bool(abs(action[0] / self.unit - self.target[0]) < self.tolerance)
        return self.target, float(hit), True, False, {"success": hit}
