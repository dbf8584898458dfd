"""Motions as rows of text: Unitree's LAFAN1 CSV, and MuJoCo's `qpos`, whose quaternion has w first."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from seedrace.envs.motion.recording import (
    Conventions,
    FileLayout,
    QuaternionOrder,
    Recording,
    checked_qpos,
    joint_columns,
    short_names,
)
from seedrace.errors import InputError
from seedrace.textfiles import Table, read_table

MAX_CSV_BYTES = 64 * 2**20


def read_csv(path: Path, name: str, conventions: Conventions) -> Recording:
    table, layout = read_table(path, limit_bytes=MAX_CSV_BYTES), conventions.layout
    rows = [
        (f"{path}, row {line}", cells) for line, cells in table.rows if not _is_comment(table, cells, layout)
    ]
    frames = (index for index, (_, cells) in enumerate(rows) if not _is_heading(table, cells, layout))
    first = next(frames, None)
    if first is None:
        raise InputError(
            f"{path} holds no frames. A frame is a row of {layout.columns} numbers: {layout.description}."
        )
    root, order = layout.root_columns, conventions.joint_order
    stated: QuaternionOrder | None = None
    for _, titles in rows[:first]:
        if len(titles) >= layout.columns:
            stated = (_stated_quaternion(titles) if layout.free_base else None) or stated
            if set(short_names(titles[root : layout.columns])) == set(short_names(layout.joints)):
                order = titles[root : layout.columns]
    values = np.array([_frame(table, cells, place, layout) for place, cells in rows[first:]])
    values[:, root:] = values[:, root:][:, joint_columns(order, layout, str(path))]
    quaternion = stated or conventions.table_quaternion(str(path))
    qpos = checked_qpos(values, layout, quaternion, lambda index: rows[first + index][0])
    return Recording(name, qpos, conventions.fps, rows[-1][0], str(path), quaternion)


def _stated_quaternion(titles: list[str]) -> QuaternionOrder | None:
    if titles[3].lower().endswith("w"):
        return "wxyz"
    return "xyzw" if titles[6].lower().endswith("w") else None


def _is_number(table: Table, cell: str) -> bool:
    try:
        table.number(cell)
    except ValueError:
        return False
    return True


def _is_heading(table: Table, cells: list[str], layout: FileLayout) -> bool:
    """A title, column names, or the column numbers that pandas writes. A frame with a typo is none."""
    numbers = [cell for cell in cells if _is_number(table, cell)]
    words = sum(map(bool, cells)) - len(numbers)
    mostly_words = words > 0 and len(numbers) < layout.columns / 4
    return mostly_words or numbers == [str(index) for index in range(layout.columns)]


def _is_comment(table: Table, cells: list[str], layout: FileLayout) -> bool:
    """A frame that starts with a spreadsheet's #REF! is none."""
    return cells[0].startswith("#") and _is_heading(table, cells, layout)


def _frame(table: Table, cells: list[str], place: str, layout: FileLayout) -> np.ndarray:
    columns = layout.columns
    width = max(index for index, cell in enumerate(cells) if cell) + 1
    if width != columns:
        advice = (
            " Remove any index or time column."
            if width > columns
            else " Another robot's motion must be retargeted."
        )
        raise InputError(
            f"{place}: {width} columns, where a frame has {columns}: {layout.description}.{advice}"
        )
    if not table.decimal_comma:
        with suppress(ValueError):  # a clean row is read several times faster in one call
            return np.array(cells[:columns], dtype=float)
    for column, cell in enumerate(cells[:columns], start=1):
        if not _is_number(table, cell):
            found = f"'{cell[:40]}' is not a number" if cell else "the cell is empty"
            raise InputError(f"{place}, column {column}: {found}. Mend or remove this frame.")
    return np.array([table.number(cell) for cell in cells[:columns]])
