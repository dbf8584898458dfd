"""What the driver and its workers say to each other, besides the events of the record."""

from dataclasses import dataclass, field
from typing import Any, Literal

from seedrace.record.events import RunEvent, RunKey, Saved
from seedrace.spec.sweep import Sweep

Halt = Literal["checkpoint", "drop"]


@dataclass(frozen=True)
class Job:
    """What every worker of a sweep is told once. It may hold credentials, so it is never logged."""

    sweep: Sweep = field(repr=False)
    out: str = field(repr=False)
    base: str
    cwd: str
    environment: dict[str, str | None] = field(repr=False)
    """The user's own values of the variables that were changed to start an embedded Ray."""
    embedded: bool


@dataclass(frozen=True)
class Order:
    """Train one run up to iteration `until`."""

    run: RunKey
    run_id: str
    seed: int
    params: dict[str, Any] = field(repr=False)
    checkpoints: list[Saved]
    """Oldest first."""
    until: int


@dataclass(frozen=True)
class Idle:
    """The worker wants an order."""

    warm: RunKey | None = None
    """The run whose trainer it still holds, which took `rebuild_seconds` to build and load."""
    rebuild_seconds: float = 0
    reusable: bool = True
    """False: it can take no run but the warm one."""


@dataclass(frozen=True)
class Lost:
    """A process of the worker died."""

    reason: str


@dataclass(frozen=True)
class Fatal:
    """No run can succeed until the user mends something."""

    message: str


Message = RunEvent | Idle | Lost | Fatal
