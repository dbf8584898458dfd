"""Runs as every source gives them, before they are grouped into configs."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from seedrace.errors import InputError
from seedrace.loggers.log import Curve, Floats
from seedrace.race.events import RunState
from seedrace.results.formatting import listing

LARGEST_SCORE = 1e150
"""Beyond this a variance overflows, and a run has surely diverged."""
SHORT = 0.9
"""A run is short if it ends before this share of the longest run's steps."""

_STATE_WORDS: dict[RunState, str] = {
    "finished": "finished complete completed done ok success successful succeeded terminated",
    "failed": "failed fail failure error errored crashed crash timeout timedout oom oomkilled "
    "outofmemory nodefail bootfail deadline",
    "diverged": "diverged",
    "cut": "cut killed pruned stopped cancelled canceled aborted interrupted preempted evicted",
    "running": "running inprogress",
    "pending": "pending scheduled queued waiting paused requeued suspended",
}
"""The words of Tune, Optuna, MLflow, W&B, Slurm and Kubernetes."""
_STATES = {word: state for state, words in _STATE_WORDS.items() for word in words.split()}

Place = int | str
"""A line of a table, or a run's name or folder."""


@dataclass(frozen=True)
class Query:
    """What the user asked for."""

    metric: str
    by: Sequence[str] = ()
    step: str | None = None
    sep: str | None = None
    decimal: str | None = None

    @property
    def averages(self) -> bool:
        """`--step none` says that a run's values are test episodes, which all count."""
        return self.step == "none"

    @property
    def step_column(self) -> str | None:
        return None if self.averages else self.step

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise InputError(f"--sep is one character, as in --sep ';', or the word tab. Not '{self.sep}'.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not '{self.decimal}'.")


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
    """Its steps ascend, and its values are finite."""
    spare: bool = False
    fresh: bool = False
    config: str = ""
    """Its config's id, if seedrace trained it."""
    failure: str | None = None
    task: dict[str, Any] = field(default_factory=dict)
    """With `--across`. It is then not in `params`."""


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
    metric: str | None = None
    """The source's full name for the metric, if it may differ from the one that was asked for."""
    mode: Literal["max", "min"] | None = None
    """If the source records it."""


def state_named(text: str) -> RunState | None:
    """`OUT_OF_MEMORY`, `TrialState.FAIL` and Slurm's `CANCELLED by 1000` all name one."""
    word = unicodedata.normalize("NFKC", text).lower().removeprefix("trialstate.").partition(" by ")[0]
    return _STATES.get(re.sub(r"[\W_]", "", word))


def places_text(places: Sequence[Place], most: int = 6) -> str:
    names = listing([str(place) for place in places], most)
    on_lines = all(isinstance(place, int) for place in places)
    return f"line{'s' if len(places) > 1 else ''} {names}" if on_lines else names


def outcome(curve: Curve | None, state: RunState = "finished", *, whole: bool = False) -> dict[str, Any]:
    """A `Run`'s state, score, curve and last step, from its points and the state that its source gives it.

    With `whole` the points are the episodes of a test, and the score is the mean of them all.
    """
    if state in ("failed", "diverged") or not curve:
        return {"state": "failed" if state == "finished" else state}
    if (np.diff(curve.steps) < 0).any():
        curve = curve[np.argsort(curve.steps, kind="stable")]
    finite = np.abs(curve.values) < LARGEST_SCORE
    if not finite.all():
        # Some loggers write NaN wherever a metric was not measured. Then a last NaN is no divergence.
        recoveries = np.count_nonzero(finite[1:] & ~finite[:-1])
        late_start = 0 if finite[0] else 1
        if whole or (not finite[-1] and recoveries <= late_start):
            return {"state": "diverged"}
        curve = curve[finite]
    if whole or len(curve) == 1:
        return {"state": state, "score": _mean(curve.values)}
    return {"state": state, "score": _score(curve), "last_step": float(curve.steps[-1]), "curve": curve}


def _score(curve: Curve) -> float:
    """The mean over the last 30% of the steps. With even steps, that is a sweep's score."""
    count = len(curve)
    steps = curve.steps if curve.steps[0] < curve.steps[-1] else np.arange(count)  # Or it was logged without.
    # A value stands for the interval that ends at its step, so the axis starts one interval early.
    shares = ((steps - steps[0]) / (steps[-1] - steps[0]) * (count - 1) + 1) / count
    return _mean(curve.values[shares > 0.7 + 1e-9])


def _mean(values: Floats) -> float:
    """The race's `mean` to the last bit, without its loop in Python."""
    return float(values[0]) if (values == values[0]).all() else math.fsum((values / len(values)).tolist())
