"""The settings that keep Ray and MLflow from calling out, and a way to set variables for a while."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_MODEL_CATALOG_URI": ""}


def ray_head(home: Path) -> dict[str, str]:
    """For a head on loopback, with `home` as its private HOME.

    Even with usage statistics off, a head asks three clouds' metadata services where it is, unless
    HOME holds a bootstrap file.
    """
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps the node at 127.0.0.1.
    }


def set_variables(values: Mapping[str, str | None]) -> dict[str, str | None]:
    """None unsets one. Returns what they were."""
    before = {name: os.environ.get(name) for name in values}
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


@contextmanager
def variables(values: Mapping[str, str | None]) -> Iterator[dict[str, str | None]]:
    before = set_variables(values)
    try:
        yield before
    finally:
        set_variables(before)
