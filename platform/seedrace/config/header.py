"""A sweep as it began: its keys, its configs and where it came from. `sweep.json` stores this."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from seedrace.config.learning import Prior
from seedrace.config.secrets import SALT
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
    priors: list[Prior] = []
    """What was learnt from each source of `learn_from`."""
    base: str
    """The sweep file's folder, where a user's trainer lies."""
    arguments: list[str] = []
    """The sweep file and the `--set`s that it was last run with."""
    warnings: list[str] = []
    notes: list[str] = []
    scores_by_count: bool = False
    """True for a sweep begun before format 3. See `race.runs.Curve`."""
    versions: dict[str, str] = {}
    commit: str | None = None
    states_words: bool = True
    """False for a sweep that began before a command's paths and switches had to be stated."""
    kept_defaults: dict[str, Any] = {}
    """Params that its file left to defaults which have changed since. `sweep.params` has them too."""
    salt: str = SALT
    """Of the sweep's masks. It must not leave the folder. See `config.secrets`."""
