"""From the `env` param to a batch of episodes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from seedrace.envs.batch import Batch
from seedrace.envs.gym_batch import GymBatch
from seedrace.envs.stacking.task import NAME as STACKING
from seedrace.envs.stacking.task import StackTwoBlocks
from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.registry import import_object


@dataclass(frozen=True)
class Task:
    """All that decides what a seed and its actions lead to."""

    env: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None

    @property
    def is_stacking(self) -> bool:
        return self.env in (STACKING, f"{STACKING}-v0")

    @property
    def imports_a_module(self) -> bool:
        return ":" in self.env

    def build(self, base: Path = Path(), threads: int = 1) -> Batch:
        if self.is_stacking:
            if self.env_kwargs:
                raise ParamError("env_kwargs", f"{STACKING} takes none. Its step budget is `max_steps`.")
            return StackTwoBlocks(self.max_steps, threads)
        try:
            return GymBatch(partial(self._make, self._factory(base)), self.max_steps)
        except ParamError:
            raise
        except InputError as error:
            raise ParamError("env", f"Cannot use '{self.env}'. {error}") from error

    def _factory(self, base: Path) -> Callable[..., Any]:
        # Gymnasium's own `module:Name-v0` imports a module that registers the id.
        module, _, name = self.env.rpartition(":")
        if module and name.isidentifier():
            return import_object(self.env, base)
        if module:
            import_object(f"{module}:__name__", base)
        if not any(name in (known, known.rpartition("-v")[0]) for known in gym.registry):
            advice = suggest(name, [STACKING, *gym.registry])
            raise InputError(f"It is not a registered Gymnasium id. {advice} Your own is module:factory.")
        limit = {"max_episode_steps": self.max_steps} if self.max_steps else {}
        return partial(gym.make, name, disable_env_checker=True, **limit)

    def _make(self, factory: Callable[..., Any], **options: Any) -> gym.Env:
        try:
            with warnings.catch_warnings(action="ignore"):  # They would repeat for every episode of a batch.
                env = factory(**(self.env_kwargs | options))
        except Exception as error:
            key = "env_kwargs" if self.env_kwargs and isinstance(error, TypeError | ValueError) else "env"
            cause = str(error).partition(" was raised from the environment creator")[0]
            raise ParamError(key, f"Making '{self.env}' failed: {type(error).__name__}: {cause}") from error
        if not isinstance(env, gym.Env):
            raise InputError(f"It returned {type(env).__name__}, and must return one gymnasium.Env.")
        return env
