"""Runs as every source gives them, before they are grouped into configs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedrace.errors import InputError
from seedrace.race.events import RunState
from seedrace.race.scores import mean
from seedrace.results.formatting import listing

LARGEST_SCORE = 1e150
"""Beyond this a variance overflows, and a run has surely diverged."""

_STATE_WORDS: dict[RunState, str] = {
    "finished": "finished complete completed done ok success succeeded terminated",
    "failed": "failed fail failure error errored crashed crash timeout oom",
    "diverged": "diverged",
    "cut": "cut killed pruned stopped cancelled canceled aborted",
    "running": "running",
    "pending": "pending scheduled queued waiting paused",
}
STATES = {word: state for state, words in _STATE_WORDS.items() for word in words.split()}

Place = int | str
"""A line of a table, or a run's name or folder."""
Point = tuple[float, float]
"""(step, value)"""


@dataclass(frozen=True)
class Query:
    """What the user asked for."""

    metric: str
    by: Sequence[str] = ()
    step: str | None = None
    sep: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise InputError(f"--sep is one character, as in --sep ';', or the word tab. Not '{self.sep}'.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not '{self.decimal}'.")


@dataclass(frozen=True, eq=False)
class Curve:
    """The metric along one run. The steps ascend, and the values are finite."""

    steps: NDArray[np.float64]
    values: NDArray[np.float64]
    axis: str = "step"
    """What the source calls the steps."""
    env_steps: bool = False
    """Whether the source says that they are environment steps."""


@dataclass(frozen=True)
class Run:
    place: Place
    params: dict[str, Any]
    """All that are known, of which some tell the configs apart."""
    seed: Any = None
    state: RunState = "finished"
    score: float | None = None
    last_step: float | None = None
    """Set if the score comes from a curve."""
    curve: Curve | None = None
    spare: bool = False
    fresh: bool = False
    config: str = ""
    """Its config's id, if seedrace trained it."""
    failure: str | None = None


@dataclass
class Runs:
    name: str
    """The file, folder or experiment, for messages."""
    runs: list[Run]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Whatever the source holds that is not a run is named here."""
    raced: bool = False
    """Whether they come from sweeps, where it is no news that a config was dropped."""
    steered: bool = False
    """Whether they come from one sweep, which gave its best configs the most seeds."""


def places_text(places: Sequence[Place]) -> str:
    names = listing([str(place) for place in places])
    on_lines = all(isinstance(place, int) for place in places)
    return f"line{'s' if len(places) > 1 else ''} {names}" if on_lines else names


def outcome(points: Iterable[Point], state: RunState = "finished") -> dict[str, Any]:
    """A `Run`'s state, score and last step, from its curve and the state that its source gives it."""
    curve = sorted(points, key=lambda point: point[0])
    finite = [abs(value) < LARGEST_SCORE for _, value in curve]
    if state in ("failed", "diverged") or not curve:
        return {"state": "failed" if state == "finished" else state}
    # Some loggers write NaN wherever a metric was not measured. Then a last NaN is no divergence.
    recoveries = sum(after and not before for before, after in pairwise(finite))
    if not finite[-1] and recoveries <= (not finite[0]):
        return {"state": "diverged"}
    kept = [point for point, is_finite in zip(curve, finite, strict=True) if is_finite]
    if len(kept) == 1:
        return {"state": state, "score": kept[0][1]}
    steps, values = np.array(kept, dtype=float).T
    return {"state": state, "score": _score(kept), "last_step": kept[-1][0], "curve": Curve(steps, values)}


def _score(curve: Sequence[Point]) -> float:
    """The mean over the last 30% of the steps. With even steps, that is the race's `smoothed`."""
    if curve[0][0] == curve[-1][0]:  # Logged without steps.
        curve = list(enumerate(value for _, value in curve))
    first, span, count = curve[0][0], curve[-1][0] - curve[0][0], len(curve)
    # A value stands for the interval that ends at its step, so the axis starts one interval early.
    shares = (((step - first) / span * (count - 1) + 1) / count if span else 1 for step, _ in curve)
    late = [share > 0.7 and not math.isclose(share, 0.7) for share in shares]
    return mean([value for (_, value), is_late in zip(curve, late, strict=True) if is_late])
