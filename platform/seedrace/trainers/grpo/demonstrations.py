"""Episodes to clone: from the scripted expert, an .npz file or a LeRobot dataset."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedrace.envs.batch import Batch, Parts, Shape, is_image
from seedrace.envs.stacking.expert import expert_actions
from seedrace.envs.stacking.task import StackTwoBlocks
from seedrace.errors import InputError, ParamError
from seedrace.trainers.grpo import samples
from seedrace.trainers.grpo.arrays import read_npz, split_episodes
from seedrace.trainers.grpo.inputs import FLAT, Inputs
from seedrace.trainers.grpo.params import Cloning
from seedrace.trainers.grpo.seeding import training_seeds

EXPERT = "expert"
EXPERT_EPISODES = 100
RATE_TOLERANCE = 0.02
"""Control rates within this share of each other are the same rate, rounded."""
EXPERT_NOISE = 0.2
"""Added to what is executed but not to what is recorded, so that a demonstration shows small recoveries."""


class Demonstration(NamedTuple):
    observations: Parts
    """The policy's inputs, each [steps, ...] and seen before its action."""
    actions: np.ndarray
    """[steps, action], in the environment's units."""


class Recording(NamedTuple):
    lengths: Sequence[int]
    """The steps in each episode."""
    episodes: Iterator[Demonstration]
    """Decoded one at a time."""
    fps: float | None = None
    """Steps a second. An .npz file does not say."""


def from_expert(batch: Batch, inputs: Inputs, episodes: int | None, seed: int) -> list[Demonstration]:
    """The successful ones among `episodes` tries."""
    assert isinstance(batch, StackTwoBlocks)
    rng = np.random.default_rng(seed)
    batch.reset(training_seeds(rng, episodes or EXPERT_EPISODES))
    log = []
    while len(rows := batch.running()):
        actions = expert_actions(batch.state(rows))
        log.append((rows, samples.by_reference(inputs.observe(batch, rows)), actions))
        batch.step(rows, (actions + EXPERT_NOISE * rng.standard_normal(actions.shape, "f"))[:, None])
    owners, seen, taken = zip(*log, strict=True)
    owner, observations, actions = np.concatenate(owners), samples.join(seen), np.concatenate(taken)
    solved = [owner == row for row in owners[0] if (outcome := batch.outcome(row)) and outcome.success]
    if not solved:
        raise ParamError(
            "max_steps", f"The expert needs about 35 steps, and cannot finish in {batch.max_steps}."
        )
    return [Demonstration(samples.take(observations, own), actions[own]) for own in solved]


def from_file(path: Path, batch: Batch, inputs: Inputs, episodes: int | None) -> Recording:
    """The first `episodes` of an .npz file, or of a LeRobot dataset's folder."""
    fps = None
    try:
        if path.is_dir():
            from seedrace.trainers.grpo.lerobot.dataset import Dataset

            dataset = Dataset(path, inputs, len(batch.action_low))
            lengths, found, fps = dataset.lengths, dataset.episodes(), dataset.fps
        else:
            whole = _from_npz(path, batch, inputs)
            lengths, found = [len(actions) for _, actions in whole], iter(whole)
    except InputError as error:
        raise ParamError("cloning.demonstrations", str(error)) from error
    if episodes and episodes > len(lengths):
        raise ParamError("cloning.episodes", f"{path} holds only {len(lengths)} episodes.")
    return Recording(lengths[:episodes], _named(islice(found, episodes)), fps)


def check_rate(recording: Recording, batch: Batch, cloning: Cloning) -> list[str]:
    """Refuses steps of another length than the environment's. Returns a note if there is no telling."""
    rate = cloning.control_rate or batch.control_rate
    if recording.fps is None:
        return []
    recorded = f"{cloning.demonstrations} was recorded at {recording.fps:g} steps a second"
    if rate is None:
        return [f"{recorded}, and the environment states no rate. Set cloning.control_rate to compare them."]
    if not math.isclose(recording.fps, rate, rel_tol=RATE_TOLERANCE):
        raise ParamError(
            "cloning.demonstrations",
            f"{recorded} and the environment runs at {rate:g}, so a clone would move at the wrong speed. "
            "Change the environment's rate, or resample the dataset. "
            f"If the environment does take {recording.fps:g}, set `cloning.control_rate: {recording.fps:g}`.",
        )
    return []


def _named(episodes: Iterator[tuple[Parts, np.ndarray]]) -> Iterator[Demonstration]:
    try:
        for observations, actions in episodes:
            yield Demonstration(samples.by_reference(observations), actions)
    except InputError as error:
        raise ParamError("cloning.demonstrations", str(error)) from error


def _from_npz(path: Path, batch: Batch, inputs: Inputs) -> list[tuple[Parts, np.ndarray]]:
    """Each array is [steps, ...] with `offsets`, or [episodes, steps, ...].

    The observations are one flattened array, `observations`, or an array for each part, under its name.
    """
    arrays = read_npz(path)
    actions = _column(arrays, "actions", (len(batch.action_low),), path)
    flattened = "observations" in arrays or not any(part in arrays for part in inputs.parts)
    shapes = {"observations": Inputs.flat(batch.shapes).shapes[FLAT]} if flattened else batch.shapes
    columns = {
        name: _column(arrays, name, shapes[name], path) for name in (shapes if flattened else inputs.parts)
    }
    for name, column in columns.items():
        if column.shape[: -len(shapes[name])] != actions.shape[:-1]:
            found = f"{list(column.shape)} and {list(actions.shape)}"
            raise InputError(f"{path} needs one observation for each action, and their shapes are {found}.")
    if actions.ndim == 3:
        offsets = np.arange(len(actions) + 1) * actions.shape[1]
    elif (offsets := arrays.get("offsets")) is None:
        raise InputError(f"{path} needs `offsets`: the row where each episode starts, then the total.")
    if flattened:
        ends = np.cumsum([math.prod(shape) for shape in batch.shapes.values()])
        columns = dict(zip(batch.shapes, np.split(columns["observations"], ends[:-1], axis=-1), strict=True))
    seen = inputs.assemble({part: columns[part].reshape(-1, *batch.shapes[part]) for part in inputs.parts})
    for name in inputs.images:
        if not np.array_equal(pixels := seen[name].astype(np.uint8, copy=False), seen[name]):
            raise InputError(f"In {path}, the pixels of `{name}` must be whole numbers from 0 to 255.")
        seen[name] = pixels
    actions = actions.reshape(-1, actions.shape[-1])
    episodes = split_episodes(np.arange(len(actions)), offsets, path)
    return [(samples.take(seen, slice(rows[0], rows[-1] + 1)), actions[rows]) for rows in episodes]


def _column(arrays: dict[str, np.ndarray], name: str, shape: Shape, path: Path) -> np.ndarray:
    if name not in arrays:
        raise InputError(f"{path} needs an array named `{name}`. It has: {', '.join(arrays) or 'none'}.")
    values = arrays[name]
    if values.ndim - len(shape) not in (1, 2) or values.shape[-len(shape) :] != shape or not values.size:
        needed = ", ".join(map(str, shape))
        raise InputError(f"In {path}, `{name}` is {list(values.shape)}. This env needs [steps, {needed}].")
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise InputError(f"In {path}, `{name}` holds values that are not finite numbers.")
    return values if is_image(shape) else values.astype(np.float32)
