"""Reading G1 motion files: Unitree's LAFAN1 CSV, and the published trainer's pickle."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.joints import JOINTS
from seedrace.errors import InputError
from seedrace.textfiles import Table, read_table

COLUMNS = 7 + len(JOINTS)
LAYOUT = "root x y z, root quaternion x y z w, and 29 joint angles"
CSV_SUFFIXES = (".csv", ".tsv")
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
MAX_CSV_BYTES = 64 * 2**20
MAX_TOTAL_BYTES = 4 * 2**30
MAX_FILES = 50_000


@dataclass(frozen=True)
class Recording:
    """A motion as its file has it."""

    name: str
    qpos: np.ndarray
    """[frames, 36], with the quaternion as MuJoCo's w, x, y, z."""
    fps: float
    end: str = ""
    """Where its last frame is, for messages."""


def is_pickle(path: Path) -> bool:
    return path.suffix.lower() in PICKLE_SUFFIXES


def read_recordings(path: Path, fps: float, *, allow_pickle: bool = False) -> list[Recording]:
    """The motions of a CSV file, of a folder of them, or of a pickle. `fps` is for CSV, which has none."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of Unitree G1 motion CSV files.")
    if is_pickle(path) and not allow_pickle:
        raise InputError(
            f"{path} is a pickle, and loading one can run code. Give a folder of CSV files instead or, "
            "if you trust this file, set env.allow_pickle: true in the sweep file."
        )
    files = _csv_files(path) if path.is_dir() else [path]
    if len(files) > MAX_FILES or sum(file.stat().st_size for file in files) > MAX_TOTAL_BYTES:
        raise InputError(
            f"{path} is beyond the limit of {MAX_FILES:,} motion files and {MAX_TOTAL_BYTES >> 30} GiB. "
            "Train on a part of it."
        )
    return list(_read_pickle(path)) if is_pickle(path) else [read_csv(file, fps) for file in files]


def _csv_files(folder: Path) -> list[Path]:
    # macOS leaves ._name.csv beside a copied file, and Excel ~$name.csv beside an open one.
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$")))
    if files := [entry for entry in entries if entry.suffix.lower() in CSV_SUFFIXES and entry.is_file()]:
        return files
    inner = [entry.name for entry in entries if entry.is_dir()]
    advice = f"Name one of its folders: {', '.join(inner[:8])}." if inner else "Name the folder that does."
    raise InputError(f"{folder} holds no .csv file. {advice}")


def read_csv(path: Path, fps: float) -> Recording:
    table = read_table(path, limit_bytes=MAX_CSV_BYTES)
    rows = [(f"{path}, row {line}", cells) for line, cells in table.rows if not _is_comment(table, cells)]
    first = next((index for index, (_, cells) in enumerate(rows) if not _is_heading(table, cells)), None)
    if first is None:
        raise InputError(f"{path} holds no frames. A frame is a row of {COLUMNS} numbers: {LAYOUT}.")
    for place, cells in rows[:first]:
        if len(cells) >= COLUMNS and cells[3].lower().endswith("w"):
            raise InputError(f"{place}: the quaternion's w comes first here. A frame is {LAYOUT}.")
    values = np.array([_frame(table, cells, place) for place, cells in rows[first:]])
    places = [place for place, _ in rows[first:]]
    return Recording(path.stem, _checked(values, places), fps, places[-1])


def _is_number(table: Table, cell: str) -> bool:
    try:
        table.number(cell)
    except ValueError:
        return False
    return True


def _is_heading(table: Table, cells: list[str]) -> bool:
    """A title, column names, or the column numbers that pandas writes. A frame with a typo is none."""
    numbers = [cell for cell in cells if _is_number(table, cell)]
    words = sum(map(bool, cells)) - len(numbers)
    return (words > 0 and len(numbers) < COLUMNS // 4) or numbers == [str(i) for i in range(COLUMNS)]


def _is_comment(table: Table, cells: list[str]) -> bool:
    """A frame that starts with a spreadsheet's #REF! is none."""
    return cells[0].startswith("#") and _is_heading(table, cells)


def _frame(table: Table, cells: list[str], place: str) -> np.ndarray:
    width = max(index for index, cell in enumerate(cells) if cell) + 1
    if width != COLUMNS:
        advice = " Remove any index or time column." if width > COLUMNS else ""
        raise InputError(f"{place}: {width} columns, where a frame has {COLUMNS}: {LAYOUT}.{advice}")
    if not table.decimal_comma:
        with suppress(ValueError):  # a clean row is read several times faster in one call
            return np.array(cells[:COLUMNS], dtype=float)
    for column, cell in enumerate(cells[:COLUMNS], start=1):
        if not _is_number(table, cell):
            found = f"'{cell[:40]}' is not a number" if cell else "the cell is empty"
            raise InputError(f"{place}, column {column}: {found}. Mend or remove this frame.")
    return np.array([table.number(cell) for cell in cells[:COLUMNS]])


def _checked(values: np.ndarray, places: Sequence[str]) -> np.ndarray:
    """`qpos` from rows in the order of `LAYOUT`. `places` names each row."""
    length = np.linalg.norm(values[:, 3:7], axis=1)
    faults = {
        "a value is not finite. Mend or remove this frame.": ~np.isfinite(values).all(axis=1),
        f"the root's quaternion does not have length 1. A frame is {LAYOUT}.": np.abs(length - 1) > 0.1,
        "a joint angle is beyond a full turn. Angles are in radians.": (
            np.abs(values[:, 7:]).max(axis=1) > 2 * np.pi
        ),
        "the root is over 10 m from the ground. Positions are in metres.": np.abs(values[:, 2]) > 10,
    }
    for problem, rows in faults.items():
        if rows.any():
            raise InputError(f"{places[rows.argmax()]}: {problem}")
    return np.hstack([values[:, :3], values[:, [6, 3, 4, 5]] / length[:, None], values[:, 7:]])


def _read_pickle(path: Path) -> Iterator[Recording]:
    try:
        import joblib
    except ImportError:
        raise InputError(f"Reading {path} needs joblib. Run `pip install joblib`.") from None
    try:
        records = joblib.load(path)
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"{path} cannot be read as a joblib pickle: {error!r}") from error
    if not isinstance(records, Mapping) or not records:
        raise InputError(f"{path} should map each clip's name to its record.")
    for name, record in records.items():
        yield _from_record(str(name), record, f"{path}, clip '{name}'")


def _from_record(name: str, record: Any, place: str) -> Recording:
    try:
        root = np.asarray(record["root_trans_offset"], dtype=float)
        turns = np.asarray(record["pose_aa"], dtype=float)
        fps = float(record["fps"])
        shaped = turns.shape[1] > len(JOINTS) and turns.shape[2:] == (3,) and root.shape == (len(turns), 3)
    except (KeyError, TypeError, ValueError, IndexError):
        shaped = False
    if not shaped or not len(root) or not 0 < fps < np.inf:
        raise InputError(
            f"{place}: a record needs root_trans_offset [T, 3], pose_aa [T, 30+, 3] and a positive fps."
        )
    # Every joint's axis is a positive coordinate axis, so its angle is the sum of its rotation vector.
    angles = turns[:, 1 : 1 + len(JOINTS)].sum(axis=2)
    values = np.hstack([root, Rotation.from_rotvec(turns[:, 0]).as_quat(), angles])
    places = [f"{place}, frame {frame}" for frame in range(len(values))]
    return Recording(name, _checked(values, places), fps, places[-1])
