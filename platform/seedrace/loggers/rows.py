"""Logs with a row for each step: CSV, tab-separated text, and JSON lines."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seedrace.errors import InputError, suggest
from seedrace.loggers.log import Curve, Floats, Log, Request
from seedrace.loggers.steps import ENV_STEP_NAMES, STEP_NAMES, step_words


class Column(NamedTuple):
    values: Floats
    filled: NDArray[np.bool_]
    """An empty cell was not measured, whereas a NaN was."""


@dataclass
class Rows:
    names: list[str] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)
    """Those that were asked for and hold numbers."""
    resaved: bool = False

    def keep(self, index: NDArray[Any]) -> None:
        self.columns = {
            name: Column(each.values[index], each.filled[index]) for name, each in self.columns.items()
        }


def needed_for(request: Request) -> Callable[[str], bool]:
    return lambda name: request.wants(name) or name == request.step or step_words(name) in STEP_NAMES


def parse_csv(data: bytes, needed: Callable[[str], bool], delimiter: str = ",") -> Rows:
    import pyarrow as pa  # Slow to import, and most commands read no log.
    from pyarrow import csv as arrow_csv

    head, _, body = data.partition(b"\n")
    names = next(csv.reader(head.decode("utf-8-sig", "replace").splitlines(), delimiter=delimiter), [])
    ended, _, last = body.rpartition(b"\n")
    if last and last.count(delimiter.encode()) < len(names) - 1:  # The writer was killed, or is not done.
        body = ended
    chosen = list(dict.fromkeys(filter(needed, names)))
    # Another delimiter, a title, UTF-16 or old line breaks. Only pandas' index has a column with no name.
    resaved = len(names) == 1 or "" in names[1:] or b"\0" in head or b"\r" in head.rstrip()
    rows = Rows(names, resaved=resaved)
    if not body.strip():
        return rows
    try:
        table = arrow_csv.read_csv(
            io.BytesIO(body if body.endswith(b"\n") else body + b"\n"),
            arrow_csv.ReadOptions(column_names=names, use_threads=False),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in body),
            arrow_csv.ConvertOptions(include_columns=chosen or names[:1], null_values=[""]),
        )
    except pa.ArrowException:
        return Rows(resaved=True)
    for name in chosen:
        cells = table[name]
        if cells.type in (pa.float64(), pa.int64(), pa.bool_(), pa.null()):
            values = cells.cast(pa.float64(), safe=False).to_numpy()
            rows.columns[name] = Column(values, cells.is_valid().to_numpy())
        else:
            rows.resaved = True
    return rows


def parse_json_lines(file: Path, needed: Callable[[str], bool]) -> Rows:
    """Nested keys are joined with slashes."""
    rows = Rows()
    for name, cells in _leaves(_records(file)):
        rows.names.append(name)
        if needed(name):
            filled = [isinstance(cell, int | float) for cell in cells]
            if not all(filled):
                cells = [cell if is_filled else np.nan for cell, is_filled in zip(cells, filled, strict=True)]
            rows.columns[name] = Column(np.array(cells, dtype=float), np.array(filled))
    return rows


def _records(file: Path) -> list[dict[str, Any]]:
    lines = file.read_text("utf-8-sig", "replace").split("\n")
    if _record(lines[-1]) is None:  # The writer was killed, or is not done.
        lines.pop()
    written = [line for line in lines if line.strip()]
    with suppress(ValueError, RecursionError):
        records = json.loads(f"[{','.join(written)}]")  # Twice as quick as a call for each line.
        if len(records) == len(written) and set(map(type, records)) <= {dict}:
            return list(records)
    number = next(number for number, line in enumerate(lines, 1) if line.strip() and _record(line) is None)
    raise InputError(f"{file}, line {number}: this is not a whole JSON object. Mend or remove it.")


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _leaves(records: list[dict[str, Any]], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """(name, each record's value) for the keys that hold a number somewhere."""
    for key in sorted(set().union(*records) - {"config"}):  # Tune repeats its params in every row.
        cells = [record.get(key) for record in records]
        kinds = set(map(type, cells))
        if dict in kinds:
            yield from _leaves([cell if isinstance(cell, dict) else {} for cell in cells], f"{prefix}{key}/")
        if kinds & {int, float, bool}:
            yield prefix + key, cells


def log_of(rows: Rows, request: Request, file: Path) -> Log:
    log = Log(file.parent, file, set(rows.names), resaved=rows.resaved)
    for name, column in rows.columns.items():
        if request.wants(name) and column.filled.any():
            axis = _axis(rows, column, request.step, file)
            steps = rows.columns[axis].values if axis else np.arange(1.0, len(column.values) + 1)
            curve = Curve(steps, column.values, axis or "row", step_words(axis or "") in ENV_STEP_NAMES)
            log.curves[name] = curve if column.filled.all() else curve[column.filled]
    return log


def _axis(rows: Rows, metric: Column, asked: str | None, file: Path) -> str | None:
    """The best step column that has a step wherever the metric has a value."""
    usable = [name for name, each in rows.columns.items() if np.isfinite(each.values[metric.filled]).all()]
    if asked:
        if asked not in usable:
            raise InputError(
                f"{file} has no column '{asked}' with each row's step. {suggest(asked, rows.names)}"
            )
        return asked
    counters = [name for name in usable if step_words(name) in STEP_NAMES]
    counters.sort(key=lambda name: (STEP_NAMES.index(step_words(name)), len(name)))
    # A trainer that does not count one of them leaves it at 0.
    return next((name for name in counters if rows.columns[name].values.any()), next(iter(counters), None))
