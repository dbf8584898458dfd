"""A stand-in for RoboEval, which is in no package registry: its names and habits, with no robot."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.spaces import Box, Dict

MODULES = (
    *("roboeval", "roboeval.action_modes", "roboeval.envs", "roboeval.envs.manipulation"),
    *("roboeval.robots.configs.panda", "roboeval.utils.observation_config"),
)


def install(monkeypatch):
    for name in MODULES:
        monkeypatch.setitem(sys.modules, name, sys.modules[__name__])


class BimanualPanda:
    pass


@dataclass
class JointPositionActionMode:
    floating_base: bool
    floating_dofs: list
    absolute: bool = False


@dataclass
class CameraConfig:
    name: str
    resolution: tuple = (128, 128)


@dataclass
class ObservationConfig:
    cameras: list


class StackTwoBlocksPositionAndOrientation(gym.Env):
    """It seeds numpy's global generator, draws at every step, and rewards only success."""

    metadata = {"render_modes": ["human", "rgb_array", "depth_array"], "render_fps": 500.0}  # noqa: RUF012
    action_space = Box(-1, 1, (16,))
    drawn = 0

    def __init__(
        self, action_mode, observation_config, render_mode=None, control_frequency=500, robot_cls=None
    ):
        self.observation_config, self.control_frequency = observation_config, control_frequency
        self.render_mode = render_mode
        cameras = observation_config.cameras
        scene = SimpleNamespace(flags=np.ones(mujoco.mjtRndFlag.mjNRNDFLAG, np.uint8))
        self.obs_renderers = {camera.resolution: SimpleNamespace(scene=scene) for camera in cameras}
        images = {f"rgb_{each.name}": Box(0, 255, (3, *each.resolution), np.uint8) for each in cameras}
        self.observation_space = Dict(
            proprioception=Box(-np.inf, np.inf, (36,)), proprioception_grippers=Box(0, 1, (2,)), **images
        )

    @property
    def success(self):
        return bool(self._place > 9)

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        self._place = np.random.uniform(1, 2)
        return self.get_observation(), {}

    def step(self, action=None, fast=False):
        self._place += 0.1 * float(action[0])
        info = {
            "subtask_progress": float(np.clip(self._place / 9, 0, 1)),
            "task_success": float(self.success),
        }
        return self.get_observation(), float(self.success), self.success, False, info

    def get_observation(self):
        state = {"proprioception": np.full(36, self._place, "f"), "proprioception_grippers": np.zeros(2, "f")}
        return state | self._get_visual_obs()

    def _get_visual_obs(self):
        StackTwoBlocksPositionAndOrientation.drawn += 1
        return {
            f"rgb_{camera.name}": np.full((3, *camera.resolution), 25 * self._place, np.uint8)
            for camera in self.observation_config.cameras
        }

    def render(self):
        raise TypeError("RoboEval's own render needs its fork of Gymnasium.")
