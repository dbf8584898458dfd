"""The trials of a Ray Tune experiment: a folder for each, and `experiment_state-DATE.json` beside them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from seedrace.loggers.log import Log, Request
from seedrace.loggers.rows import Rows, log_of, needed_for, parse_csv, parse_json_lines
from seedrace.race.events import RunState

RESULT_FILES = ("result.json", "progress.csv")
"""Best first: the CSV has only the keys of the first result."""
_ITERATION, _SINCE_RESTORE = "training_iteration", "iterations_since_restore"
_STATES: dict[str, RunState] = {
    "TERMINATED": "finished",
    "ERROR": "failed",
    "RUNNING": "running",
    "PAUSED": "pending",
    "PENDING": "pending",
}


def is_trial(names: Sequence[str]) -> bool:
    """Whether a folder with files of these names is a trial's."""
    return "params.json" in names and any(name in names for name in (*RESULT_FILES, "error.txt"))


def read_trials(folders: Sequence[Path], request: Request) -> Iterator[Log]:
    """Tune leaves `error.txt` behind when a retry succeeds, so that file alone does not make a failure."""
    experiments = {parent: _states(parent) for parent in {folder.absolute().parent for folder in folders}}
    trials = [_read_trial(folder, request) for folder in folders]
    longest = max((iterations for _, iterations, _ in trials), default=0)
    for log, iterations, restores in trials:
        error = log.path / "error.txt"
        log.state = experiments[log.path.absolute().parent].get(log.path.absolute().name)
        if log.state is None and error.is_file():
            failures = max(1, error.read_text(errors="replace").count("Failure # "))
            log.state = "finished" if restores >= failures and iterations == longest else "failed"
        yield log


def _read_trial(folder: Path, request: Request) -> tuple[Log, float, int]:
    """(its log, its last iteration, how often it was restored)"""
    files = [folder / name for name in RESULT_FILES if (folder / name).is_file()]
    file = next((file for file in files if file.stat().st_size), None)
    if file is None:
        return Log(folder, folder / RESULT_FILES[0]), 0, 0

    def needed(name: str) -> bool:
        return name == _SINCE_RESTORE or needed_for(request)(name)

    rows = parse_json_lines(file, needed) if file.suffix == ".json" else parse_csv(file.read_bytes(), needed)
    if _ITERATION not in rows.columns:
        return log_of(rows, request, file), 0, 0
    iterations = rows.columns[_ITERATION].values
    since_restore = rows.columns.get(_SINCE_RESTORE, rows.columns[_ITERATION]).values
    _drop_abandoned(rows)
    return log_of(rows, request, file), iterations[-1], int((np.diff(since_restore) <= 0).sum())


def _drop_abandoned(rows: Rows) -> None:
    """A trial that is restored reports again from its checkpoint, or from its start if it has none."""
    iterations = rows.columns[_ITERATION].values
    lowest_from_here = np.fmin.accumulate(iterations[::-1])[::-1]
    rows.keep(iterations < np.append(lowest_from_here[1:], np.inf))


def _states(experiment: Path) -> dict[str, RunState]:
    """By the name of the trial's folder. The file also holds pickles, which are left as text."""
    states: dict[str, RunState] = {}
    for file in sorted(experiment.glob("experiment_state-*.json")):
        try:
            trials = [json.loads(trial) for trial, _ in json.loads(file.read_bytes())["trial_data"]]
            states |= {trial["relative_logdir"]: _STATES[trial["status"]] for trial in trials}
        except (ValueError, KeyError, TypeError):  # Before Ray 2.7 it had another layout.
            continue
    return states
