"""What the journal holds. These classes are a stored format: add to them, and never rename."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from seedrace.race.decisions import Decision
from seedrace.race.runs import RunState

SweepState = Literal["running", "finished", "stopped", "interrupted", "failed"]
RunKey = tuple[int, int]
"""(the config's index, which of its runs)."""
REUSED = "reused"
"""The device of iterations that were taken from an earlier sweep, which no budget counts."""


@dataclass(frozen=True)
class Failure:
    name: Literal["exception", "out of memory", "diverged", "timeout", "worker died", "no score"]
    message: str
    hint: str


@dataclass(frozen=True)
class Session:
    """A driver began or ended."""

    state: SweepState
    time: float
    error: str | None = None
    kind: Literal["session"] = "session"


@dataclass(frozen=True)
class Proposed:
    """An adaptive sampler chose a config's params."""

    config: int
    params: dict[str, Any]
    kind: Literal["proposed"] = "proposed"


@dataclass(frozen=True)
class Extended:
    """The user asked for another look."""

    configs: list[int]
    seeds: int
    kind: Literal["extended"] = "extended"


@dataclass(frozen=True)
class Started:
    """A worker took up the run after `iteration`. Its earlier reports past that no longer count."""

    run: RunKey
    iteration: int
    time: float
    device: str
    kind: Literal["started"] = "started"


@dataclass(frozen=True)
class Reported:
    run: RunKey
    iteration: int
    time: float
    metrics: dict[str, float]
    provisional: tuple[str, ...] = ()
    kind: Literal["reported"] = "reported"


@dataclass(frozen=True)
class Saved:
    run: RunKey
    iteration: int
    path: str
    seconds: float
    """How much of its timeout the run had used."""
    kind: Literal["saved"] = "saved"


@dataclass(frozen=True)
class Noted:
    run: RunKey
    iteration: int
    topic: Literal["status", "warning", "mark", "shared_gpu", "cannot_pause"]
    text: str
    metrics: tuple[str, ...] = ()
    kind: Literal["noted"] = "noted"


@dataclass(frozen=True)
class Released:
    """The worker let go of the run. `pending` means that it can go on later."""

    run: RunKey
    state: RunState
    time: float
    failure: Failure | None = None
    kind: Literal["released"] = "released"


RunEvent = Started | Reported | Saved | Noted | Released
Event = Session | Proposed | Extended | RunEvent | Decision

CODEC: TypeAdapter[Event] = TypeAdapter(
    Annotated[Event, Field(discriminator="kind")], config=ConfigDict(ser_json_inf_nan="strings")
)
