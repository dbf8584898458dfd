"""Opening an MLflow client, and making or moving an SQLite store."""

import logging
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from seedrace.tracking.target import Target

THROTTLED_PAUSES = (1, 2, 4, 8, 16, 30)
_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
)


class Client:
    """An MlflowClient that repeats a call only after a 429, which says that it was not carried out."""

    def __init__(self, target: Target) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        if (database := target.database) and not database.exists():
            database.parent.mkdir(parents=True, exist_ok=True)
            _create(database)
        elif database and database.parent.name == "mlflow":
            _follow_move(database)
        self._client = MlflowClient(target.uri, registry_uri=target.uri)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(_patiently, getattr(self._client, name))


def _patiently(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    for pause in THROTTLED_PAUSES:
        try:
            return call(*arguments, **keywords)
        except MlflowException as error:
            if error.get_http_status_code() != 429:
                raise
        time.sleep(pause)
    return call(*arguments, **keywords)


def _create(database: Path) -> None:
    """Beside its place, since a kill during MLflow's migrations leaves a database that never opens again."""
    with tempfile.TemporaryDirectory(dir=database.parent) as folder:
        MlflowClient(f"sqlite:///{(new := Path(folder, 'new.db'))}")
        if not database.exists():
            new.rename(database)


def _follow_move(database: Path) -> None:
    """MLflow stores absolute paths for artifacts, and has no call to change them when a folder moves."""
    here = (database.parent / "artifacts").as_uri()
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        query = (
            "select artifact_location from experiments where artifact_location like 'file:%/mlflow/artifacts'"
        )
        for old in {location for (location,) in connection.execute(query)} - {here}:
            for table, column in _ARTIFACT_COLUMNS:
                connection.execute(f"update {table} set {column} = replace({column}, ?, ?)", (old, here))
