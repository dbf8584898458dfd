"""Clips kept on disk, so that only the first run on a machine reads and resamples the files."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from seedrace.atomic import replacing
from seedrace.envs.motion.interface import MOTION_GROUPS, Motion

FORMAT = 1
"""Raise it whenever the same files and params would give other clips."""


def cached_motions(folder: Path, key: str, build: Callable[[], list[Motion]]) -> list[Motion]:
    """A damaged entry is built again. A cache that cannot be written costs only time."""
    path = folder / f"{FORMAT}-{key}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return _read(path)
    motions = build()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path, suffix=".npz") as draft:  # numpy adds .npz to any other name.
            _write(draft, motions)
    return motions


def _write(path: Path, motions: list[Motion]) -> None:
    fields = [{"qpos": one.qpos, "qvel": one.qvel, **one.observation} for one in motions]
    joined: dict[str, Any] = {name: np.concatenate([one[name] for one in fields]) for name in fields[0]}
    np.savez(path, names=[one.name for one in motions], ends=np.cumsum(list(map(len, motions))), **joined)


def _read(path: Path) -> list[Motion]:
    with path.open("rb") as file, np.load(file) as stored:
        fields = [np.split(stored[name], stored["ends"][:-1]) for name in ("qpos", "qvel", *MOTION_GROUPS)]
        return [
            Motion(name, qpos, qvel, dict(zip(MOTION_GROUPS, groups, strict=True)))
            for name, qpos, qvel, *groups in zip(stored["names"].tolist(), *fields, strict=True)
        ]
