"""One verdict for runs from any source: sweeps, tables, folders of logs and MLflow experiments."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from seedrace.comparison.across import split_tasks, with_task_key
from seedrace.comparison.baseline import Wanted, with_baseline
from seedrace.comparison.ranking import Mode, rank_runs
from seedrace.comparison.sources.folders import read_folders, trial_folder
from seedrace.comparison.sources.runs import Query, Runs
from seedrace.comparison.sources.studies import read_study_runs
from seedrace.comparison.sources.sweeps import StoredSweep, shared, sweep_runs
from seedrace.comparison.sources.table import read_table_runs
from seedrace.errors import InputError
from seedrace.loggers.optuna import study_names
from seedrace.report.sweep_figures import add_aggregates_and_figures
from seedrace.results.aggregates import add_aggregates
from seedrace.results.formatting import listing
from seedrace.results.model import Ranking
from seedrace.results.rescoring import ranked_on
from seedrace.results.summary import summarise
from seedrace.storage import header
from seedrace.storage.store import Store


def compare(
    *sources: str | os.PathLike[str],
    by: Sequence[str] = (),
    metric: str | None = None,
    mode: Mode | None = None,
    step: str | None = None,
    experiment: str | None = None,
    uri: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    baseline: Wanted = (),
    across: str | None = None,
    reference: str | os.PathLike[str] | None = None,
    figures: str | os.PathLike[str] | None = None,
) -> Ranking:
    """Rank runs that have been trained already, as `seedrace compare` does. Bad input raises InputError."""
    given = list(dict.fromkeys(os.fspath(source) for source in sources))
    if not (given or experiment or uri):
        raise InputError("Give a table, a folder of runs, sweep folders, or an MLflow --experiment.")
    sweeps = _sweeps([source for source in given if is_sweep(source)], metric, mode)
    paths = [trial_folder(Path(source)) for source in given if not is_sweep(source)]
    if sweeps:
        metric, mode = metric or shared(sweeps, "metric"), mode or shared(sweeps, "mode")
    figures_folder = Path(figures) if figures else None
    if len(given) == len(sweeps) == 1 and not (by or experiment or uri or reference):
        result = sweeps[0].result
        if across is None or any(across in task for task in result.tasks):
            ranking = Ranking(**{name: getattr(result, name) for name in Ranking.model_fields})
            ranking = with_baseline(ranking, baseline)
            add_aggregates_and_figures(ranking, Store(result.out), figures_folder)
            return ranking
    database = Path(uri.removeprefix("sqlite:///")) if uri and uri.startswith("sqlite:") else None
    if database and studies_in(database) is not None:  # Optuna's storage is written like MLflow's URI.
        paths, uri = [*paths, database], None
    studies = {path: names for path in paths if (names := studies_in(path)) is not None}
    paths = [path for path in paths if path not in studies]
    parts = [read_study_runs(path, names, experiment, metric) for path, names in studies.items()]
    if studies:
        metric = metric or parts[0].metric
        experiment = experiment if uri else None  # It named the study.
    if not metric:
        raise InputError("Name what to rank by, as in --metric return.")
    by = [by] if isinstance(by, str) else list(by)
    query = Query(metric, with_task_key(by, across), step, "\t" if sep in ("tab", "\\t") else sep, decimal)

    parts += [sweep_runs(sweeps, with_curves=bool(figures))] if sweeps else []
    parts += [_read_file(path, query) for path in paths if not path.is_dir()]
    folders = [path for path in paths if path.is_dir()]
    if folders:
        parts.append(_read_folders(folders, query))
    if experiment or uri:
        parts.append(_read_mlflow(uri, experiment, metric))
    found = parts[0] if len(parts) == 1 else _joined(parts)
    if by:  # The seeds of one source are never pooled with those of another.
        if len(sweeps) > 1 and "sweep" not in by:
            by.insert(0, "sweep")
        if len(parts) > 1:
            by.insert(0, "source")
    is_one_table = len(given) == len(parts) == 1 and paths and paths[0].is_file()
    name = paths[0].stem if is_one_table else found.name
    found, by = split_tasks(found, by, across)
    reference_file = Path(reference) if reference else None
    ranking, curves = rank_runs(found, by, metric, mode, name=name, reference=reference_file)
    ranking = with_baseline(ranking, baseline)
    add_aggregates(ranking)
    if figures_folder:
        from seedrace.report.figures.writing import write_figures  # matplotlib is slow to import.

        write_figures(ranking, curves, figures_folder)
    return ranking


def is_sweep(source: str) -> bool:
    if source.startswith(("http://", "https://", "sqlite:")):
        raise InputError("Give MLflow's address with --uri, and the experiment's name with --experiment.")
    return "://" in source or Path(source, header.FILE).is_file()


def studies_in(path: Path) -> list[str] | None:
    """None unless it is Optuna's database."""
    return study_names(path) if path.is_file() else None


def _sweeps(folders: Sequence[str], metric: str | None, mode: Mode | None) -> list[StoredSweep]:
    stores = [Store(folder) for folder in folders]
    short = [os.path.normpath(str(store).partition("?")[0]).rpartition("/")[2] for store in stores]
    labels = (
        short if len(set(short)) == len(short) else [each.partition("?")[0].rstrip("/") for each in folders]
    )
    records = [ranked_on(store, metric, mode) for store in stores]
    return [
        StoredSweep(label, summarise(record, store), record.sweep.params)
        for label, store, record in zip(labels, stores, records, strict=True)
    ]


def _read_file(path: Path, query: Query) -> Runs:
    if path.suffix in (".db", ".sqlite", ".sqlite3"):
        raise InputError(
            f"If {path} is MLflow's database, give it as --uri sqlite:///{path}. "
            "It is not Optuna's. Export the runs of any other as CSV."
        )
    if "tfevents" in path.name or path.name.endswith(("monitor.csv", "evaluations.npz")):
        raise InputError(f"{path} is the log of one run. Give the folder that holds all the runs.")
    return read_table_runs(path, query)


def _read_folders(folders: Sequence[Path], query: Query) -> Runs:
    for folder in folders:
        inner = sorted(str(file.parent) for file in folder.glob(f"*/{header.FILE}"))
        if inner:
            raise InputError(f"{folder} holds sweeps. Give their own folders: {listing(inner)}.")
        if any(folder.glob("*/meta.yaml")):
            raise InputError(f"{folder} is MLflow's. Give its mlruns folder with --uri, and --experiment.")
    return read_folders(folders, query)


def _read_mlflow(uri: str | None, experiment: str | None, metric: str) -> Runs:
    from seedrace.comparison.sources.experiments import read_experiment

    uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        raise InputError("Say where MLflow is with --uri, as in --uri sqlite:///mlflow.db.")
    return read_experiment(uri, experiment, metric)


def _joined(parts: Sequence[Runs]) -> Runs:
    joined = Runs(listing([part.name for part in parts], 3), [])
    for part in parts:
        for run in part.runs:
            place = f"{part.name}:{run.place}" if isinstance(run.place, int) else run.place
            joined.runs.append(replace(run, place=place, params=run.params | {"source": part.name}))
        joined.warnings += [f"{part.name}: {warning}" for warning in part.warnings]
        joined.notes += [f"{part.name}: {note}" for note in part.notes]
    modes = {part.mode for part in parts} - {None}
    joined.mode = modes.pop() if len(modes) == 1 else None
    return joined
