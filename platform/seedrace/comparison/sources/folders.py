"""Folders that hold a folder for each run: TensorBoard logs, or the trials of a Tune experiment."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from seedrace.comparison.sources import names
from seedrace.comparison.sources.columns import read_sheet
from seedrace.comparison.sources.curves import step_columns, steps_in
from seedrace.comparison.sources.event_logs import read_event_log
from seedrace.comparison.sources.exports import flattened
from seedrace.comparison.sources.runs import Point, Query, Run, Runs, outcome
from seedrace.comparison.sources.table import score_in
from seedrace.errors import InputError
from seedrace.results.formatting import listing, plural
from seedrace.textfiles import read_text

CURVE_FILES = ("result.json", "progress.csv")
PARAM_FILES = {
    **dict.fromkeys(("params.json", "config.json", "args.json", "config.yaml", "hparams.yaml"), ""),
    ".hydra/config.yaml": "",
    "params/agent.yaml": "",
    "params/env.yaml": "env.",
}
"""With the prefix that each gives its keys. The last two are Isaac Lab's."""
MAX_PARAM_BYTES = 4 * 2**20


@dataclass
class _Logged:
    """What one run's folder holds."""

    curves: dict[str, list[Point]] = field(default_factory=dict)
    """Every metric's name, with the points of those that may be the one asked for."""
    params: dict[str, Any] = field(default_factory=dict)


def trial_folder(path: Path) -> Path:
    """The curve of a Tune trial stands for its folder, which has its params. Other paths are left alone."""
    return path.parent if path.name in CURVE_FILES and (path.parent / "params.json").is_file() else path


def read_folders(roots: Sequence[Path], query: Query) -> Runs:
    found = Runs(listing([str(root) for root in roots], 3), [])
    logs = {folder: log for root in roots for folder, log in _logs(root, query, found.warnings).items()}
    if not logs:
        raise InputError(
            f"{found.name} holds no sweep, no TensorBoard event file and no CSV file. "
            "Give a table of runs, or the folder that has a folder for each run."
        )
    logged = {name for log in logs.values() for name in log.curves}
    metric = names.find(query.metric, logged, f"{found.name}: no run has the metric")
    failed = {folder for folder in logs if (folder / "error.txt").is_file()}  # Tune writes it.
    folders = [folder for folder, log in logs.items() if log.curves.get(metric) or folder in failed]
    if silent := [str(folder) for folder in logs if folder not in folders]:
        found.warnings.append(f"Left out {plural(len(silent), 'run')} with no {metric}: {listing(silent)}.")

    top = Path(os.path.commonpath([root.absolute() for root in roots]))
    paths = [folder.absolute().relative_to(top).as_posix() for folder in folders]
    named = names.params_in_names([path.removesuffix(".csv") for path in paths])
    for folder, in_name in zip(folders, named, strict=True):
        stored = _params_in_files(folder, roots, found.warnings) | logs[folder].params
        params = {key: in_name[key] for key in ("seed", "name") if key in in_name} | (stored or in_name)
        result = outcome(logs[folder].curves.get(metric, ()), "failed" if folder in failed else "finished")
        found.runs.append(Run(str(folder), params, **result))
    seed = names.seed_key([run.params for run in found.runs]) or "seed"
    found.runs = [replace(run, seed=run.params.get(seed)) for run in found.runs]
    return found


def _logs(root: Path, query: Query, warnings: list[str]) -> dict[Path, _Logged]:
    logs: dict[Path, _Logged] = {}
    for name, children, files in os.walk(root):
        folder = Path(name)
        children[:] = sorted(child for child in children if not child.startswith((".", "wandb")))
        events = [folder / file for file in sorted(files) if "tfevents" in file]
        tables = [folder / file for file in CURVE_FILES if file in files]
        if "params.json" in files and (tables or "error.txt" in files):  # A Tune trial.
            events, children[:] = [], []
        elif not events and (not tables or any(_holds_runs(folder / child) for child in children)):
            continue
        log = (
            _Logged(*read_event_log(events, query.metric, warnings)) if events else _table_log(tables, query)
        )
        # torch's add_hparams and add_scalars write into folders within the run's.
        owner = logs.get(folder.parent)
        if owner and (re.fullmatch(r"\d{10}\.\d+", folder.name) or not any(log.curves.values())):
            owner.curves, owner.params = log.curves | owner.curves, owner.params | log.params
        else:
            logs[folder] = log
    loose = [] if logs else sorted(root.rglob("[!.~]*.csv"))
    return logs or {file: _table_log([file], query) for file in loose}


def _holds_runs(folder: Path) -> bool:
    return any(next(folder.rglob(pattern), None) for pattern in ("*tfevents*", *CURVE_FILES))


def _table_log(tables: Sequence[Path], query: Query) -> _Logged:
    if not (written := [table for table in tables if table.stat().st_size]):
        return _Logged()
    try:
        sheet = read_sheet(written[0], replace(query, by=()))
    except names.UnknownName as error:
        return _Logged({name: [] for name in error.choices})
    scores = {row: score for row in range(len(sheet.lines)) if (score := score_in(sheet, row)) is not None}
    columns = (each for each in step_columns(sheet, query.step) if query.step or len(each.counts) > 1)
    step = next(columns, None)
    steps = steps_in(sheet, step, list(scores)) if step else dict.fromkeys(scores, 0.0)
    if 5 * len(set(steps.values())) < 3 * len(steps):
        raise InputError(
            f"{sheet.path} is not the curve of one run. If it is a table of runs, give the file itself. "
            "Otherwise name its step column with --step."
        )
    return _Logged({sheet.metric.name: [(steps[row], score) for row, score in scores.items()]})


def _params_in_files(folder: Path, roots: Sequence[Path], warnings: list[str]) -> dict[str, Any]:
    """Scripts keep their logs beside their config or below it. The nearest file wins."""
    within = [each for each in (folder, *folder.parents) if any(map(each.is_relative_to, roots))]
    params: dict[str, Any] = {}
    for each in reversed(within):
        for name, prefix in PARAM_FILES.items():
            if (each / name).is_file():
                try:
                    params |= dict(_params_in(each / name, prefix))
                except (ValueError, YAMLError, RecursionError):
                    warnings.append(f"{each / name} cannot be parsed, so its params are unknown.")
    return params


def _params_in(file: Path, prefix: str) -> Iterator[tuple[str, Any]]:
    text = read_text(file, limit_bytes=MAX_PARAM_BYTES)
    if file.suffix == ".json":
        stored = json.loads(text)
    else:  # Tuples and other objects are read as plain data, and never built.
        stored = YAML(typ="safe").load(re.sub(r"!!python/\S*", "", text))
    plain = json.loads(json.dumps(stored, default=str, skipkeys=True))
    for key, value in flattened(plain if isinstance(plain, dict) else {}, prefix, "."):
        yield key, names.param_value(value)
