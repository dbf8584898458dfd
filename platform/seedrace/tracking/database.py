"""Looking into a database without MLflow, which creates and migrates tables in any that it opens."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Connection, NullPool

from seedrace.errors import InputError
from seedrace.redaction import redact
from seedrace.tracking.target import Target

CONNECT_SECONDS = 10
_SQLITE_HEADER = b"SQLite format 3\0"
_MLFLOW_TABLES = {"experiments", "runs", "params", "tags", "metrics", "latest_metrics", "alembic_version"}


@contextmanager
def reading(target: Target) -> Iterator[Connection]:
    url = _read_only_url(target.database) if target.database else sqlalchemy.make_url(target.uri)
    options: dict[str, Any] = {}
    if url.get_backend_name() == "postgresql":
        options["connect_timeout"] = CONNECT_SECONDS
    with sqlalchemy.create_engine(url, poolclass=NullPool, connect_args=options).connect() as connection:
        yield connection


def _read_only_url(file: Path) -> URL:
    header = b"a folder"
    if file.is_file():
        with file.open("rb") as opened:
            header = opened.read(20)
    if header and not header.startswith(_SQLITE_HEADER):
        raise InputError(f"{file} is not an SQLite database. Check the MLflow URI.")
    options = {"uri": "true", "mode": "ro", "timeout": "30"}
    if Path(f"{file.resolve()}-journal").exists():
        options["mode"] = "rw"  # A writer may have been killed. SQLite rolls its write back before any read.
    # Even a reader leaves two files beside a database in WAL mode. Without a log there, nobody has it open.
    in_wal_mode = header[18:] == b"\2\2"
    if in_wal_mode and not Path(f"{file.resolve()}-wal").exists():
        options["immutable"] = "1"
    return URL.create("sqlite", database=file.as_uri(), query=options)


def schema_revision(connection: Connection, target: Target) -> str | None:
    """The last migration that MLflow made here, or None if there are no tables. Refuses another's tables."""
    tables = set(sqlalchemy.inspect(connection).get_table_names())
    if not tables:
        return None
    if not tables >= _MLFLOW_TABLES:
        owner = "Optuna's database, not" if {"studies", "trials"} <= tables else "a database that is not"
        raise InputError(
            redact(f"{target.uri} is {owner} MLflow's, and was left as it is. Give another URI.")
        )
    return str(connection.scalar(sqlalchemy.text("select version_num from alembic_version")))
