"""StackTwoBlocks for Gymnasium: `gymnasium.make("seedrace.envs.stacking.env:StackTwoBlocks-v0")`."""

from typing import Any

import gymnasium as gym
import numpy as np

from seedrace.envs.batch import Shape, is_image, replay
from seedrace.envs.rendering import render_poses
from seedrace.envs.stacking.observation import LAYOUT
from seedrace.envs.stacking.scene import CAMERA
from seedrace.envs.stacking.task import MAX_STEPS, NAME, StackTwoBlocks

_ONLY_ROW = np.array([0])


class StackTwoBlocksEnv(gym.Env):
    """A batch of one. The whole reward comes with the last step, whose `info["end"]` gives the reason."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(StackTwoBlocks.fps)}  # noqa: RUF012

    def __init__(
        self, max_steps: int = MAX_STEPS, render_mode: str | None = None, cameras: int | None = None
    ) -> None:
        self.render_mode = render_mode
        self._task = StackTwoBlocks(max_steps, cameras=cameras)
        self.action_space = gym.spaces.Box(self._task.action_low, self._task.action_high)
        parts = [(name, _space(shape)) for name, shape in self._task.shapes.items()]
        self.observation_space = gym.spaces.Dict(parts) if cameras else _space((sum(LAYOUT.values()),))

    def _observe(self) -> Any:
        if isinstance(self.observation_space, gym.spaces.Box):
            return self._task.state(_ONLY_ROW)[0]
        return {
            name: rows[0] for name, rows in self._task.observe(_ONLY_ROW, list(self._task.shapes)).items()
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._task.reset([int(self.np_random.integers(2**31)) if seed is None else seed])
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        replay(self._task, 0, np.asarray(action, np.float32)[None])
        observation = self._observe()
        info = {"progress": self._task.progress(0), "is_success": False}
        if (outcome := self._task.outcome(0)) is None:
            return observation, 0.0, False, False, info
        ending = {"end": outcome.end, "is_success": outcome.success, "unhealthy": outcome.end == "unhealthy"}
        terminated = outcome.end in ("success", "fail")
        return observation, outcome.reward, terminated, not terminated, info | ending

    def snapshot(self) -> np.ndarray:
        return self._task.snapshot(_ONLY_ROW)[0]

    def restore(self, snapshot: np.ndarray) -> None:
        self._task.restore(0, snapshot)

    def render(self) -> Any:
        """Starts a renderer for the one frame, which takes about a second. `film` draws whole episodes."""
        if self.render_mode is None:
            return None
        (frame,) = render_poses(self._task.model, self._task.poses(), camera=CAMERA)
        return frame

    def close(self) -> None:
        self._task.close()


def _space(shape: Shape) -> gym.spaces.Box:
    return (
        gym.spaces.Box(0, 255, shape, np.uint8) if is_image(shape) else gym.spaces.Box(-np.inf, np.inf, shape)
    )


gym.register(f"{NAME}-v0", entry_point=f"{__name__}:StackTwoBlocksEnv")
