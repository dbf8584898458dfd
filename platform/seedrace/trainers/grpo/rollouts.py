"""Stored rollouts: `successes/` and `failures/` hold itN.json, the records, beside itN.npz, the actions."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, TypeAdapter, ValidationError

from seedrace.atomic import replacing
from seedrace.errors import InputError
from seedrace.textfiles import read_text
from seedrace.trainers.grpo.params import Rollouts

if TYPE_CHECKING:
    from seedrace.trainers.grpo.collector import Episode
    from seedrace.trainers.grpo.tasks import Task

VERSION = 2
"""Of the .npz files. Those of version 1 have no `digests`."""
FOLDERS = ("successes", "failures")
MAX_RECORD_BYTES = 256 * 2**20
_NAME = re.compile(r"it(\d+)(?:-rank(\d+))?")


class Record(BaseModel):
    """One episode. The names are those of the RoboEval challenge's GRPO records, so tools read both."""

    iter: int
    ver: int | None = None
    """Updates behind the policy that played."""
    seed: NonNegativeInt
    gkey: int | str
    """The group: its seed for a fresh start, "b" and the bank's index for a branch."""
    g: int
    """The member of the group."""
    prefix_t: NonNegativeInt = 0
    """Steps taken over from an earlier episode."""
    term: str
    steps: NonNegativeInt
    success: FiniteFloat
    tp: FiniteFloat
    """Task progress."""
    R: FiniteFloat
    n_actions: int | None = None
    sg_off: float | None = None
    sg_lift: float | None = None
    """Subgoal shaping, which this trainer does not do."""


_RECORDS = TypeAdapter(list[Record])


def _order(path: Path) -> tuple[int, int]:
    """The iteration and the rank in a file's name."""
    match = _NAME.fullmatch(path.stem)
    return (int(match[1]), int(match[2] or 0)) if match else (-1, -1)


@dataclass(frozen=True)
class RolloutStore:
    folder: Path
    params: Rollouts
    task: "Task"
    rank: int = 0
    world_size: int = 1

    def write(self, iteration: int, updates: int, groups: Sequence[Sequence["Episode"]]) -> bool:
        """Replaces what an earlier try at the iteration left. False if it alone is over the cap."""
        if self.params.keep == "none":
            return True
        stem = f"it{iteration}" + (f"-rank{self.rank}" if self.rank else "")
        members = [(member, episode) for group in groups for member, episode in enumerate(group)]
        files: dict[Path, bytes] = {}
        for name, success in zip(FOLDERS, (True, False), strict=True):
            kept = [(member, episode) for member, episode in members if episode.outcome.success == success]
            if kept and self.params.keep in (name, "all"):
                # The records come last: once they exist, so do the actions.
                files[self.folder / name / f"{stem}.npz"] = self._pack([episode for _, episode in kept])
                records = [_record(iteration, updates, *pair) for pair in kept]
                files[self.folder / name / f"{stem}.json"] = json.dumps(records).encode()
        room = self.params.max_size // self.world_size - sum(map(len, files.values()))
        if room < 0:
            return False
        self._prune(iteration, room)
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(content)
        return True

    def _pack(self, episodes: Sequence["Episode"]) -> bytes:
        actions = [episode.actions for episode in episodes]
        np.savez(
            content := io.BytesIO(),
            version=VERSION,
            task=json.dumps(asdict(self.task)),
            actions=np.concatenate(actions),
            digests=np.array([episode.outcome.digest for episode in episodes], np.uint64),
            offsets=np.cumsum([0, *map(len, actions)]),
        )
        return content.getvalue()

    def _prune(self, iteration: int, room: int) -> None:
        """Keep the newest whole iterations before `iteration` that fit in `room` bytes."""
        by_iteration: dict[int, list[Path]] = {}
        for path in (path for name in FOLDERS for path in (self.folder / name).glob("it*")):
            stored, rank = _order(path)
            if rank == self.rank:
                by_iteration.setdefault(stored, []).append(path)
        for stored, paths in sorted(by_iteration.items(), reverse=True):
            if stored < iteration:
                room -= sum(path.stat().st_size for path in paths)
            if stored >= iteration or room < 0:
                for path in sorted(paths):
                    path.unlink()


def _record(iteration: int, updates: int, member: int, episode: "Episode") -> dict[str, Any]:
    start, outcome = episode.start, episode.outcome
    return Record(
        iter=iteration,
        ver=updates,
        seed=start.seed,
        gkey=start.key,
        g=member,
        prefix_t=len(start.prefix),
        term=outcome.end,
        steps=outcome.steps,
        success=outcome.success,
        tp=outcome.progress,
        R=outcome.reward,
        n_actions=len(episode.actions),
    ).model_dump()


def find_files(path: Path) -> list[Path]:
    """The record files at or under `path`: by run, then successes before failures, then by iteration."""
    if path.is_file():
        return [path.with_suffix(".json") if path.suffix == ".npz" else path]
    if not path.is_dir():
        raise InputError(f"There is no file or folder {path}.")
    found = [file for file in path.rglob("it*.json") if _NAME.fullmatch(file.stem)]
    if not found:
        raise InputError(
            f"{path} holds no rollouts (files such as failures/it12.json). "
            "A grpo sweep stores them with `rollouts: {keep: all}` in its params."
        )
    return sorted(found, key=lambda file: (file.parent.parent, file.parent.name != "successes", _order(file)))


def read_records(path: Path) -> list[Record]:
    try:
        return _RECORDS.validate_python(json.loads(read_text(path, limit_bytes=MAX_RECORD_BYTES)))
    except ValidationError as error:
        where, problem = error.errors()[0]["loc"], error.errors()[0]["msg"]
        place = ", ".join(f"Record {part}" if isinstance(part, int) else part for part in where[:2])
        raise InputError(
            f"{path} is not a list of rollout records. {place or 'The file'}: {problem}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from error
