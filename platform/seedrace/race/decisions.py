"""What a race can decide. The journal stores these classes: add to them, and never rename."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Judged:
    config: int
    rung: int
    score: float | None
    bar: float | None
    """The cutoff. Its name is part of the journal."""
    cut: bool
    kind: Literal["judged"] = "judged"


@dataclass(frozen=True)
class Seeded:
    """The config's score now takes this many seeds."""

    config: int
    seeds: int
    kind: Literal["seeded"] = "seeded"


@dataclass(frozen=True)
class PutOut:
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
    """A sweep with a budget tries this candidate."""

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
    kind: Literal["look"] = "look"


ConfigDecision = Judged | Seeded | PutOut | Reopened | Chosen
Decision = ConfigDecision | Closed | Expired | Look
