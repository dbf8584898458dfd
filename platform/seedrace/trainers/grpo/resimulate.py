"""Running stored rollouts again: to confirm their records, or to watch one."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from seedrace.envs.batch import Batch, Outcome, replay
from seedrace.errors import InputError, refuse_newer_format
from seedrace.trainers.grpo.arrays import read_npz, split_episodes
from seedrace.trainers.grpo.rollouts import VERSION, Record, find_files, read_records
from seedrace.trainers.grpo.tasks import Task
from seedrace.trainers.interface import Clip


@dataclass(frozen=True)
class Mismatch:
    file: str
    episode: int
    """Its place in the file, from 0."""
    problem: str


class Verification(NamedTuple):
    mismatches: list[Mismatch]
    without_digest: int
    """Episodes from files of version 1, whose final state cannot be compared."""


def verify(files: Sequence[Path], env: str | None = None) -> Verification:
    """Replay every episode from its seed, with no snapshot. Outcome and final state must match to the bit.

    An env that imports a module is built only if the caller names it as `env`: a file never chooses code.
    """
    mismatches, without_digest = [], 0
    for file in files:
        records = read_records(file)
        batch, actions, digests = _open(file, len(records), env)
        without_digest += digests.count(None)
        with closing(batch):
            for index, (record, own) in enumerate(zip(records, actions, strict=True)):
                batch.reset([record.seed])
                replay(batch, 0, own)
                if problem := _difference(record, batch.outcome(0), len(own), digests[index]):
                    mismatches.append(Mismatch(str(file), index, problem))
    return Verification(mismatches, without_digest)


def clip_of_rollout(path: str | Path, episode: int = 0, env: str | None = None) -> Clip:
    """`episode` counts from 0 through the files at `path`, in the order of `find_files`."""
    passed = 0
    for file in find_files(Path(path)):
        records = read_records(file)
        if 0 <= (index := episode - passed) < len(records):
            batch, actions, _ = _open(file, len(records), env)
            with closing(batch):
                return Clip(batch.film(records[index].seed, actions[index]), batch.fps)
        passed += len(records)
    raise InputError(f"There is no episode {episode}: {path} holds {passed}, counted from 0.")


def _difference(record: Record, outcome: Outcome | None, actions: int, digest: int | None) -> str:
    if outcome is None:
        return f"still running after its {actions} actions"
    replayed = {
        "term": outcome.end,
        "steps": outcome.steps,
        "success": float(outcome.success),
        "tp": outcome.progress,
        "R": outcome.reward,
        "n_actions": actions,
    }
    differing = {name: value for name, value in replayed.items() if value != getattr(record, name)}
    problems = [f"{name} is {value}, recorded {getattr(record, name)}" for name, value in differing.items()]
    return "; ".join(problems) or ("" if digest in (None, outcome.digest) else "it ends in another state")


def _open(file: Path, episodes: int, env: str | None) -> tuple[Batch, list[np.ndarray], list[int | None]]:
    """The task of a record file, and each episode's actions and digest."""
    path = file.with_suffix(".npz")
    if not path.exists():
        raise InputError(f"{file} cannot be replayed: its actions belong in {path.name}, which is not there.")
    arrays = read_npz(path)
    try:
        refuse_newer_format(path, int(arrays["version"]), VERSION)
        task = TypeAdapter(Task).validate_json(str(arrays["task"]))
        rows = arrays["actions"].astype(np.float32)
        actions = split_episodes(rows, arrays["offsets"], path)
        digests = arrays["digests"].reshape(-1).tolist() if arrays["version"] > 1 else [None] * len(actions)
        if len(digests) != len(actions):
            raise InputError(f"{path} has actions for {len(actions)} episodes, and {len(digests)} digests.")
    except (KeyError, TypeError, ValueError, ValidationError) as error:
        raise InputError(f"{path} was not written by seedrace, so its simulator is unknown.") from error
    if len(actions) != episodes:
        raise InputError(f"{path} has actions for {len(actions)} episodes, but {file.name} has {episodes}.")
    if task.imports_a_module and task.env != env:
        raise InputError(
            f"{file} was played in {task.env!r}, and building that runs its code. If you trust it, "
            "name it with `seedrace rollouts --env`, from the folder that holds the module."
        )
    batch = task.build()
    if rows.shape[1:] != batch.action_low.shape:
        batch.close()
        raise InputError(
            f"{path} has actions {list(rows.shape)}; {task.env} takes {len(batch.action_low)} a step."
        )
    return batch, actions, digests
