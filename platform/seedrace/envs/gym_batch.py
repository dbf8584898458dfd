"""Any Gymnasium environment with continuous actions, as a `Batch`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.wrappers import AddRenderObservation, OrderEnforcing, PassiveEnvChecker, TimeLimit

from seedrace.envs.batch import Outcome, Parts, is_image
from seedrace.envs.gym_episode import GymEpisode, Rules, Scoring, physics_of
from seedrace.envs.gym_spaces import ActionSpace, ObservationSpace
from seedrace.envs.rendering import Camera, render_poses
from seedrace.errors import InputError, SeedraceError

DEFAULT_MAX_STEPS = 1000
"""For an environment with no time limit of its own."""
AS_IT_IS = Scoring()


class GymBatch:
    """One environment per row, made when first needed. `make(**options)` builds one."""

    threads = 1

    def __init__(
        self, make: Callable[..., gym.Env], max_steps: int | None = None, scoring: Scoring = AS_IT_IS
    ) -> None:
        self._make = make
        self._envs = [first := _drawing_on_demand(make())]
        self._episodes: list[GymEpisode] = []
        for name in ("action_space", "observation_space"):
            if not isinstance(getattr(first, name, None), gym.Space):
                raise InputError(f"Its {name} must be one of gymnasium.spaces.")
        actions, observations = ActionSpace(first.action_space), ObservationSpace(first.observation_space)
        self.shapes, self.action_layout = observations.shapes, actions.layout
        self.action_low, self.action_high = actions.low, actions.high
        self.time_limit = _time_limit(first)
        self.max_steps = min(max_steps or self.time_limit or DEFAULT_MAX_STEPS, self.time_limit or 2**63)
        self.control_rate = _control_rate(first)
        self.fps = self.control_rate or 30.0
        self.reports_success = False
        self.running_normalisers = list(_running_normalisers(first))
        self._rules = Rules(observations, actions, self.max_steps, scoring)
        # A snapshot is float64 numbers, which leave no room for images or a latched success.
        self._restorable = all(hasattr(_core(first), name) for name in ("snapshot", "restore")) and not (
            scoring.latch_success or any(map(is_image, self.shapes.values()))
        )

    def reset(self, seeds: Sequence[int]) -> None:
        self._envs += [_drawing_on_demand(self._make()) for _ in range(len(seeds) - len(self._envs))]
        self._episodes = [
            GymEpisode(env, int(seed), self._rules) for env, seed in zip(self._envs, seeds, strict=False)
        ]

    def running(self) -> np.ndarray:
        return np.flatnonzero([episode.outcome is None for episode in self._episodes])

    def observe(self, rows: np.ndarray, names: Sequence[str]) -> Parts:
        return {name: np.array([self._episodes[row].part(name) for row in rows]) for name in names}

    def step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        taken = np.zeros(len(rows), int)
        usable = np.isfinite(actions).all(axis=-1).tolist()
        for index, row in enumerate(rows.tolist()):
            episode = self._episodes[row]
            before = episode.steps
            for action, finite in zip(actions[index], usable[index], strict=True):
                episode.step(action, finite)
                if episode.outcome:
                    self.reports_success |= episode.reports_success
                    break
            taken[index] = episode.steps - before
        return taken

    def outcome(self, row: int) -> Outcome | None:
        return self._episodes[row].outcome

    def snapshot(self, rows: np.ndarray) -> list[np.ndarray] | None:
        if not self._restorable:
            return None
        chosen = (self._episodes[row] for row in rows)
        return [
            np.hstack([[at.steps, at.reward], *at.observation.values(), _core(at.env).snapshot()])
            for at in chosen
        ]

    def restore(self, row: int, snapshot: np.ndarray) -> None:
        ends = np.cumsum([2, *map(math.prod, self.shapes.values())])
        (steps, reward), *parts, state = np.split(snapshot, ends)
        episode = self._episodes[row]
        episode.observation = {name: part.astype("f") for name, part in zip(self.shapes, parts, strict=True)}
        episode.steps, episode.reward = int(steps), float(reward)
        _core(episode.env).restore(state.copy())

    def film(self, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
        if physics_of(self._envs[0]):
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
            for action in actions:
                env.step(self._rules.actions.unflatten(action))
                yield

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _drawing_on_demand(env: gym.Env) -> gym.Env:
    """Makes Gymnasium's wrapper for pixels hand on its `render` function, where it would call it."""
    wrapper: Any = _core(env)
    if type(wrapper) is AddRenderObservation:
        vars(wrapper)["render"] = lambda: wrapper.env.render
    return env


def _running_normalisers(env: gym.Env) -> Iterator[str]:
    """The wrappers that rescale rewards or observations by statistics that they keep updating."""
    while isinstance(env, gym.Wrapper):
        if {"return_rms", "obs_rms"} & set(vars(env)) and getattr(env, "update_running_mean", True):
            yield type(env).__name__
        env = env.env


def _time_limit(env: gym.Env) -> int | None:
    return env.get_wrapper_attr("_max_episode_steps") if env.has_wrapper_attr("_max_episode_steps") else None


def _control_rate(env: gym.Env) -> float | None:
    """Gymnasium's `render_fps` is a frame a step. RoboEval's is the rate of its physics instead."""
    if env.has_wrapper_attr("control_frequency"):
        return float(env.get_wrapper_attr("control_frequency"))
    rate = env.metadata.get("render_fps")
    return float(rate) if rate else None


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
