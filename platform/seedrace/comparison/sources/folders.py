"""The runs in folders that loggers wrote. `seedrace.loggers` reads the files."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from seedrace.comparison.sources import names
from seedrace.comparison.sources.run_folders import Found, Tree, find_logs, runs_among, walk
from seedrace.comparison.sources.run_names import params_in_names
from seedrace.comparison.sources.runs import SHORT, Query, Run, Runs, outcome
from seedrace.comparison.sources.table import read_one_run
from seedrace.errors import InputError
from seedrace.loggers import isaac_lab, progress, tune
from seedrace.loggers.log import Log, Request
from seedrace.loggers.params import param_files, read_params
from seedrace.loggers.steps import as_one_run
from seedrace.results.formatting import listing, plural, value_text


def trial_folder(path: Path) -> Path:
    """The curve of a Tune trial stands for its folder, which has its params. Other paths are left alone."""
    return path.parent if path.name in tune.RESULT_FILES and (path.parent / "params.json").is_file() else path


def read_folders(roots: Sequence[Path], query: Query) -> Runs:
    found, tree = Runs(listing([str(root) for root in roots], 3), []), walk(roots)
    logged = _logs(tree, query)
    if not logged:
        raise InputError(
            f"{found.name} holds no sweep, no TensorBoard event file and no other log that seedrace reads. "
            "Give a table of runs, or the folder that has a folder for each run."
        )
    known = {name for each in logged for name in each.log.names}
    found.metric = metric = names.find(query.metric, known, f"{found.name}: no run has the metric")
    scored, silent = runs_among(logged, metric)
    for log in scored:
        log.curves = {metric: as_one_run(log.curves[metric], log.file)}
    logs = [*_starts_that_count(scored, metric, found.warnings), *silent]
    top = Path(os.path.commonpath([root.absolute() for root in roots]))
    logs += _runs_without_logs(logs, tree, top)
    logs = _with_params(logs, tree, found.warnings)
    logs.sort(key=lambda log: log.path)

    paths = [_relative(log.path, top) for log in logs]
    named = params_in_names(paths)
    by_name = {in_name["name"]: log for log, in_name in zip(logs, named, strict=True) if log.curves}
    for log, place, path, in_name in zip(logs, _places(logs), paths, named, strict=True):
        namesake = by_name.get(in_name["name"])
        if log.path.suffix.lower() == ".csv" and not namesake:
            found.notes.append(f"Left out {log.file}, which has no {metric}.")
            continue
        run = outcome(log.curves.get(metric), log.state or "finished", whole=query.averages)
        if not log.curves and log.state is None:
            run["failure"] = f"failed: {log.path} has no {metric}. If it is no run, move it away"
        if namesake and not (log.curves or log.params):  # It crashed before it wrote its params.
            log.params = {key: value for key, value in namesake.params.items() if not names.is_seed(key)}
        found.runs.append(Run(place, _params(log, in_name) | {"folder": path}, **run))
    seed = names.seed_key([run.params for run in found.runs]) or "seed"
    found.runs = [replace(run, seed=run.params.get(seed)) for run in found.runs]
    return found


def _logs(tree: Tree, query: Query) -> list[Found]:
    """Where no logger's file has the metric, each other CSV file is the curve of one run."""
    wanted = names.bare(query.metric)

    @cache
    def wants(name: str) -> bool:
        """A run's name for a metric may add the writer's folder to it, before or after."""
        spelt = names.bare(name)
        return bool(spelt) and (spelt.endswith(wanted) or f"/{spelt}/" in f"/{wanted}/")

    def as_saved(log: Log) -> Log:
        return replace(read_one_run(log.file, query), path=log.path, state=log.state) if log.resaved else log

    request = Request(query.metric, wants, query.step_column)
    found = [replace(each, log=as_saved(each.log)) for each in find_logs(tree, request)]
    if not any(each.log.curves for each in found):
        taken = {each.log.file for each in found}
        tables = [file for files in tree.values() for file in files if file.suffix.lower() == ".csv"]
        for file in (file for file in tables if file not in taken and not file.name.endswith("monitor.csv")):
            log = replace(as_saved(progress.read_table(file, request)), path=file)
            _refuse_a_table_of_runs(log, query)
            found.append(Found(log))
    return found


def _refuse_a_table_of_runs(log: Log, query: Query) -> None:
    for curve in log.curves.values():
        stepless = curve.axis == "row" and len(curve) > 1 and not query.averages
        if stepless or 5 * len(np.unique(curve.steps)) < 3 * len(curve):
            raise InputError(
                f"{log.file} is not the curve of one run. If it is a table of runs, give the file itself. "
                "Otherwise name its step column with --step, or average its rows with --step none."
            )


def _starts_that_count(logs: Sequence[Log], metric: str, warnings: list[str]) -> Iterator[Log]:
    """A script that is started again in its folder leaves several curves there. Each is a run, unless it
    broke off and another took its place.
    """
    starts = defaultdict(list)
    for log in logs:
        starts[log.path].append(log)
    several, false_starts = [], []
    for path, of_one_folder in starts.items():
        ends = [abs(log.curves[metric].steps.max()) for log in of_one_folder]
        kept = [log for index, log in enumerate(of_one_folder) if ends[index] >= SHORT * max(ends[index:])]
        several += [str(path)] * (len(kept) > 1)
        false_starts += [str(path)] * (len(of_one_folder) - len(kept))
        yield from kept
    if several:
        warnings.append(
            f"Each start of {metric} counts as a run where a folder holds several: {listing(several)}."
        )
    if false_starts:
        folders = listing(list(dict.fromkeys(false_starts)))
        warnings.append(
            f"Left out {plural(len(false_starts), 'start')} that broke off and began again: {folders}."
        )


def _runs_without_logs(logs: Sequence[Log], tree: Tree, top: Path) -> list[Log]:
    """A run that crashed at once leaves a folder that is laid out or named like the others, with no log."""
    paths = {log.path for log in logs}
    above = {folder for path in paths for folder in path.parents}
    others = [
        folder for folder in tree if folder not in above and paths.isdisjoint([folder, *folder.parents])
    ]

    def likenesses(folder: Path) -> set[tuple[int, str]]:
        marks = [file.name for file in param_files(folder)]
        [in_name] = params_in_names([_relative(folder, top)])
        if "seed" in in_name:
            marks.append(f"a seed of {in_name['name']}")
        return {(len(folder.parts), mark) for mark in marks}

    usual = set().union(*map(likenesses, (paths | above) & tree.keys())) if others else set()
    return [Log(folder, file=folder) for folder in others if likenesses(folder) & usual]


def _with_params(logs: Sequence[Log], tree: Tree, warnings: list[str]) -> list[Log]:
    """Scripts keep their logs beside their config or below it. The nearest file wins."""
    in_folder = cache(read_params)
    for log in logs:
        stored: dict[str, Any] = {}
        for folder in reversed([log.path, *log.path.parents]):
            if folder in tree:
                stored |= in_folder(folder)
        log.params = stored | log.params
    of_isaac_lab = [log for log in logs if isaac_lab.is_run(log)]
    return [log for log in logs if not isaac_lab.is_run(log)] + isaac_lab.joined(of_isaac_lab, warnings)


def _places(logs: Sequence[Log]) -> Iterator[str]:
    for path, same_folder in groupby(logs, key=lambda log: log.path):
        starts = len(list(same_folder))
        yield from [str(path)] if starts == 1 else (f"{path} (start {n + 1})" for n in range(starts))


def _relative(path: Path, top: Path) -> str:
    return path.absolute().relative_to(top).as_posix().removesuffix(".csv")


def _params(log: Log, in_name: dict[str, Any]) -> dict[str, Any]:
    """The `key=value` in a name is often rounded or cut short, so it counts only where no file has params."""
    stored = {
        key: None if value is None else names.param_value(value_text(value))
        for key, value in log.params.items()
    }
    if stored.keys() - {"env_id"}:
        in_name = {key: in_name[key] for key in ("seed", "name") if key in in_name}
    return in_name | stored
