"""Making sure that a store can be written to as it is. Only a sweep's own store is ever upgraded."""

import functools
import logging
import os
import shlex
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact
from seedrace.scratch import scratch_folder
from seedrace.tracking.target import Target

_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
)


def prepare(target: Target) -> None:
    """Call before MLflow opens the store. Raises InputError if MLflow would have to migrate the user's."""
    file = target.database
    if file and not file.exists():
        _migrate(file)
    elif file and target.embedded:
        _prepare_own(target, file)
    else:
        check(target)


def _prepare_own(target: Target, file: Path) -> None:
    advice = f"It is only a view: delete {file.parent}, and `seedrace sync` makes it again."
    try:
        found = _revision(target)
    except InputError:
        raise SeedraceError(f"{file} is damaged. {advice}") from None
    current, *older = _revisions()
    if found is None or found in older:
        _migrate(file)
    elif found != current:
        raise SeedraceError(f"{file} was written by a newer MLflow. {advice} Or upgrade MLflow.")
    _follow_move(file)


def check(target: Target) -> None:
    """Raises InputError for a store of another MLflow version, or of another program. Writes nothing."""
    if target.folder and os.environ.get("MLFLOW_ALLOW_FILE_STORE", "").lower() not in ("true", "1"):
        raise InputError(
            f"{target.folder} is a file store, which MLflow no longer writes to. Convert it with "
            "`mlflow migrate-filestore`, or give a URI such as sqlite:///mlflow.db."
        )
    if target.embedded or not target.is_sql or (target.database and not target.database.exists()):
        return
    found = _revision(target)
    if found is None:
        return
    current, *older = _revisions()
    uri, installed = redact(target.uri), version("mlflow")
    if found in older:
        raise InputError(
            f"{uri} belongs to an MLflow older than {installed}, and was left as it is. Back it up and run "
            f"`mlflow db upgrade {shlex.quote(uri)}`, after which the older MLflow cannot open it. "
            "Or give another URI, such as that of its server."
        )
    if found != current:
        raise InputError(
            f"{uri} belongs to an MLflow newer than {installed}, and was left as it is. "
            "Run `pip install --upgrade mlflow`, or give another URI, such as that of its server."
        )


def _revision(target: Target) -> str | None:
    from seedrace.tracking import database  # A sweep's driver seldom needs SQLAlchemy.

    with database.reading(target) as connection:
        return database.schema_revision(connection, target)


@functools.cache
def _revisions() -> list[str]:
    """Every schema revision that the installed MLflow knows, newest first."""
    import mlflow.store.db_migrations
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(mlflow.store.db_migrations.__path__[0])
    return [script.revision for script in scripts.walk_revisions()]


def _migrate(file: Path) -> None:
    """Create or upgrade it. That is done on a copy, since a database killed in mid-migration never opens."""
    from mlflow.db import upgrade

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    file.parent.mkdir(parents=True, exist_ok=True)
    is_new = not file.exists()
    with scratch_folder(file.parent) as folder:
        copy = folder / file.name
        if not is_new:
            shutil.copy(file, copy)
        upgrade([f"sqlite:///{copy}"], standalone_mode=False)
        if is_new and file.exists():  # Another sweep with the same URI was quicker.
            return
        copy.replace(file)


def _follow_move(file: Path) -> None:
    """MLflow stores absolute paths for artifacts, and has no call to change them when a folder moves."""
    here = (file.parent / "artifacts").as_uri()
    query = "select artifact_location from experiments where artifact_location like 'file:%/mlflow/artifacts'"
    with closing(sqlite3.connect(file, timeout=30)) as connection, connection:
        locations = {location for (location,) in connection.execute(query)}
        for old in locations - {here}:
            for table, column in _ARTIFACT_COLUMNS:
                connection.execute(f"update {table} set {column} = replace({column}, ?, ?)", (old, here))
