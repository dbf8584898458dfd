"""RoboEval's block stacking as GRPO takes it. For another of its tasks, change the base class."""

from functools import cache

import mujoco
import numpy as np
from roboeval.action_modes import JointPositionActionMode
from roboeval.envs.manipulation import StackTwoBlocksPositionAndOrientation
from roboeval.robots.configs.panda import BimanualPanda
from roboeval.utils.observation_config import CameraConfig, ObservationConfig


class Stack(StackTwoBlocksPositionAndOrientation):
    def __init__(
        self,
        cameras=("head",),
        pixels=256,
        control_frequency=20,
        shadows=True,
        render_mode=None,
        **action_mode,
    ):
        # `seedrace play` builds a copy with a render mode, which is filmed from outside.
        cameras = ["external"] if render_mode else cameras
        super().__init__(
            action_mode=JointPositionActionMode(floating_base=True, floating_dofs=[], **action_mode),
            observation_config=ObservationConfig(
                cameras=[CameraConfig(name, resolution=(pixels, pixels)) for name in cameras]
            ),
            robot_cls=BimanualPanda,
            control_frequency=control_frequency,
            render_mode=render_mode,
        )
        if not shadows:  # Without a GPU, these are most of a frame's cost.
            for renderer in self.obs_renderers.values():
                renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
                renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def _get_visual_obs(self):
        """A function in place of each image, which seedrace calls only for a frame that the policy reads."""
        draw_all = cache(super()._get_visual_obs)
        names = [f"rgb_{camera.name}" for camera in self.observation_config.cameras]
        return {name: lambda name=name: draw_all()[name] for name in names}

    def step(self, action):
        # RoboEval has no time limit, and truncates only when its physics is unstable.
        observation, reward, terminated, unstable, info = super().step(action)
        outcome = {
            "success": self.success,
            "progress": info.get("subtask_progress", 0),
            "unhealthy": unstable,
        }
        return observation, reward, terminated, unstable, info | outcome

    def render(self):
        return np.moveaxis(super()._get_visual_obs()["rgb_external"], 0, -1)
