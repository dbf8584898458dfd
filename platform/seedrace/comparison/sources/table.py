"""The runs in a table, which has a row for each run or for each step of a run."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from seedrace.comparison.sources.columns import Column, Sheet, read_sheet
from seedrace.comparison.sources.curves import (
    Curves,
    compared_steps,
    episodes_of_runs,
    find_curves,
    step_columns,
    steps_in,
)
from seedrace.comparison.sources.exports import advice_for
from seedrace.comparison.sources.names import UnknownName, bare, param_value, unprefixed
from seedrace.comparison.sources.runs import (
    LARGEST_SCORE,
    Query,
    Run,
    Runs,
    outcome,
    places_text,
    state_named,
)
from seedrace.errors import InputError
from seedrace.loggers.log import Curve, Log
from seedrace.loggers.steps import ENV_STEP_NAMES, step_words
from seedrace.race.events import RunState
from seedrace.results.formatting import listing, plural

_NO_VALUE = re.compile(r"|[-\u2013\u2014?]+|<?n/?a>?|null|none|#[\w/]+[!?]?", re.IGNORECASE)
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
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
    if query.averages:
        runs = [reader.episodes(indices) for indices in episodes_of_runs(sheet, rows)]
        notes.append(f"The {len(rows):,} rows are the episodes of {plural(len(runs), 'run')}, and all count.")
    elif curves := find_curves(sheet, rows, query.step):
        for column in curves.logged:
            if not column.is_declared and unprefixed(column.name) not in sheet.by:
                reader.params.pop(unprefixed(column.name), None)
        runs = [reader.curve(curves, indices) for indices in curves.runs]
        notes.append(
            f"The {len(rows):,} rows are the curves of {plural(len(runs), 'run')}, by {curves.step.name}."
        )
        if bare(curves.step.name) == "episode":
            notes[-1] += " If they are test episodes of finished policies, average them all with --step none."
        reader.warnings |= dict.fromkeys(curves.warnings)
    else:
        runs = [reader.row(index) for index in rows]
        reader.warnings |= dict.fromkeys(compared_steps(sheet))
    found = Runs(str(path), runs, list(reader.warnings), notes, steered=reader.is_of_a_sweep)
    found.metric = unprefixed(sheet.metric.name)
    if reader.is_of_a_sweep and "min" in sheet.optional("score_mode").cells:
        found.mode = "min"
    return found


def read_one_run(path: Path, query: Query) -> Log:
    """A table that is the curve of one run, in whatever way it was saved."""
    try:
        sheet = read_sheet(path, replace(query, by=()))
    except UnknownName as error:
        return Log(path, path, set(error.choices))
    scores = {row: score for row in range(len(sheet.lines)) if (score := score_in(sheet, row)) is not None}
    columns = (each for each in step_columns(sheet, query.step_column) if query.step or len(each.counts) > 1)
    step = next(columns, None)
    steps = steps_in(sheet, step, list(scores)) if step else {row: float(row) for row in scores}
    curve = _curve([(steps[row], score) for row, score in scores.items()], step.name if step else "row")
    return Log(path, path, {sheet.metric.name}, {sheet.metric.name: curve} if curve else {})


def _curve(points: list[tuple[float, float]], axis: str) -> Curve:
    return Curve.of(points, axis, env_steps=step_words(unprefixed(axis)) in ENV_STEP_NAMES)


def score_in(sheet: Sheet, index: int) -> float | None:
    cell = sheet.metric.cells[index]
    try:
        return sheet.metric.table.number(cell)
    except ValueError:
        if _NO_VALUE.fullmatch(cell) or state_named(cell) not in (None, "finished"):
            return None
        if cell.lower() in _TRUTH:
            return _TRUTH[cell.lower()]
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
        if self._is_units(index):
            return "units row"
        if self._is_summary(index, unnamed):
            return "total or remark"
        return "unstarted run" if unnamed and self.status.cells[index] == "pending" else None

    def row(self, index: int) -> Run:
        run = self._unscored(index)
        if run.state in ("failed", "diverged"):
            return run
        score = score_in(self.sheet, index)
        if score is None:
            stated: RunState = state_named(self.sheet.metric.cells[index]) or "failed"
            return replace(run, state=stated) if run.state == "finished" else run
        return replace(run, score=score) if abs(score) < LARGEST_SCORE else replace(run, state="diverged")

    def curve(self, curves: Curves, indices: list[int]) -> Run:
        """It has the params and the status of its last row."""
        run = self._unscored(max(indices, key=curves.steps.__getitem__))
        values = ((curves.steps[index], score_in(self.sheet, index)) for index in indices)
        points: dict[float, list[float]] = {}
        before = None
        for step, value in values:
            if value is not None:
                # Episodes may end at one step. But a step that comes again later replaces what was abandoned.
                points[step] = [*points[step], value] if step == before else [value]
                before = step
        curve = _curve([(step, value) for step in points for value in points[step]], curves.step.name)
        return replace(run, **outcome(curve, run.state))

    def episodes(self, indices: list[int]) -> Run:
        run = self._unscored(indices[-1])
        values = [(index, value) for index in indices if (value := score_in(self.sheet, index)) is not None]
        constant = {
            name for name, cells in self.params.items() if all(cells[i] == cells[indices[0]] for i in indices)
        }
        params = {name: value for name, value in run.params.items() if name in constant}
        return replace(run, params=params, **outcome(Curve.of(values), run.state, whole=True))

    def _unscored(self, index: int) -> Run:
        by, status = self.sheet.by, self.status.cells[index]
        # A tool leaves a param empty where it does not apply. A person does below a merged cell.
        by_hand = by and not (self.from_mlflow or self.run_id.name or any(c.is_declared for c in by.values()))
        if by_hand and not any(column.cells[index] for column in by.values()):
            raise InputError(
                f"{self.sheet.place(index)}: this run has no {listing(list(by))}. "
                "Fill it in on every row, also below a merged cell, or remove the row."
            )
        state = state_named(status) if status else "finished"
        if state is None:
            raise InputError(
                f"{self.sheet.place(index)}: did a run whose {self.status.name} is '{status[:40]}' finish? "
                "Write finished, failed, stopped or running. If the column is no run's state, rename it."
            )
        return Run(
            place=self.sheet.lines[index],
            params={name: values[index] for name, values in self.params.items()},
            seed=param_value(self.seed.cells[index], self.seed.table.number),
            state=state,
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
        finished = state_named(self.status.cells[index]) in (None, "finished")
        return unnamed or (finished and not self.parents)

    def _is_units(self, index: int) -> bool:
        """It is all dashes, or it stands below the header and has no number where the other rows have."""
        filled = [column for column in self.sheet.columns if column.cells[index]]
        if all(_NO_VALUE.fullmatch(column.cells[index].strip("[]():")) for column in filled):
            return True
        if index > 0 or any(state_named(column.cells[0]) for column in filled):
            return False
        numeric = [column for column in filled if column.is_numeric]
        if not any(column is not self.sheet.metric for column in numeric):
            return False
        numbers = (param_value(column.cells[0], column.table.number) for column in numeric)
        return all(isinstance(number, str) and number.lower() not in ("nan", "inf") for number in numbers)

    def _is_summary(self, index: int, unnamed: bool) -> bool:
        if self.run_id.cells[index] or state_named(self.status.cells[index]):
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
