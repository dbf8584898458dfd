"""The runs in a table, which has a row for each run or for each step of a run."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from seedrace.comparison.sources.columns import Column, Sheet, read_sheet
from seedrace.comparison.sources.curves import Curves, compared_steps, find_curves
from seedrace.comparison.sources.exports import advice_for
from seedrace.comparison.sources.names import UnknownName, param_value, unprefixed
from seedrace.comparison.sources.runs import LARGEST_SCORE, STATES, Query, Run, Runs, outcome, places_text
from seedrace.errors import InputError
from seedrace.race.events import RunState
from seedrace.results.formatting import listing, plural

_NO_VALUE = re.compile(r"|[-\u2013\u2014?]+|<?n/?a>?|null|none|#[\w/]+[!?]?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(?P<total>(.* )?(sub|grand )?totals?( .*)?|gesamt\w*|summe)[:.]?"
    r"|(sum|mean|average|avg|median|std|stdev|sd|min|max|count|overall|mittelwert|moyenne)[:.]?",
    re.IGNORECASE,
)


def read_table_runs(path: Path, query: Query) -> Runs:
    try:
        sheet = read_sheet(path, query)
    except UnknownName as error:
        raise InputError(f"{error} {advice_for(error.choices)}".strip()) from None
    if not query.by and not any(column.is_declared for column in sheet.columns):
        advice = advice_for([column.name for column in sheet.columns])
        raise InputError(advice or "Name the column that tells the configs apart, as in --by lr.")
    reader = _Reader(sheet)
    rows, skipped = [], defaultdict(list)
    for index, line in enumerate(sheet.lines):
        if kind := reader.other_than_a_run(index):
            skipped[kind].append(line)
        else:
            rows.append(index)
    notes = [f"Left out {plural(len(lines), kind)}: {places_text(lines)}." for kind, lines in skipped.items()]
    if curves := find_curves(sheet, rows, query.step):
        for column in curves.logged:
            if not column.is_declared and unprefixed(column.name) not in sheet.by:
                reader.params.pop(unprefixed(column.name), None)
        runs = [reader.curve(curves, indices) for indices in curves.runs]
        notes.append(
            f"The {len(rows):,} rows are the curves of {plural(len(runs), 'run')}, by {curves.step.name}."
        )
        reader.warnings |= dict.fromkeys(curves.warnings)
    else:
        runs = [reader.row(index) for index in rows]
        reader.warnings |= dict.fromkeys(compared_steps(sheet))
    return Runs(str(path), runs, list(reader.warnings), notes, steered=reader.is_of_a_sweep)


def score_in(sheet: Sheet, index: int) -> float | None:
    cell = sheet.metric.cells[index]
    if _NO_VALUE.fullmatch(cell) or STATES.get(cell.lower(), "finished") != "finished":
        return None
    try:
        return sheet.metric.table.number(cell)
    except ValueError:
        raise InputError(
            f"{sheet.place(index)}: {sheet.metric.name} is '{cell[:40]}', which is not a number. "
            "Write the score, or NaN for a run that failed."
        ) from None


class _Reader:
    """Rows are addressed by their index below the header."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.warnings = dict.fromkeys(sheet.metric.doubts())
        self.seed, self.run_id = sheet.seed, sheet.run_id
        self.status, self.level = sheet.optional("status", "state"), sheet.optional("seedrace.level")
        self.spare, self.config = sheet.optional("spare", "seedrace.spare"), sheet.optional("config")
        self.fresh = sheet.optional("fresh")
        self.is_of_a_sweep = bool(self.spare.name and self.config.name) and sheet.metric.name == "score"
        self.parents = set(sheet.optional("mlflow.parentRunId").cells) - {""}
        self.from_mlflow = self.run_id.name == "Run ID" or sheet.metric.name.startswith("metrics.")
        self.identifying = list(sheet.by.values()) or sheet.other_params
        others = {unprefixed(column.name): column for column in sheet.other_params}
        columns = sheet.by | {name: column for name, column in others.items() if name not in sheet.by}
        self.params = {name: column.params(sheet.decimal_comma) for name, column in columns.items()}

    def other_than_a_run(self, index: int) -> str | None:
        unnamed = not any(column.cells[index] for column in self.identifying)
        if self._is_parent(index, unnamed):
            return "parent run"
        if self._is_summary(index, unnamed):
            return "total or remark"
        return "unstarted run" if unnamed and self.status.cells[index] == "pending" else None

    def row(self, index: int) -> Run:
        run = self._unscored(index)
        if run.state in ("failed", "diverged"):
            return run
        score = score_in(self.sheet, index)
        if score is None:
            stated: RunState = STATES.get(self.sheet.metric.cells[index].lower(), "failed")
            return replace(run, state=stated) if run.state == "finished" else run
        return replace(run, score=score) if abs(score) < LARGEST_SCORE else replace(run, state="diverged")

    def curve(self, curves: Curves, indices: list[int]) -> Run:
        """It has the params and the status of its last row."""
        run = self._unscored(max(indices, key=curves.steps.__getitem__))
        values = ((curves.steps[index], score_in(self.sheet, index)) for index in indices)
        return replace(
            run, **outcome([(step, value) for step, value in values if value is not None], run.state)
        )

    def _unscored(self, index: int) -> Run:
        by, status = self.sheet.by, self.status.cells[index]
        # A tool leaves a param empty where it does not apply. A person does below a merged cell.
        by_hand = by and not (self.from_mlflow or self.run_id.name or any(c.is_declared for c in by.values()))
        if by_hand and not any(column.cells[index] for column in by.values()):
            raise InputError(
                f"{self.sheet.place(index)}: this run has no {listing(list(by))}. "
                "Fill it in on every row, also below a merged cell, or remove the row."
            )
        if status and status.lower() not in STATES:
            self.warnings[f"Runs whose {self.status.name} is '{status}' were taken as finished."] = None
        return Run(
            place=self.sheet.lines[index],
            params={name: values[index] for name, values in self.params.items()},
            seed=param_value(self.seed.cells[index], self.seed.table.number),
            state=STATES.get(status.lower(), "finished"),
            spare=self.spare.cells[index].lower() == "true",
            fresh=self.fresh.cells[index].lower() == "true",
            config=self.config.cells[index],
        )

    def _is_parent(self, index: int, unnamed: bool) -> bool:
        """MLflow's UI does not export which runs are parents, but they lack both a score and a seed."""
        if self.level.cells[index] in ("sweep", "config") or self.run_id.cells[index] in self.parents:
            return True
        if not self.from_mlflow or self.sheet.metric.cells[index] or self.seed.cells[index]:
            return False
        finished = STATES.get(self.status.cells[index].lower(), "finished") == "finished"
        return unnamed or (finished and not self.parents)

    def _is_summary(self, index: int, unnamed: bool) -> bool:
        if self.run_id.cells[index] or self.status.cells[index].lower() in STATES:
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
        if column.counts[cell] > 1 or not isinstance(param_value(cell, column.table.number), str):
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
