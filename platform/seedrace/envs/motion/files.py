"""Finding motion files, and reading each by its format."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from seedrace.envs.motion.array_files import read_numpy, read_pickle
from seedrace.envs.motion.csv_files import read_csv
from seedrace.envs.motion.recording import Conventions, OtherFormat, Recording
from seedrace.errors import InputError

CSV_SUFFIXES = (".csv", ".tsv")
NUMPY_SUFFIXES = (".npz", ".npy")
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
MAX_TOTAL_BYTES = 4 * 2**30
MAX_FILES = 50_000


def is_pickle(path: Path) -> bool:
    return path.suffix.lower() in PICKLE_SUFFIXES


def motion_files(path: Path) -> dict[str, Path]:
    """The file itself, or those anywhere below the folder, by their paths within it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a motion file, or a folder of them.")
    files, size = {}, 0
    try:
        for file in _below(path, set()) if path.is_dir() else [path]:
            files[file.name if file == path else file.relative_to(path).as_posix()] = file
            size += file.stat().st_size
            if len(files) > MAX_FILES or size > MAX_TOTAL_BYTES:
                raise InputError(
                    f"{path} is beyond the limit of {MAX_FILES:,} motion files and "
                    f"{MAX_TOTAL_BYTES >> 30} GiB. Train on a part of it."
                )
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Mend or remove it.") from None
    if not files:
        raise InputError(f"{path} holds no .csv, .npz, .npy or .pkl file. Name the folder that does.")
    return files


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, each to a folder that has not been seen."""
    seen.add(folder.resolve())
    # macOS leaves ._name.csv beside a copied file, and Excel ~$name.csv beside an open one.
    for entry in sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$"))):
        if entry.is_dir():
            yield from () if entry.resolve() in seen else _below(entry, seen)
        elif entry.suffix.lower() in CSV_SUFFIXES + NUMPY_SUFFIXES + PICKLE_SUFFIXES:
            yield entry


def read_recordings(
    path: Path,
    conventions: Callable[[str], Conventions],
    *,
    allow_pickle: bool = False,
    skipped: Callable[[str], None] = lambda reason: None,
) -> list[Recording]:
    """The motions of a file or a folder. `conventions` is given each file's path within the folder.

    A file of another kind is left out with a call to `skipped`, unless there is no motion at all.
    """
    recordings, others = [], []
    for name, file in motion_files(path).items():
        try:
            recordings += read_file(file, name.removesuffix(file.suffix), conventions(name), allow_pickle)
        except OtherFormat as error:
            others.append(error)
    if not recordings:
        raise others[0]
    for other in others:
        skipped(str(other))
    return recordings


def read_file(path: Path, name: str, conventions: Conventions, allow_pickle: bool) -> list[Recording]:
    if is_pickle(path) and not allow_pickle:
        raise OtherFormat(
            f"{path} is a pickle, and loading one can run code. "
            "If you trust it, set env.allow_pickle: true in the sweep file."
        )
    if is_pickle(path):
        recordings = read_pickle(path, name, conventions)
    elif path.suffix.lower() in NUMPY_SUFFIXES:
        recordings = read_numpy(path, name, conventions, allow_pickle)
    else:
        recordings = [read_csv(path, name, conventions)]
    if not conventions.layout.free_base:
        return recordings
    lift = conventions.height_offset * (np.arange(conventions.layout.columns) == 2)
    return [replace(recording, qpos=recording.qpos + lift) for recording in recordings]
