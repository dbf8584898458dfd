"""The studies in Optuna's SQLite database. Optuna's own storage class would create tables in the file."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from seedrace.errors import InputError
from seedrace.race.events import RunState

_STATES: dict[str, RunState] = {
    "COMPLETE": "finished",
    "FAIL": "failed",
    "PRUNED": "cut",
    "RUNNING": "running",
    "WAITING": "pending",
}
_NOT_FINITE = {"INF_POS": math.inf, "INF_NEG": -math.inf, "NAN": math.nan}


@dataclass
class Trial:
    number: int
    state: RunState
    params: dict[str, Any] = field(default_factory=dict)
    values: dict[int, float] = field(default_factory=dict)
    """By the index of the objective."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """From `set_user_attr`."""
    reported: list[tuple[float, float]] = field(default_factory=list)
    """(step, value), from `report`."""


@dataclass(frozen=True)
class Study:
    objectives: list[str]
    """As `set_metric_names` gave them. It may be empty."""
    modes: list[Literal["max", "min"]]
    trials: list[Trial]


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    """Even a read-only connection leaves files beside a database in WAL mode, unless it is `immutable`."""
    at_rest = not Path(f"{file}-wal").exists()
    with file.open("rb") as stream:
        in_wal_mode = stream.read(19)[18:] == b"\2"
    option = "immutable=1" if in_wal_mode and at_rest else "mode=ro"
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?{option}", uri=True)) as database:
        yield database


def study_names(file: Path) -> list[str] | None:
    """None if the file is not Optuna's."""
    try:
        with _opened(file) as database:
            return [name for (name,) in database.execute("SELECT study_name FROM studies")]
    except (sqlite3.DatabaseError, OSError):
        return None


def read_study(file: Path, name: str) -> Study:
    try:
        with _opened(file) as database:
            database.execute("BEGIN")  # One snapshot, though the study may be running.
            return _read(database, name)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"Cannot read the study in {file}: {error}. If it is from before Optuna 3, run "
            "`optuna storage upgrade` on a copy."
        ) from None


def _read(database: sqlite3.Connection, name: str) -> Study:
    def of_study(columns: str, table: str, order: str = "1") -> sqlite3.Cursor:
        rows = f"{table} JOIN studies USING (study_id) WHERE study_name = ?"
        return database.execute(f"SELECT {columns} FROM {rows} ORDER BY {order}", [name])

    def of_trials(columns: str, table: str) -> sqlite3.Cursor:
        return of_study(f"number, {columns}", f"{table} JOIN trials USING (trial_id)", "1, 2")

    trials = {number: Trial(number, _STATES[state]) for number, state in of_study("number, state", "trials")}
    for number, key, stored, distribution in of_trials(
        "param_name, param_value, distribution_json", "trial_params"
    ):
        choices = json.loads(distribution)["attributes"].get("choices")
        trials[number].params[key] = choices[int(stored)] if choices else stored
    for number, objective, value, kind in of_trials("objective, value, value_type", "trial_values"):
        trials[number].values[objective] = _NOT_FINITE.get(kind, value)
    for number, key, text in of_trials("key, value_json", "trial_user_attributes"):
        trials[number].attributes[key] = json.loads(text)
    reports = of_trials("step, intermediate_value, intermediate_value_type", "trial_intermediate_values")
    for number, step, value, kind in reports:
        trials[number].reported.append((step, _NOT_FINITE.get(kind, value)))
    attributes = dict(of_study("key, value_json", "study_system_attributes").fetchall())
    directions = of_study("direction", "study_directions", "objective")
    return Study(
        objectives=json.loads(attributes.get("study:metric_names", "[]")),
        modes=["max" if direction == "MAXIMIZE" else "min" for (direction,) in directions],
        trials=list(trials.values()),
    )
