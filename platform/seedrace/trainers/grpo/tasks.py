"""From the `env` param to a batch of episodes."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym

from seedrace.envs.batch import Batch
from seedrace.envs.gym_batch import GymBatch
from seedrace.envs.gym_episode import OLD_API, Scoring
from seedrace.envs.gym_processes import ParallelGymBatch
from seedrace.envs.rendering import ADVICE, choose_back_end
from seedrace.envs.stacking.cameras import MAX_SIZE
from seedrace.envs.stacking.task import NAME as STACKING
from seedrace.envs.stacking.task import StackTwoBlocks
from seedrace.errors import InputError, ParamError, SeedraceError, suggest
from seedrace.trainers.registry import import_object


@dataclass(frozen=True)
class Task:
    """All that decides what a seed and its actions lead to."""

    env: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    latch_success: bool = False
    reward: Literal["env", "progress"] = "env"

    @property
    def is_stacking(self) -> bool:
        return self.env in (STACKING, f"{STACKING}-v0")

    @property
    def imports_a_module(self) -> bool:
        return ":" in self.env

    def build(self, base: Path = Path(), threads: int = 1) -> Batch:
        if self.is_stacking:
            return StackTwoBlocks(self.max_steps, threads, self._cameras())
        if self.imports_a_module or "render_mode" in self.env_kwargs:
            choose_back_end()
        try:
            scoring = Scoring(self.latch_success, self.reward)
            arguments = (partial(self._make, self._factory(base)), self.max_steps, scoring)
            return ParallelGymBatch(*arguments, threads) if threads > 1 else GymBatch(*arguments)
        except ParamError:
            raise
        except InputError as error:
            raise ParamError("env", f"Cannot use '{self.env}'. {error}") from error

    def _cameras(self) -> int | None:
        size = self.env_kwargs.get("cameras")
        if set(self.env_kwargs) - {"cameras"}:
            raise ParamError(
                "env_kwargs", f"{STACKING} takes only `cameras`. Its step budget is `max_steps`."
            )
        if size is not None and not (type(size) is int and 8 <= size <= MAX_SIZE):
            raise ParamError(
                "env_kwargs.cameras", f"Give the side of an image in pixels, from 8 to {MAX_SIZE}."
            )
        return size

    def _factory(self, base: Path) -> Callable[..., Any]:
        # Gymnasium's own `module:Name-v0` imports a module that registers the id.
        module, _, name = self.env.rpartition(":")
        if module and name.isidentifier():
            return import_object(self.env, base)
        if module:
            import_object(f"{module}:__name__", base)
        specs = [spec for known, spec in gym.registry.items() if name in (known, known.rpartition("-v")[0])]
        if not specs:
            advice = suggest(name, [STACKING, *gym.registry])
            raise InputError(f"It is not a registered Gymnasium id. {advice} Your own is module:factory.")
        limit = {"max_episode_steps": self.max_steps} if self.max_steps else {}
        # The spec itself, since a process that steps the environment has not seen it registered.
        return partial(
            gym.make, max(specs, key=lambda spec: spec.version or 0), disable_env_checker=True, **limit
        )

    def _make(self, factory: Callable[..., Any], **options: Any) -> gym.Env:
        try:
            with warnings.catch_warnings(action="ignore"):  # They would repeat for every episode of a batch.
                env = factory(**(self.env_kwargs | options))
        except Exception as error:
            key = "env_kwargs" if self.env_kwargs and isinstance(error, TypeError | ValueError) else "env"
            raise ParamError(key, f"Making '{self.env}' failed: {explained(error)}") from error
        if not isinstance(env, gym.Env):
            hint = (
                f" {OLD_API}" if any(kind.__module__.startswith("gym.") for kind in type(env).mro()) else ""
            )
            raise InputError(f"It returned {type(env).__name__}, and must return one gymnasium.Env.{hint}")
        return env


def explained(error: Exception) -> str:
    """An exception from the user's environment, in a line."""
    if isinstance(error, SeedraceError):
        return str(error)
    cause = str(error).partition(" was raised from the environment creator")[0]
    advice = f" {ADVICE}" if re.search("OpenGL|GLFW|EGL|OSMesa|gladLoadGL", cause) else ""
    return f"{type(error).__name__}: {cause}{advice}"
