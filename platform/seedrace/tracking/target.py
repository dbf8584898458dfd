"""Which MLflow a sweep is mirrored to."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from seedrace import offline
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
    def database(self) -> Path | None:
        sqlite = self.uri.startswith("sqlite:///")
        return Path(self.uri.removeprefix("sqlite:///")).absolute() if sqlite else None

    @property
    def site(self) -> str:
        """Where its pages are, with no credentials."""
        scheme, _, rest = self.uri.partition("://")
        host = rest.rpartition("@")[2].partition("?")[0].rstrip("/")
        return f"{scheme}://{host}" if self.is_server else f"http://127.0.0.1:{UI_PORT}"


def embedded_uri(store: Store, header: Header) -> str:
    """SQLite needs a real file, so a remote sweep's goes in this machine's cache."""
    local = store.local if store.local and not set("?%") & set(str(store.local)) else None
    return f"sqlite:///{local / 'mlflow' if local else default_cache() / 'mlflow' / header.id}/mlflow.db"


def target_of(store: Store, header: Header, uri: str | None) -> Target:
    """`uri`, else MLFLOW_TRACKING_URI, else the embedded store.

    A URI from the record has lost its password, which MLFLOW_TRACKING_URI may supply.
    """
    named = os.environ.get("MLFLOW_TRACKING_URI")
    if uri is None or (named and redact(named) == uri):
        uri = named
    if uri and (database := Target(uri, "").database):
        uri = f"sqlite:///{database}"  # Absolute, so that it means the same from any directory.
    own = embedded_uri(store, header)
    return Target(uri or own, header.sweep.tracking.experiment or header.sweep.name, uri in (None, "", own))
