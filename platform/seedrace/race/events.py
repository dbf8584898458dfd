"""Everything that can change a sweep. The journal stores these classes: add to them, and never rename."""

from dataclasses import dataclass
from typing import Any, Literal

RunState = Literal["pending", "running", "finished", "cut", "diverged", "failed"]
SweepStatus = Literal["running", "finished", "stopped", "interrupted", "failed"]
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

    state: SweepStatus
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
class Added:
    """A config joins a sweep that has begun. It gets the next index, unless it is an untried candidate."""

    params: dict[str, Any]
    request: str = ""
    """The name of the file that asked for it, by which a driver knows not to journal it twice."""
    kind: Literal["added"] = "added"


@dataclass(frozen=True)
class Dropped:
    """A person ended a config's runs."""

    config: int
    request: str = ""
    kind: Literal["dropped"] = "dropped"


@dataclass(frozen=True)
class Raised:
    """The budget's new total, as a sweep file would write it."""

    budget: int | float | str
    request: str = ""
    kind: Literal["raised"] = "raised"


@dataclass(frozen=True)
class Draining:
    """`stop --after-runs`: only the runs that are training go on, each to its rung or its end."""

    driver: str
    """The token of the lease whose holder was asked."""
    request: str = ""
    kind: Literal["draining"] = "draining"


@dataclass(frozen=True)
class Declined:
    """The driver did not do what a request asked."""

    reason: str
    request: str
    kind: Literal["declined"] = "declined"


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
    """A label for people."""
    node: str = ""
    gpus: tuple[str, ...] = ()
    """The node's own ids of the cards that the run holds."""
    kind: Literal["started"] = "started"


@dataclass(frozen=True)
class Reported:
    """An iteration's metrics."""

    run: RunKey
    iteration: int
    time: float
    metrics: dict[str, float]
    provisional: tuple[str, ...] = ()
    kind: Literal["reported"] = "reported"


@dataclass(frozen=True)
class Saved:
    """A checkpoint is whole."""

    run: RunKey
    iteration: int
    path: str
    seconds: float
    """How much of its timeout the run had used."""
    kind: Literal["saved"] = "saved"


@dataclass(frozen=True)
class Noted:
    """Something that a run says besides its metrics."""

    run: RunKey
    iteration: int
    topic: Literal["status", "warning", "mark", "shared_gpu", "cannot_pause", "discarded"]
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


@dataclass(frozen=True)
class Judged:
    """A config was compared with the others at a rung."""

    config: int
    rung: int
    score: float | None
    """Higher is better here, so `mode: min` negates it and the cutoff."""
    bar: float | None
    """The cutoff. Its name is part of the journal."""
    cut: bool
    """Whether the config was dropped."""
    kind: Literal["judged"] = "judged"


@dataclass(frozen=True)
class Seeded:
    """The config's score now takes this many seeds."""

    config: int
    seeds: int
    kind: Literal["seeded"] = "seeded"


@dataclass(frozen=True)
class PutOut:
    """A run of this config failed or diverged."""

    config: int
    cut_runs: bool
    kind: Literal["put_out"] = "put_out"


@dataclass(frozen=True)
class Reopened:
    """A config that was out gets another try."""

    config: int
    kind: Literal["reopened"] = "reopened"


@dataclass(frozen=True)
class Chosen:
    """The race takes up this candidate."""

    config: int
    kind: Literal["chosen"] = "chosen"


@dataclass(frozen=True)
class Closed:
    """No more candidates are tried."""

    places: int
    """How many of those tried go on past the rung."""
    kind: Literal["closed"] = "closed"


@dataclass(frozen=True)
class Expired:
    """The budget ran out while runs were training."""

    kind: Literal["expired"] = "expired"


@dataclass(frozen=True)
class HeldOut:
    """The config gets this many more seeds. They measure the gain over the baseline, and nothing else."""

    config: int
    seeds: int
    kind: Literal["held_out"] = "held_out"


@dataclass(frozen=True)
class Risks:
    """The error rates of one comparison."""

    significance: float
    """Of calling one of two equal configs the better."""
    bound: float
    """Of a rival's true lead being above the bound that is given for it."""
    cautious: bool = False
    """Both configs are taken to vary as much as either does, or as the finalists do together."""


@dataclass(frozen=True)
class Look:
    """These finalists are brought to `seeds` fresh seeds, and then all finalists are compared."""

    configs: list[int]
    seeds: int
    tolerance: float
    """In the units of a score."""
    limit: int
    """The fresh seeds at the last look."""
    asked: bool = False
    """By `extend`, which no budget limits."""
    risks: Risks | None = None
    """None only as an earlier release stored it, until `storage.migrate` fills it in."""
    kind: Literal["look"] = "look"


RunEvent = Started | Reported | Saved | Noted | Released
Decision = Chosen | Proposed | Judged | Seeded | PutOut | Closed | Expired | Look | HeldOut
"""What the race decides."""
Steering = Added | Dropped | Raised | Draining
"""What the user may ask of a live driver."""
Request = Steering | Extended | Reopened
"""What the user asks for."""
Event = Session | RunEvent | Decision | Request | Declined
