"""`--reference`: a table of `task,low,high`, the scores that count as 0 and as 1 on each task."""

import math
from collections.abc import Sequence
from pathlib import Path

from seedrace.errors import InputError, suggest
from seedrace.results.formatting import listing
from seedrace.results.model import Scale
from seedrace.textfiles import Table, read_table

COLUMNS = ("task", "low", "high")
MAX_BYTES = 2**20


def read_scales(path: Path, tasks: Sequence[str], mode: str) -> list[Scale]:
    """One for each of `tasks`. The table may list others too."""
    table = read_table(path, limit_bytes=MAX_BYTES)
    header = [cell.lower() for cell in table.rows[0][1]] if table.rows else []
    if any(header.count(name) != 1 for name in COLUMNS):
        raise InputError(f"{path} needs a first line that names the columns task, low and high, once each.")
    rows: dict[str, list[tuple[int, dict[str, str]]]] = {}
    for line, cells in table.rows[1:]:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line} has more cells than the header. Quote any with a comma.")
        row = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
        rows.setdefault(row["task"], []).append((line, row))
    if missing := [task for task in tasks if task not in rows]:
        hint = suggest(missing[0], rows.keys() - set(tasks)) if rows.keys() - set(tasks) else ""
        raise InputError(f"{path} has no row for {listing(missing)}. Add one for every task. {hint}".strip())
    scales = []
    for task in tasks:
        (line, row), *repeats = rows[task]
        if repeats:
            raise InputError(f"{path}, lines {line} and {repeats[0][0]} are both for {task}. Remove one.")
        scales.append(_scale(table, row, mode, f"{path}, line {line}"))
    return scales


def _scale(table: Table, row: dict[str, str], mode: str, place: str) -> Scale:
    low, high = (_number(table, row, name, place) for name in ("low", "high"))
    if mode == "min":  # Some write the poor score as `low`, and some the smaller number.
        low, high = sorted((low, high))
    if low >= high:
        raise InputError(
            f"{place}: low is {row['low']} and high is {row['high']}. "
            "Write a poor score and a better one, such as a random policy's and a human's."
        )
    return Scale(low=low, high=high)


def _number(table: Table, row: dict[str, str], name: str, place: str) -> float:
    try:
        value = table.number(row[name])
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: {name} is '{row[name][:40]}'. Write a number.")
    return value
