"""One episode of a Gymnasium environment: what `reset` and `step` return, checked and added up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import mujoco
import numpy as np

from seedrace.envs.batch import End, Outcome, Parts, digest_of
from seedrace.envs.gym_spaces import ActionSpace, ObservationSpace
from seedrace.envs.stacking.reward import episode_reward
from seedrace.errors import InputError

OLD_API = "That is the Gym API from before 0.26: port the environment, or wrap it with shimmy."
_DIVERGED = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
"""MuJoCo's warnings for a bad position, velocity or acceleration."""


@dataclass(frozen=True)
class Scoring:
    latch_success: bool = False
    """Whether a success at any step counts."""
    reward: Literal["env", "progress"] = "env"
    """What an episode's return is made from."""


@dataclass(frozen=True)
class Rules:
    observations: ObservationSpace
    actions: ActionSpace
    max_steps: int
    scoring: Scoring


class GymEpisode:
    def __init__(self, env: Any, seed: int, rules: Rules) -> None:
        self.env, self.rules = env, rules
        self.steps, self.reward = 0, 0.0
        self.outcome: Outcome | None = None
        self.reports_success = self._succeeded = False
        self.observation, self._undrawn = rules.observations.split(_reset(env, seed))
        self._physics = physics_of(env)
        # MuJoCo resets a diverged simulation and carries on, so only its counters tell. This is a live view.
        self._divergences = self._physics.warning.number[_DIVERGED] if self._physics else np.zeros(0)
        self._divergences[:] = 0
        # Every episode has a first step. This one's ends it, and the policy sees zeros meanwhile.
        self._fault_at_reset = _not_finite(self.observation)
        if self._fault_at_reset:
            self.observation = {
                name: np.nan_to_num(part, posinf=0, neginf=0) for name, part in self.observation.items()
            }

    def part(self, name: str) -> np.ndarray:
        """Of the present observation. An image that is drawn on demand is drawn now."""
        return self._undrawn[name]() if name in self._undrawn else self.observation[name]

    def step(self, action: np.ndarray, finite: bool) -> None:
        self.steps += 1
        if self._fault_at_reset:
            self._end("unhealthy", fault=f"{self._fault_at_reset} at reset")
        elif not finite:
            self._end("unhealthy", fault="an action was not finite")
        else:
            self._advance(*_step(self.env, self.rules.actions.unflatten(action)))

    def _advance(self, raw: Any, reward: Any, terminated: Any, truncated: Any, info: Mapping) -> None:
        observation, self._undrawn = self.rules.observations.split(raw)
        reward = _number(reward, "The reward")
        if any(self._divergences.tolist()):
            self._end("unhealthy", fault="MuJoCo became unstable")
            return
        if fault := _not_finite(observation) if math.isfinite(reward) else f"the reward was {reward}":
            self._end("unhealthy", fault=fault)
            return
        self.observation = observation
        self.reward += reward
        success = info.get("is_success", info.get("success"))
        if success is not None:
            self.reports_success = True
            success = bool(_number(success, "The success in `info`"))
            self._succeeded |= success
        if terminated or truncated or self.steps >= self.rules.max_steps:
            success = self._succeeded if self.rules.scoring.latch_success else bool(success)
            progress = _number(info.get("progress", success), "The progress in `info`")
            if self.rules.scoring.reward == "progress" and not ("progress" in info and 0 <= progress <= 1):
                raise InputError(
                    '`reward: progress` needs info["progress"], from 0 to 1, in the last step of every '
                    f"episode. It was {info.get('progress', 'absent')}."
                )
            if info.get("unhealthy"):
                self._end("unhealthy", progress, 'info["unhealthy"] was true')
            else:
                self._end("success" if success else "fail" if terminated else "budget", progress)

    def _end(self, end: End, progress: float = 0.0, fault: str = "") -> None:
        state = [part for part in self.observation.values() if part.ndim == 1]
        state += [self._physics.qpos, self._physics.qvel] if self._physics else []
        # Pixels differ between graphics drivers, so they count only where there is nothing else.
        digest = digest_of(*(state or map(self.part, self.rules.observations.shapes)))
        lost = self._succeeded and end in ("fail", "budget")
        if self.rules.scoring.reward == "progress":
            # With no penalty for time, which would rank a quick failure above a longer try that got further.
            self.reward = episode_reward(end, progress, behaviour=1.0, budget_used=0.0)
        self.outcome = Outcome(end, self.steps, self.reward, progress, digest, fault, lost)


def physics_of(env: Any) -> mujoco.MjData | None:
    data = getattr(env.unwrapped, "data", None)
    return data if isinstance(data, mujoco.MjData) else None


def _reset(env: Any, seed: int) -> Any:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if not any(f"unexpected keyword argument '{name}'" in str(error) for name in ("seed", "options")):
            raise
        raise InputError(f"reset() must take `seed` and `options`. {OLD_API}") from error
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
        raise InputError(f"reset() must return (observation, info), and returned no info. {OLD_API}")
    return result[0]


def _step(env: Any, action: Any) -> tuple[Any, Any, Any, Any, Mapping]:
    result = env.step(action)
    count = len(result) if isinstance(result, tuple | list) else 1
    if count != 5 or not isinstance(result[4], Mapping):
        found = f"an info of type {type(result[4]).__name__}" if count == 5 else f"{count} values"
        raise InputError(
            "step() must return (observation, reward, terminated, truncated, info), "
            f"and returned {found}. {OLD_API if count == 4 else ''}".rstrip()
        )
    return result


def _number(value: Any, what: str) -> float:
    try:
        return float(value if isinstance(value, float | int) else np.asarray(value).item())
    except (TypeError, ValueError) as error:
        found = f"has shape {np.shape(value)}" if np.ndim(value) else f"is {value!r}"
        raise InputError(f"{what} must be one number, and {found}.") from error


def _not_finite(observation: Parts) -> str:
    """The first value that is not finite, in words. Empty if there is none."""
    for name, part in observation.items():
        if part.ndim == 1 and not (finite := np.isfinite(part)).all():
            index = finite.argmin()
            return f"{name}[{index}] was {part[index]}"
    return ""
