"""Groups of episodes that share a start: which to learn from, and by how much. There is no critic."""

from collections.abc import Sequence

import numpy as np

from seedrace.envs.batch import Outcome
from seedrace.trainers.grpo.params import Advantage

MIN_SPREAD = 1e-6


def rewards_of(outcomes: Sequence[Outcome]) -> np.ndarray:
    """An unhealthy episode earns no more than the worst of the others.

    Where rewards are costs, blowing up the simulation early would otherwise be the best policy.
    """
    rewards = np.array([outcome.reward for outcome in outcomes])
    unhealthy = np.array([outcome.end == "unhealthy" for outcome in outcomes])
    return np.where(unhealthy, rewards.min(), rewards)


def is_mixed(outcomes: Sequence[Outcome]) -> bool:
    return len({outcome.success for outcome in outcomes}) == 2


def select(groups: Sequence[Sequence[Outcome]], wanted: int, mixed_only: bool) -> list[int]:
    """The first `wanted` groups with something to teach, in the order they were drawn."""
    live = [index for index, group in enumerate(groups) if rewards_of(group).std() >= MIN_SPREAD]
    return [index for index in live if not mixed_only or is_mixed(groups[index])][:wanted]


def advantages(rewards: np.ndarray, kind: Advantage) -> np.ndarray:
    """One for each episode of `rewards` [group, member]."""
    centred = rewards - rewards.mean(axis=1, keepdims=True)
    if kind == "group_mean":
        return centred
    return centred / (centred.std(axis=1 if kind == "group_std" else None, keepdims=True) + MIN_SPREAD)
