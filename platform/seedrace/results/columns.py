"""Finds the header of a table of runs, and the columns that the user named."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from seedrace.errors import InputError, suggest
from seedrace.textfiles import Table, decimal_marks, from_text_cell, read_table

MAX_BYTES = 64 * 2**20
MAX_TITLE_ROWS = 100
PARAM_PREFIXES = ("params.", "config/", "tags.")
METRIC_PREFIXES = ("metrics.", "last.")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    """Empty for a column that the table lacks."""
    cells: list[str]
    decimal_comma: bool = False
    """What the table as a whole suggests."""

    @cached_property
    def table(self) -> Table:
        """Reads its numbers. The column's own cells know their decimal mark better than the others do."""
        marks = decimal_marks(self.cells)
        return Table([], marks[","] > marks["."] if marks[","] != marks["."] else self.decimal_comma)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.cells)

    @cached_property
    def is_numeric(self) -> bool:
        filled = [cell for cell in self.cells if cell]
        return 2 * sum(bool(re.fullmatch(r"[-+\d.,eE ]+", cell)) for cell in filled) > len(filled)

    def doubts(self) -> Iterator[str]:
        """About a mark that was taken to separate thousands, where the column itself does not settle it."""
        marks, grouping = decimal_marks(self.cells), "." if self.table.decimal_comma else ","
        unsure = (cell for cell in self.cells if grouping in cell and decimal_marks([cell])[".,"])
        if bool(marks["."]) == bool(marks[","]) and (cell := next(unsure, None)):
            yield (
                f"Under {self.name}, '{cell}' was read as {self.table.number(cell):g}. "
                "If that is wrong, use one decimal mark throughout and no thousands separators."
            )


@dataclass(frozen=True)
class Sheet:
    """What lies below the header."""

    path: Path
    lines: list[int]
    columns: list[Column]
    by: dict[str, Column]
    metric: Column

    def place(self, index: int) -> str:
        return f"{self.path}, line {self.lines[index]}"

    def optional(self, *names: str) -> Column:
        """The first of these that exists and is not being compared, or else a column of empty cells."""
        others = [column for column in self.columns if column not in (self.metric, *self.by.values())]
        found = (column for name in names for column in _matches(name, others, PARAM_PREFIXES))
        return next(found, Column("", [""] * len(self.lines)))

    def settings_that_differ(self, *lines: int) -> list[str]:
        """The columns that vary between these lines and, as settings do, repeat their values elsewhere."""
        first, second = map(self.lines.index, lines)
        return [
            column.name
            for column in self.columns
            if column not in (self.metric, *self.by.values())
            and column.cells[first] != column.cells[second]
            and 2 * len(column.counts) <= len(column.cells)
        ]


def read_sheet(path: Path, by: Sequence[str], metric: str) -> Sheet:
    table = read_table(path, limit_bytes=MAX_BYTES)
    if not table.rows:
        raise InputError(f"{path} is empty. It needs a header, and a row for each run.")
    start = _header_index(table, [*by, metric])
    header_line, header = table.rows[start]
    body = [(line, cells) for line, cells in table.rows[start + 1 :] if cells != header]
    if not body:
        raise InputError(f"{path} has no rows below its header, which is on line {header_line}.")
    for line, cells in body:
        if any(cells[len(header) :]) and not cells[0].startswith("#"):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, where the header has {len(header)}. "
                "Put quotes round any cell that holds a comma, or save the table with semicolons."
            )
    padded = [[*cells, *[""] * (len(header) - len(cells))] for _, cells in body]
    columns = [
        Column(from_text_cell(name), [from_text_cell(cells[i]) for cells in padded], table.decimal_comma)
        for i, name in enumerate(header)
    ]
    place = f"{path}, line {header_line}"
    chosen = {name: _named(name, columns, PARAM_PREFIXES + METRIC_PREFIXES, place) for name in by}
    # MLflow's UI writes the params and then the metrics, with no prefix: a name may be among both.
    scores = _named(metric, columns[::-1], METRIC_PREFIXES + PARAM_PREFIXES, place)
    if scores in chosen.values():
        raise InputError(
            f"'{metric}' is given to both --by and --metric. --by names the settings to compare."
        )
    return Sheet(path, [line for line, _ in body], columns, chosen, scores)


def _header_index(table: Table, names: list[str]) -> int:
    """The first row that has the most of the names, and of those the most words."""
    wanted = {_bare(name) for name in names}

    def fit(index: int) -> tuple[int, int]:
        cells = [from_text_cell(cell) for cell in table.rows[index][1]]
        found = len(wanted & set(map(_bare, cells)))
        return found, 0 if found == len(wanted) else sum(cell[:1].isalpha() for cell in cells)

    return max(range(min(len(table.rows), MAX_TITLE_ROWS)), key=fit)


def _named(name: str, columns: list[Column], prefixes: tuple[str, ...], place: str) -> Column:
    found = _matches(name, columns, prefixes)
    if not found:
        names = {_unprefixed(column.name) for column in columns if column.name}
        raise InputError(f"{place}: there is no column '{name}'. {suggest(_unprefixed(name), names)}")
    from_mlflow = any(column.name == "Run ID" for column in columns)
    if not from_mlflow and any(each.name == found[0].name and each.cells != found[0].cells for each in found):
        raise InputError(f"{place}: two columns are named '{found[0].name}'. Rename one.")
    return found[0]


def _matches(name: str, columns: list[Column], prefixes: tuple[str, ...]) -> list[Column]:
    """Best first: as written, then with each prefix, then in any spelling."""
    spellings = [prefix + name for prefix in ("", *prefixes)]
    exact = [column for spelling in spellings for column in columns if column.name == spelling]
    return exact or [column for column in columns if column.name and _bare(column.name) == _bare(name)]


def _unprefixed(name: str) -> str:
    prefix = next((prefix for prefix in PARAM_PREFIXES + METRIC_PREFIXES if name.startswith(prefix)), "")
    return name.removeprefix(prefix)


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", _unprefixed(name.strip().lower().lstrip("# "))).strip()
