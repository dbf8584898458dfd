"""What the driver and a worker say to each other, besides the events of the record."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

from seedrace.config.keys import nest
from seedrace.config.sweep import Sweep
from seedrace.race.events import RunEvent, RunKey, Saved

StopSignal = Literal["checkpoint", "drop"]
"""Stop after this iteration: with a checkpoint, or with none because the run was cut."""


@dataclass(frozen=True)
class Job:
    """What is the same for every run of a sweep. It may hold credentials, so Tune never sees it."""

    sweep: Sweep = field(repr=False)
    out: str = field(repr=False)
    base: str
    cwd: str
    environment: dict[str, str | None] = field(default_factory=dict, repr=False)
    """The user's own values of the variables that were changed to start an embedded Ray."""
    embedded: bool = True
    trainer: bytes | None = field(default=None, repr=False)
    """The user's class or function, pickled, if workers cannot import it."""

    def __post_init__(self) -> None:
        """A job is made on the driver, whose variables a cluster's workers do not have."""
        object.__setattr__(self, "sweep", self.sweep.with_variables({**os.environ, **self.environment}))


@dataclass(frozen=True)
class Task:
    """Train one run up to iteration `until`."""

    run: RunKey
    run_id: str
    seed: int
    dotted_params: dict[str, Any] = field(repr=False)
    checkpoints: list[Saved]
    """Oldest first."""
    until: int
    first_value: int | None = None
    """The iteration at which the ranking metric was first finite."""
    was_discarded: bool = False

    @property
    def params(self) -> dict[str, Any]:
        """Nested, as the trainer gets them."""
        return nest(self.dotted_params)


@dataclass(frozen=True)
class Retry:
    """The run ended through no fault of its config, and goes on elsewhere from its checkpoint."""

    reason: str
    cause: Literal["death", "killed", "restore"] = "death"


@dataclass(frozen=True)
class Fatal:
    """No run can succeed until the user mends something."""

    message: str


Message = RunEvent | Retry | Fatal

SAVING = "saving a checkpoint"
"""The status of a run whose save is slow. A stop waits for it."""
