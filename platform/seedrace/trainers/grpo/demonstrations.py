"""Episodes to clone: from the scripted expert, or from the user's file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedrace.envs.batch import Batch
from seedrace.envs.stacking.expert import expert_actions
from seedrace.errors import InputError, ParamError
from seedrace.trainers.grpo.arrays import read_npz, split_episodes
from seedrace.trainers.grpo.seeding import training_seeds

EXPERT = "expert"
EXPERT_EPISODES = 100
EXPERT_NOISE = 0.2
"""Added to what is executed but not to what is recorded, so that a demonstration shows small recoveries."""


class Demonstration(NamedTuple):
    observations: np.ndarray
    """[steps, observation], each seen before its action."""
    actions: np.ndarray
    """[steps, action], in the environment's units."""


def from_expert(batch: Batch, episodes: int | None, seed: int) -> list[Demonstration]:
    """The successful ones among `episodes` tries."""
    rng = np.random.default_rng(seed)
    seeds = training_seeds(rng, episodes or EXPERT_EPISODES)
    batch.reset(seeds)
    steps: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in seeds]
    while len(rows := batch.running()):
        actions = expert_actions(observations := batch.observe(rows))
        batch.step(rows, (actions + EXPERT_NOISE * rng.standard_normal(actions.shape, "f"))[:, None])
        for row, observation, action in zip(rows, observations, actions, strict=True):
            steps[row].append((observation, action))
    solved = [own for row, own in enumerate(steps) if (outcome := batch.outcome(row)) and outcome.success]
    if not solved:
        raise ParamError(
            "max_steps", f"The expert needs about 35 steps, and cannot finish in {batch.max_steps}."
        )
    return [Demonstration(*map(np.array, zip(*own, strict=True))) for own in solved]


def from_file(path: Path, batch: Batch, episodes: int | None) -> list[Demonstration]:
    """`observations` and `actions`: as [steps, size] with `offsets`, or as [episodes, steps, size]."""
    try:
        arrays = read_npz(path)
        sizes = {"observations": sum(batch.layout.values()), "actions": len(batch.action_low)}
        observations, actions = (_column(arrays, name, size, path) for name, size in sizes.items())
        if observations.shape[:-1] != actions.shape[:-1]:
            shapes = f"{list(observations.shape)} and {list(actions.shape)}"
            raise InputError(f"{path} needs one observation for each action, and their shapes are {shapes}.")
        columns = [list(observations), list(actions)]
        if actions.ndim == 2:
            if "offsets" not in arrays:
                raise InputError(
                    f"{path} needs `offsets`: the row where each episode starts, then the total."
                )
            columns = [split_episodes(rows, arrays["offsets"], path) for rows in (observations, actions)]
    except InputError as error:
        raise ParamError("cloning.demonstrations", str(error)) from error
    if episodes and episodes > len(columns[0]):
        raise ParamError("cloning.episodes", f"{path} holds only {len(columns[0])} episodes.")
    return list(map(Demonstration, *columns))[:episodes]


def _column(arrays: dict[str, np.ndarray], name: str, size: int, path: Path) -> np.ndarray:
    if name not in arrays:
        raise InputError(f"{path} needs an array named `{name}`. It has: {', '.join(arrays) or 'none'}.")
    values = arrays[name]
    if values.ndim not in (2, 3) or values.shape[-1] != size or not values.size:
        raise InputError(f"In {path}, `{name}` is {list(values.shape)}. This env needs [steps, {size}].")
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise InputError(f"In {path}, `{name}` holds values that are not finite numbers.")
    return values.astype(np.float32)
