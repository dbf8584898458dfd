"""A sweep as it began: its keys, its configs and where it came from. `sweep.json` stores this."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from seedrace.config.sweep import Sweep

FORMAT = 3
"""Of the sweep folder."""


class Header(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    id: str
    created: float
    sweep: Sweep
    configs: list[dict[str, Any]]
    """The searched keys of each, kept because a library's draws may change between its versions."""
    order: list[int]
    base: str
    """The sweep file's folder, where a user's trainer lies."""
    arguments: list[str] = []
    """The sweep file and the `--set`s that it was last run with."""
    warnings: list[str] = []
    notes: list[str] = []
    reads_python: bool = False
    """False for a sweep begun in version 1, which read an unquoted None or (64, 64) as text."""
    versions: dict[str, str] = {}
    commit: str | None = None
