"""Any Gymnasium environment with continuous actions, as a `Batch`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from seedrace.envs.batch import End, Outcome
from seedrace.envs.rendering import Camera, render_poses
from seedrace.errors import InputError, SeedraceError

DEFAULT_MAX_STEPS = 1000
"""For an environment with no time limit of its own."""
_DIVERGED = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
"""MuJoCo's warnings for a bad position, velocity or acceleration."""


@dataclass
class _Episode:
    observation: np.ndarray
    divergences: np.ndarray
    """A live view of MuJoCo's counters. It resets a diverged simulation and carries on, so only they tell."""
    steps: int = 0
    reward: float = 0.0
    outcome: Outcome | None = None


class GymBatch:
    """One environment per row, made when first needed. `make(**options)` builds one."""

    threads = 1

    def __init__(self, make: Callable[..., gym.Env], max_steps: int | None = None) -> None:
        self._make = make
        self._envs = [first := make()]
        self._episodes: list[_Episode] = []
        actions = first.action_space
        if not isinstance(actions, gym.spaces.Box) or not np.issubdtype(str(actions.dtype), np.floating):
            raise InputError(f"Its actions are {actions}, and GRPO needs continuous ones: a Box of floats.")
        self._actions, self._observations = actions, first.observation_space
        self.layout = _layout(first.observation_space)
        self.action_low, self.action_high = actions.low.ravel(), actions.high.ravel()
        self.time_limit = _time_limit(first)
        self.max_steps = min(max_steps or self.time_limit or DEFAULT_MAX_STEPS, self.time_limit or 2**63)
        self.fps = float(first.metadata.get("render_fps") or 30)
        self.reports_success = False
        self._restorable = all(hasattr(_core(first), name) for name in ("snapshot", "restore"))
        self._is_mujoco = isinstance(getattr(first.unwrapped, "data", None), mujoco.MjData)

    def reset(self, seeds: Sequence[int]) -> None:
        self._envs += [self._make() for _ in range(len(seeds) - len(self._envs))]
        self._episodes = [
            _Episode(self._flatten(env.reset(seed=int(seed))[0]), self._divergences(env))
            for env, seed in zip(self._envs, seeds, strict=False)
        ]

    def _divergences(self, env: Any) -> np.ndarray:
        counters = env.unwrapped.data.warning.number[_DIVERGED] if self._is_mujoco else np.zeros(0)
        counters[:] = 0
        return counters

    def running(self) -> np.ndarray:
        return np.flatnonzero([episode.outcome is None for episode in self._episodes])

    def observe(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self._episodes[row].observation for row in rows])

    def step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        taken = np.zeros(len(rows), int)
        usable = np.isfinite(actions).all(axis=-1).tolist()
        shaped = actions.astype(self._actions.dtype).reshape(*actions.shape[:2], *self._actions.shape)
        for index, row in enumerate(rows.tolist()):
            episode = self._episodes[row]
            before = episode.steps
            for action, finite in zip(shaped[index], usable[index], strict=True):
                episode.steps += 1
                ending = self._advance(self._envs[row], episode, action) if finite else ("unhealthy", 0.0)
                if ending:
                    episode.outcome = Outcome(ending[0], episode.steps, episode.reward, ending[1])
                    break
            taken[index] = episode.steps - before
        return taken

    def _advance(self, env: Any, episode: _Episode, action: np.ndarray) -> tuple[End, float] | None:
        """One step. If it is the last: the end reason and the progress."""
        raw, reward, terminated, truncated, info = env.step(action)
        observation = self._flatten(raw)
        if any(episode.divergences.tolist()) or not math.isfinite(float(reward) + observation.sum()):
            return "unhealthy", 0.0
        episode.observation = observation
        episode.reward += float(reward)
        if not (terminated or truncated or episode.steps >= self.max_steps):
            return None
        success = info.get("is_success", info.get("success"))
        self.reports_success |= success is not None
        end: End = "success" if success else "fail" if terminated else "budget"
        return "unhealthy" if info.get("unhealthy") else end, float(info.get("progress", bool(success)))

    def _flatten(self, observation: Any) -> np.ndarray:
        if not isinstance(self._observations, gym.spaces.Box):
            observation = gym.spaces.flatten(self._observations, observation)
        return np.array(observation, np.float32).ravel()

    def outcome(self, row: int) -> Outcome | None:
        return self._episodes[row].outcome

    def snapshot(self, rows: np.ndarray) -> list[np.ndarray] | None:
        if not self._restorable:
            return None
        chosen = ((self._episodes[row], _core(self._envs[row])) for row in rows)
        return [np.hstack([[at.steps, at.reward], at.observation, env.snapshot()]) for at, env in chosen]

    def restore(self, row: int, snapshot: np.ndarray) -> None:
        (steps, reward), observation, state = np.split(snapshot, [2, 2 + sum(self.layout.values())])
        episode = self._episodes[row]
        episode.observation, episode.steps, episode.reward = (
            observation.astype("f"),
            int(steps),
            float(reward),
        )
        _core(self._envs[row]).restore(state.copy())

    def film(self, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
        if self._is_mujoco:
            env: Any = self._make()
            poses = np.array([env.unwrapped.data.qpos.copy() for _ in self._act_out(env, seed, actions)])
            return render_poses(env.unwrapped.model, poses, camera=_camera(env.unwrapped))
        if "rgb_array" not in self._envs[0].metadata.get("render_modes", ()):
            raise SeedraceError("The environment cannot be drawn: it needs the render mode 'rgb_array'.")
        try:
            env = self._make(render_mode="rgb_array")
            return iter([np.array(env.render()) for _ in self._act_out(env, seed, actions)])
        except gym.error.DependencyNotInstalled as error:
            raise SeedraceError(f"The environment cannot be drawn: {error}") from error

    def _act_out(self, env: gym.Env, seed: int, actions: np.ndarray) -> Iterator[None]:
        """Pauses at each state of an episode."""
        with env:
            env.reset(seed=seed)
            yield
            for action in actions.astype(self._actions.dtype):
                env.step(action.reshape(self._actions.shape))
                yield

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _layout(space: gym.Space, name: str = "") -> dict[str, int]:
    """The parts of an observation in the order that `gym.spaces.flatten` joins them."""
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        parts = space.spaces.items() if isinstance(space.spaces, Mapping) else enumerate(space.spaces)
        layouts = (_layout(part, f"{name}.{key}".lstrip(".")) for key, part in parts)
        return {key: size for layout in layouts for key, size in layout.items()}
    if not space.is_np_flattenable:
        raise InputError(
            f"Its observation holds {space}, which has no fixed size. Wrap it to leave that out."
        )
    return {name or "observation": gym.spaces.flatdim(space)}


def _time_limit(env: gym.Env) -> int | None:
    return env.get_wrapper_attr("_max_episode_steps") if env.has_wrapper_attr("_max_episode_steps") else None


def _core(env: gym.Env) -> Any:
    """Inside the wrappers of `gym.make`. Any other wrapper may hold state that a snapshot would miss."""
    while isinstance(env, TimeLimit | OrderEnforcing | PassiveEnvChecker):
        env = env.env
    return env


def _camera(env: Any) -> Camera:
    """The view that Gymnasium would show."""
    if mujoco.mj_name2id(env.model, mujoco.mjtObj.mjOBJ_CAMERA, "track") >= 0:
        return "track"
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(env.model, camera)
    renderer = getattr(env, "mujoco_renderer", None)
    for name, value in (getattr(renderer, "default_cam_config", None) or {}).items():
        setattr(camera, name, value)
    return camera
