"""A sweep as it began: its keys, its configs and where it came from. `sweep.json` stores this."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from seedrace.config.secrets import lift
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
    scores_by_count: bool = False
    """True for a sweep begun before format 3. See `race.runs.Curve`."""
    versions: dict[str, str] = {}
    commit: str | None = None
    states_words: bool = True
    """False for a sweep that began before a command's paths and switches had to be stated."""

    @model_validator(mode="before")
    @classmethod
    def _earlier_formats_guessed(cls, data: Any) -> Any:
        is_earlier = isinstance(data, dict) and data.get("format") in (1, 2)
        return {"states_words": False, **data} if is_earlier else data

    @model_validator(mode="after")
    def _as_it_began(self) -> Self:
        """Such a sweep also stored the secrets that only their names give away."""
        if not self.states_words:
            self.sweep = self.sweep.guessing()
            masked, _ = lift({"command": self.sweep.command, "params": self.configs})
            self.configs = masked["params"]
            self.arguments = self.sweep.secrets.conceal(self.arguments)
        return self
