"""Finds the header of a table of runs, and the columns that the user named."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from seedrace.comparison.sources import names
from seedrace.comparison.sources.exports import expanded, read_export
from seedrace.comparison.sources.names import METRIC_PREFIXES, PARAM_PREFIXES, bare
from seedrace.comparison.sources.runs import Query
from seedrace.errors import InputError
from seedrace.textfiles import Table, decimal_marks, from_text_cell

MAX_TITLE_ROWS = 100
_INTEGERS = re.compile(r"\(\d+,?\)|\(?\d+([, ]\d+)+\)?")
_ONLY_A_NUMBER = re.compile(r"\(?(0,\d+|\d{1,3}([, ]\d{3})*[, ]0\d+([, ]\d{3})*)\)?")
"""No list has a member such as 000."""
_SIZES = re.compile(r"\(?[1-9]\d+(,[1-9]\d+)+\)?")
_USUAL_PARAMS = re.compile(r"lr|learning rate|gamma|discount|tau|batch size|(gae )?lambda|ent(ropy)? coef")
_NO_PARAMS = re.compile(
    r"|unnamed.*|(?!env |gym ).* id|name|run|trial|rep|repeat|replicate|status|state|done"
    r"|notes?|comments?|tags|sweep|config|spare|failure|checkpoint.*|iterations.*|seconds|duration"
    r"|source (name|type)"
)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    """Empty for a column that the table lacks."""
    cells: list[str]
    decimal_comma: bool = False
    """What the table as a whole suggests."""
    decimal: str | None = None
    """What the user said."""

    @cached_property
    def table(self) -> Table:
        """Reads its numbers. The column's own cells know their decimal mark better than the others do."""
        if self.decimal:
            return Table([], self.decimal == ",")
        marks = decimal_marks(self.cells)
        return Table([], marks[","] > marks["."] if marks[","] != marks["."] else self.decimal_comma)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.cells)

    @cached_property
    def is_numeric(self) -> bool:
        filled = [cell for cell in self.cells if cell]
        return 2 * sum(bool(re.fullmatch(r"[-+\d.,eE'\s]+", cell)) for cell in filled) > len(filled)

    @property
    def is_declared(self) -> bool:
        return self.name.startswith(names.DECLARED_PREFIXES)

    @property
    def repeats(self) -> bool:
        """As the values of a param do, and those of a metric do not."""
        return 2 * len(self.counts) <= len(self.cells)

    def params(self, decimal_comma: bool) -> list[Any]:
        """Each cell as a param. `256,128` is a list, unless its neighbours or its table make it a number."""
        doubtful = [cell for cell in self.counts if _INTEGERS.fullmatch(cell)]
        numbers = any(map(_ONLY_A_NUMBER.fullmatch, doubtful)) or (
            self.decimal == "," or (decimal_comma and not all(map(_SIZES.fullmatch, doubtful)))
        )
        values = {cell: names.param_value(cell, self.table.number) for cell in self.counts}
        if not numbers or any(isinstance(values[cell], str) for cell in doubtful):
            values |= {cell: cell for cell in doubtful}
        return [values[cell] for cell in self.cells]

    def doubts(self) -> Iterator[str]:
        """About a mark that was taken to separate thousands, where the column itself does not settle it."""
        marks, grouping = decimal_marks(self.cells), "." if self.table.decimal_comma else ","
        unsure = (cell for cell in self.cells if grouping in cell and decimal_marks([cell])[".,"])
        if not self.decimal and bool(marks["."]) == bool(marks[","]) and (cell := next(unsure, None)):
            yield (
                f"Under {self.name}, '{cell}' was read as {self.table.number(cell):g}. "
                f"If that is wrong, add --decimal {grouping}"
            )


@dataclass(frozen=True)
class Sheet:
    """What lies below the header."""

    path: Path
    lines: list[int]
    columns: list[Column]
    by: dict[str, Column]
    metric: Column
    decimal_comma: bool
    """Whether there is more to say so than the commas in a param."""

    def place(self, index: int) -> str:
        return f"{self.path}, line {self.lines[index]}"

    @cached_property
    def others(self) -> list[Column]:
        return [column for column in self.columns if column not in (self.metric, *self.by.values())]

    def optional(self, *wanted: str) -> Column:
        """The first of these that exists and is not being compared, or else a column of empty cells."""
        columns = {column.name: column for column in reversed(self.others)}
        found = (columns[each] for name in wanted for each in names.matches(name, columns, PARAM_PREFIXES))
        return next(found, Column("", [""] * len(self.lines)))

    @cached_property
    def seed(self) -> Column:
        """A config may have several seeds, of which most are never set."""
        seeds = sorted((each for each in self.others if names.is_seed(each.name)), key=lambda c: len(c.name))
        plain = self.optional("seed", "seedrace.seed")
        return next((column for column in (plain, *seeds) if len(column.counts) > 1), plain)

    @cached_property
    def run_id(self) -> Column:
        return self.optional("run id", "trial id")

    @cached_property
    def other_params(self) -> list[Column]:
        """Those that the table marks as params or, if it marks none, that look like params."""
        free = [each for each in self.others if not names.is_seed(each.name)]
        if any(column.is_declared for column in self.columns):
            return [column for column in free if column.is_declared]
        return [
            column
            for column in free
            if (column.repeats or _USUAL_PARAMS.fullmatch(bare(column.name)))
            and not _NO_PARAMS.fullmatch(bare(column.name))
            and not column.name.startswith(METRIC_PREFIXES)
        ]


def read_sheet(path: Path, query: Query) -> Sheet:
    table, by, metric = read_export(path, query), query.by, query.metric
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
                "Put quotes round any cell that holds a comma, or give the delimiter with --sep."
            )
    padded = [[*cells, *[""] * (len(header) - len(cells))] for _, cells in body]
    plain = [
        (from_text_cell(name), [from_text_cell(row[i]) for row in padded]) for i, name in enumerate(header)
    ]
    nested = [column for name, cells in plain for column in expanded(name, cells).items()]
    columns = [Column(name, cells, table.decimal_comma, query.decimal) for name, cells in plain + nested]
    place = f"{path}, line {header_line}"
    chosen = {name: named(name, columns, PARAM_PREFIXES + METRIC_PREFIXES, place) for name in by}
    # MLflow's UI writes the params and then the metrics, with no prefix: a name may be among both.
    scores = named(metric, columns[::-1], METRIC_PREFIXES + PARAM_PREFIXES, place)
    if scores in chosen.values():
        raise InputError(
            f"'{metric}' is given to both --by and --metric. --by names the settings to compare."
        )
    commas = scores.table.decimal_comma and (table.delimiter != "," or "," in "".join(scores.cells))
    return Sheet(path, [line for line, _ in body], columns, chosen, scores, commas)


def _header_index(table: Table, asked: list[str]) -> int:
    """The first row that has the most of the names, and of those the most words."""
    wanted = {bare(name) for name in asked}

    def fit(index: int) -> tuple[int, int]:
        cells = [from_text_cell(cell) for cell in table.rows[index][1]]
        found = len(wanted & set(map(bare, cells)))
        return found, 0 if found == len(wanted) else sum(cell[:1].isalpha() for cell in cells)

    return max(range(min(len(table.rows), MAX_TITLE_ROWS)), key=fit)


def named(name: str, columns: Sequence[Column], prefixes: Sequence[str], place: str) -> Column:
    headings = [column.name for column in columns]
    heading = names.find(name, headings, f"{place}: there is no column", prefixes)
    first, *twins = (column for column in columns if column.name == heading)
    if "Run ID" not in headings and any(twin.cells != first.cells for twin in twins):
        raise InputError(f"{place}: two columns are named '{heading}'. Rename one.")
    return first
