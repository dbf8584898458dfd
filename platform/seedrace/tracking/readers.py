"""Reading the runs of any MLflow store, of any version, without writing to it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection, column, table

from seedrace import offline
from seedrace.errors import InputError
from seedrace.redaction import redact
from seedrace.scratch import scratch_folder
from seedrace.tracking import database
from seedrace.tracking.target import Target


@dataclass
class LoggedRun:
    id: str
    name: str
    status: str
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: set[str] = field(default_factory=set)


class Reader(Protocol):
    """Deleted experiments and runs are left out."""

    def experiments(self) -> dict[str, str]:
        """Their names, by id."""

    def runs(self, experiment_id: str) -> list[LoggedRun]:
        """Oldest first."""

    def curve(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        """(step, value), in the order in which they were logged."""


@contextmanager
def open_reader(target: Target) -> Iterator[Reader]:
    local = target.database or target.folder
    if local and not local.exists():
        raise InputError(f"There is no MLflow store at {local}. Check --uri.")
    if target.is_sql:
        with database.reading(target) as connection:
            if database.schema_revision(connection, target) is None:
                raise InputError(redact(f"{target.uri} is an empty database. Check --uri."))
            yield DatabaseReader(connection)
    elif target.folder:
        with _linked(target.folder) as links, offline.variables({"MLFLOW_ALLOW_FILE_STORE": "true"}):
            yield ClientReader(links.as_uri())
    else:
        yield ClientReader(target.uri)


@contextmanager
def _linked(file_store: Path) -> Iterator[Path]:
    """A folder of links to the store's experiments, since MLflow adds a `.trash` to the one that it opens."""
    experiments = [file.parent for file in file_store.glob("*/meta.yaml")]
    if not experiments:
        raise InputError(
            f"{file_store} holds no MLflow experiment. Give --uri an mlruns folder, "
            "or a database as in sqlite:///mlflow.db."
        )
    with scratch_folder() as links:
        for experiment in experiments:
            (links / experiment.name).symlink_to(experiment)
        yield links


class ClientReader:
    def __init__(self, uri: str) -> None:
        from seedrace.tracking.client import reading_client  # A database is read without importing MLflow.

        self._client = reading_client(uri)

    def experiments(self) -> dict[str, str]:
        return {each.experiment_id: each.name for each in self._client.all_pages("search_experiments")}

    def runs(self, experiment_id: str) -> list[LoggedRun]:
        found = self._client.all_pages("search_runs", [experiment_id], order_by=["attributes.start_time ASC"])
        return [
            LoggedRun(
                id=run.info.run_id,
                name=run.info.run_name,
                status=run.info.status,
                params=run.data.params,
                tags=run.data.tags,
                metrics=set(run.data.metrics),
            )
            for run in found
        ]

    def curve(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        history = self._client.get_metric_history(run_id, metric)
        return [(each.step, each.value) for each in sorted(history, key=lambda each: each.timestamp)]


class DatabaseReader:
    """Selects only the few columns that every version of MLflow's schema has."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def experiments(self) -> dict[str, str]:
        rows = self._select("experiments", ["experiment_id", "name"], lifecycle_stage="active")
        return {str(experiment_id): name for experiment_id, name in rows}

    def runs(self, experiment_id: str) -> list[LoggedRun]:
        columns = ["start_time", "run_uuid", "name", "status"]
        rows = self._select("runs", columns, experiment_id=int(experiment_id), lifecycle_stage="active")
        rows.sort(key=lambda row: (row.start_time or 0, row.run_uuid))
        return [self._run(row.run_uuid, row.name, row.status) for row in rows]

    def _run(self, run_id: str, name: str | None, status: str) -> LoggedRun:
        params = {row.key: row.value for row in self._select("params", ["key", "value"], run_uuid=run_id)}
        tags = {row.key: row.value for row in self._select("tags", ["key", "value"], run_uuid=run_id)}
        metrics = {row.key for row in self._select("latest_metrics", ["key"], run_uuid=run_id)}
        name = name or tags.get("mlflow.runName", "")  # MLflow 1 keeps the name only in the tag.
        return LoggedRun(run_id, name, status, params, tags, metrics)

    def curve(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        rows = self._select("metrics", ["timestamp", "step", "value", "is_nan"], run_uuid=run_id, key=metric)
        return [(step, math.nan if is_nan else value) for _, step, value, is_nan in sorted(rows)]

    def _select(self, name: str, columns: list[str], **equal: object) -> list[Any]:
        conditions = [column(key) == value for key, value in equal.items()]
        query = table(name, *map(column, columns)).select().where(*conditions)
        return list(self._connection.execute(query))
