"""Which MLflow a sweep is mirrored to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from seedrace import offline
from seedrace.errors import SeedraceError
from seedrace.redaction import redact
from seedrace.storage.header import Header
from seedrace.storage.store import Store
from seedrace.trainers.interface import default_cache

UI_PORT = 5000
_CLIENT = offline.MLFLOW | {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # It would print the URI with its password.
}
_MANAGED = ("databricks", "azureml:", "arn:")
_SQL = ("sqlite", "postgresql", "mysql", "mssql")


def client_settings() -> dict[str, str]:
    """To set before MLflow is imported. With its own retries, one call to a closed port takes minutes."""
    return {name: os.environ.get(name, value) for name, value in _CLIENT.items()}


def problem_text(problem: object) -> str:
    """What MLflow raised, on one short line with no password and no full stop."""
    return " ".join(redact(str(problem)).split())[:300].rstrip(".")


@dataclass(frozen=True)
class Target:
    uri: str = field(repr=False)
    experiment: str
    embedded: bool = False

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def is_managed(self) -> bool:
        """Databricks, Azure ML or SageMaker, whose pages are not where the URI points."""
        return self.uri.startswith(_MANAGED)

    @property
    def is_sql(self) -> bool:
        return self._dialect in _SQL

    @property
    def database(self) -> Path | None:
        """The file of an SQLite store."""
        if self._dialect != "sqlite":
            return None
        path = self.uri.partition(":///")[2].partition("?")[0]
        return Path(unquote(path)).absolute()

    @property
    def folder(self) -> Path | None:
        """The folder of a file store, such as `mlruns`."""
        if self._dialect == "file":
            return Path(unquote(urlsplit(self.uri).path)).absolute()
        return None if self._dialect or self.is_managed else Path(self.uri).absolute()

    @property
    def _dialect(self) -> str:
        """The URI's scheme without its driver, as `mysql` of `mysql+pymysql`. A plain path has none."""
        scheme, colon, _ = self.uri.partition(":")
        return scheme.partition("+")[0] if colon and "/" not in scheme else ""

    @property
    def site(self) -> str:
        """Where its pages are, with no credentials."""
        scheme, _, rest = self.uri.partition("://")
        host = rest.rpartition("@")[2].partition("?")[0].rstrip("/")
        return f"{scheme}://{host}" if self.is_server else f"http://127.0.0.1:{UI_PORT}"


@contextmanager
def mlflow_calls(target: Target) -> Iterator[None]:
    """Sets MLflow's variables for the block, and turns whatever it raises into a SeedraceError."""
    try:
        # The registry looks a model up through the global URI, whichever the client was given.
        with offline.variables(client_settings() | {"MLFLOW_TRACKING_URI": target.uri}):
            yield
    except SeedraceError:
        raise
    except Exception as error:  # Whatever MLflow, its database or the network may raise.
        fix = "Check that it is up, or name another with --uri."
        if isinstance(error, ModuleNotFoundError):
            fix = f"Install {error.name}."
        elif target.embedded and target.database:
            fix = f"It is only a view: delete {target.database.parent}, and `seedrace sync` makes it again."
        raise SeedraceError(redact(f"MLflow at {target.uri} failed: {problem_text(error)}. {fix}")) from None


def embedded_uri(store: Store, header: Header) -> str:
    """SQLite needs a real file, so a remote sweep's goes in this machine's cache."""
    folder = default_cache() / "mlflow" / header.id
    if store.local and not set("?%") & set(str(store.local)):  # Those two mean something else in a URI.
        folder = store.local / "mlflow"
    return f"sqlite:///{folder}/mlflow.db"


def target_of(store: Store, header: Header, uri: str | None) -> Target:
    """`uri`, else MLFLOW_TRACKING_URI, else the embedded store.

    A URI from the record has lost its password, which MLFLOW_TRACKING_URI may supply.
    """
    named = os.environ.get("MLFLOW_TRACKING_URI")
    if uri is None or (named and redact(named) == uri):
        uri = named
    if uri and uri.startswith("sqlite:///"):  # Made absolute, so that it means the same from any directory.
        uri = f"sqlite:///{Path(uri.removeprefix('sqlite:///')).absolute()}"
    own = embedded_uri(store, header)
    return Target(uri or own, header.sweep.tracking.experiment or header.sweep.name, uri in (None, "", own))
