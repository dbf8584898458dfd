"""Motions as rows of text: Unitree's LAFAN1 CSV, and MuJoCo's `qpos`, whose quaternion has w first."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from seedrace.envs.g1.joints import JOINTS
from seedrace.envs.g1.recording import COLUMNS, LAYOUT, Conventions, Recording, checked_qpos, joint_columns
from seedrace.errors import InputError
from seedrace.textfiles import Table, read_table

MAX_CSV_BYTES = 64 * 2**20


def read_csv(path: Path, name: str, conventions: Conventions) -> Recording:
    table = read_table(path, limit_bytes=MAX_CSV_BYTES)
    rows = [(f"{path}, row {line}", cells) for line, cells in table.rows if not _is_comment(table, cells)]
    first = next((index for index, (_, cells) in enumerate(rows) if not _is_heading(table, cells)), None)
    if first is None:
        raise InputError(f"{path} holds no frames. A frame is a row of {COLUMNS} numbers: {LAYOUT}.")
    quaternion, order = conventions.quaternion or "xyzw", conventions.joint_order or "unitree"
    for _, titles in rows[:first]:
        if len(titles) >= COLUMNS:
            ends = [title[-1:].lower() for title in titles]
            quaternion = "wxyz" if ends[3] == "w" else "xyzw" if ends[6] == "w" else quaternion
            if {title.removesuffix("_joint") for title in titles[7:COLUMNS]} == set(JOINTS):
                order = titles[7:COLUMNS]
    values = np.array([_frame(table, cells, place) for place, cells in rows[first:]])
    values[:, 7:] = values[:, 7:][:, joint_columns(order, str(path))]
    qpos = checked_qpos(values, quaternion, lambda index: rows[first + index][0])
    return Recording(name, qpos, conventions.fps, rows[-1][0], str(path), quaternion)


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
        advice = (
            " Remove any index or time column."
            if width > COLUMNS
            else " Another robot's motion must be retargeted."
        )
        raise InputError(f"{place}: {width} columns, where a frame has {COLUMNS}: {LAYOUT}.{advice}")
    if not table.decimal_comma:
        with suppress(ValueError):  # a clean row is read several times faster in one call
            return np.array(cells[:COLUMNS], dtype=float)
    for column, cell in enumerate(cells[:COLUMNS], start=1):
        if not _is_number(table, cell):
            found = f"'{cell[:40]}' is not a number" if cell else "the cell is empty"
            raise InputError(f"{place}, column {column}: {found}. Mend or remove this frame.")
    return np.array([table.number(cell) for cell in cells[:COLUMNS]])
