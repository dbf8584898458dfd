"""The runs in a table that a spreadsheet, MLflow or seedrace wrote."""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedrace.errors import InputError
from seedrace.race.state import RunState
from seedrace.results.columns import Column, Sheet, read_sheet
from seedrace.results.formatting import listing, params_text, plural

LARGEST_SCORE = 1e150
"""Beyond this a variance overflows, and a run has surely diverged."""

_STATE_WORDS: dict[RunState, str] = {
    "finished": "finished complete completed done ok success succeeded terminated",
    "failed": "failed fail failure error errored crashed crash timeout oom",
    "diverged": "diverged",
    "cut": "cut killed pruned stopped cancelled canceled aborted",
    "running": "running",
    "pending": "pending scheduled queued waiting paused",
}
_STATES = {word: state for state, words in _STATE_WORDS.items() for word in words.split()}
_NO_VALUE = re.compile(r"|[-\u2013\u2014?]+|<?n/?a>?|null|none|#[\w/]+[!?]?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(?P<total>(.* )?(sub|grand )?totals?( .*)?|gesamt\w*|summe)[:.]?"
    r"|(sum|mean|average|avg|median|std|stdev|sd|min|max|count|overall|mittelwert|moyenne)[:.]?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Row:
    """One run."""

    line: int
    params: dict[str, Any]
    seed: Any
    state: RunState
    score: float | None
    spare: bool
    config: str
    """Its config's id, if seedrace wrote the table."""

    @property
    def key(self) -> str:
        return json.dumps(self.params)


@dataclass(frozen=True)
class RunTable:
    rows: list[Row]
    warnings: list[str]
    notes: list[str]
    """Every line below the header that is not a run is named here."""


def lines_text(lines: Sequence[int]) -> str:
    return f"line{'s' if len(lines) > 1 else ''} {listing([str(line) for line in lines])}"


def read_runs(path: Path, by: Sequence[str], metric: str) -> RunTable:
    reader = _Reader(read_sheet(path, by, metric))
    rows, skipped = [], defaultdict(list)
    for index, line in enumerate(reader.sheet.lines):
        if kind := reader.other_than_a_run(index):
            skipped[kind].append(line)
        else:
            rows.append(reader.row(index))
    if all(row.score is None for row in rows):
        raise InputError(f"{path} has no run with a number under '{metric}'. Name another column.")
    reader.refuse_repeated_seeds(rows)
    notes = [f"Left out {plural(len(lines), kind)}: {lines_text(lines)}." for kind, lines in skipped.items()]
    return RunTable(rows, list(reader.warnings), notes)


class _Reader:
    """Rows are addressed by their index below the header."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.warnings = dict.fromkeys(sheet.metric.doubts())
        self.seed, self.status = sheet.optional("seed", "seedrace.seed"), sheet.optional("status", "state")
        self.run_id, self.level = sheet.optional("run id"), sheet.optional("seedrace.level")
        self.spare, self.config = sheet.optional("spare", "seedrace.spare"), sheet.optional("config")
        self.parents = set(sheet.optional("mlflow.parentRunId").cells) - {""}
        self.from_mlflow = bool(self.run_id.name) or sheet.metric.name.startswith("metrics.")

    def other_than_a_run(self, index: int) -> str | None:
        unnamed = not any(column.cells[index] for column in self.sheet.by.values())
        if self._is_parent(index, unnamed):
            return "parent run"
        if self._is_summary(index, unnamed):
            return "total or remark"
        return "unstarted run" if unnamed and self.status.cells[index] == "pending" else None

    def row(self, index: int) -> Row:
        params = {name: _value(column, index) for name, column in self.sheet.by.items()}
        if not self.from_mlflow and not any(column.cells[index] for column in self.sheet.by.values()):
            raise InputError(
                f"{self.sheet.place(index)}: this run has no {listing(list(params))}. "
                "Fill it in on every row, also below a merged cell, or remove the row."
            )
        state, score = self._outcome(index)
        return Row(
            line=self.sheet.lines[index],
            params=params,
            seed=_value(self.seed, index),
            state=state,
            score=score,
            spare=self.spare.cells[index].lower() == "true",
            config=self.config.cells[index],
        )

    def refuse_repeated_seeds(self, rows: list[Row]) -> None:
        seen: dict[tuple[str, str], Row] = {}
        for row in (row for row in rows if row.seed is not None):
            if (first := seen.setdefault((row.key, repr(row.seed)), row)) is not row:
                differing = self.sheet.settings_that_differ(first.line, row.line)
                hint = f" They differ in {listing(differing)}." if differing else ""
                raise InputError(
                    f"{self.sheet.path}, lines {first.line} and {row.line}: seed {row.seed} appears twice "
                    f"for {params_text(row.params)}, which would count one run as two. Remove one row, "
                    f"or name the column that tells them apart with another --by.{hint}"
                )

    def _is_parent(self, index: int, unnamed: bool) -> bool:
        """MLflow's UI does not export which runs are parents, but they lack both a score and a seed."""
        if self.level.cells[index] in ("sweep", "config") or self.run_id.cells[index] in self.parents:
            return True
        if not self.from_mlflow or self.sheet.metric.cells[index] or self.seed.cells[index]:
            return False
        finished = _STATES.get(self.status.cells[index].lower(), "finished") == "finished"
        return unnamed or (finished and not self.parents)

    def _is_summary(self, index: int, unnamed: bool) -> bool:
        if self.run_id.cells[index] or self.status.cells[index].lower() in _STATES:
            return False
        filled = [column for column in self.sheet.columns if column.cells[index]]
        if any(self._is_label(column, index) for column in (filled[0], self.seed, *self.sheet.by.values())):
            return True
        if unnamed:  # Units, or a sum with no label.
            return len(filled) == 1 or not re.search(
                r"\d", self.sheet.metric.cells[index] + self.seed.cells[index]
            )
        return len(filled) == 1 and self._is_remark(filled[0], index)

    def _is_remark(self, column: Column, index: int) -> bool:
        """For a cell that is alone in its row, and so could also be a run with no score."""
        cell = column.cells[index]
        if column.counts[cell] > 1 or not isinstance(_value(column, index), str):
            return False
        return column.is_numeric or bool(self.seed.name) or not re.fullmatch(r"[\w.+-]+", cell)

    def _is_label(self, column: Column, index: int) -> bool:
        """`mean` and `sum` are also values of params, such as a loss's reduction."""
        if not (label := _SUMMARY.fullmatch(column.cells[index])):
            return False
        seedless = bool(self.seed.name) and not self.seed.cells[index]
        if column.is_numeric or seedless:
            return True
        others_repeat = 2 * (len(column.counts) - 1) < len(column.cells)
        return column.counts[label[0]] == 1 and (bool(label["total"]) or others_repeat)

    def _outcome(self, index: int) -> tuple[RunState, float | None]:
        status, column = self.status.cells[index], self.sheet.metric
        cell = column.cells[index]
        if status and status.lower() not in _STATES:
            self.warnings[f"Runs whose {self.status.name} is '{status}' were taken as finished."] = None
        state = _STATES.get(status.lower(), "finished")
        if state in ("failed", "diverged"):
            return state, None
        if _NO_VALUE.fullmatch(cell) or _STATES.get(cell.lower(), "finished") != "finished":
            return _STATES.get(cell.lower(), "failed") if state == "finished" else state, None
        try:
            score = column.table.number(cell)
        except ValueError:
            raise InputError(
                f"{self.sheet.place(index)}: {column.name} is '{cell[:40]}', which is not a number. "
                "Write the score, or NaN for a run that failed."
            ) from None
        return (state, score) if abs(score) < LARGEST_SCORE else ("diverged", None)


def _value(column: Column, index: int) -> Any:
    """A param's value, the same however it is spelt. Text stays text."""
    cell = column.cells[index]
    if cell.lower() in ("", "true", "false", "null"):
        return json.loads(cell.lower() or "null")
    with suppress(ValueError):
        if re.fullmatch(r"[+-]?\d{1,40}", cell):  # A float would merge long seeds.
            return int(cell)
        if math.isfinite(number := column.table.number(cell)):
            number = float(f"{number:.15g}")  # A spreadsheet keeps 15 digits.
            return int(number) if number.is_integer() and abs(number) < 1e15 else number
    with suppress(ValueError, RecursionError):
        if cell[0] in '[{"':
            return json.loads(cell)
    return unicodedata.normalize("NFC", cell)
