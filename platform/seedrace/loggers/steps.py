"""Which column counts a run's steps, and what it means when they go back."""

import re
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from seedrace.errors import InputError
from seedrace.loggers.log import Curve

ENV_STEP_NAMES = (
    *("timesteps total", "total timesteps", "num env steps sampled lifetime", "totalenvinteracts"),
    *("env step", "env steps", "timestep", "timesteps"),
)
STEP_NAMES = (
    *ENV_STEP_NAMES,
    *("global step", "total steps", "step", "steps", "frame", "frames"),
    *("training iteration", "iteration", "iter", "update", "epoch", "episode", "generation"),
)
"""Best first. Environment steps lead, as configs may differ in the steps that make an iteration."""


def step_words(name: str) -> str:
    """A column's name as `STEP_NAMES` spells it: `time/total_timesteps` gives `total timesteps`."""
    return re.sub(r"[\s_-]+", " ", name.rpartition("/")[2].lower()).strip()


def starts_anew(earlier: Curve, step: float) -> bool:
    """Whether a curve that goes on at `step` began again. First episodes differ in length, hence the 5%."""
    first, last = earlier.steps.min(), earlier.steps.max()
    return bool(step <= first + 0.05 * (last - first))


def as_one_run(curve: Curve, file: Path) -> Curve:
    """The points of one file, without those that a resume replaced."""
    steps, backs = curve.steps, _backs(curve)
    if not len(backs) or (_is_unordered(curve) and 5 * len(np.unique(steps)) > 3 * len(steps)):
        return curve
    halfway = (steps.min() + steps.max()) / 2
    for back in backs[steps[backs - 1] > halfway]:
        if starts_anew(curve, steps[back]):
            raise InputError(
                f"{file} is not the curve of one run: its {curve.axis} goes back from "
                f"{steps[back - 1]:,.0f} to {steps[back]:,.0f}. If it is a table of runs, give the file "
                "itself. Otherwise log each run to a folder of its own."
            )
    return without_replaced(curve)


def without_replaced(curve: Curve) -> Curve:
    """Where the steps go back, the run was resumed from a checkpoint."""
    if _is_unordered(curve):
        return curve
    backs = _backs(curve)
    bounds = zip([0, *backs], [*backs, len(curve)], strict=True)
    return reduce(Curve.continued_by, (curve[start:end] for start, end in bounds))


def _backs(curve: Curve) -> NDArray[np.intp]:
    """The indices of the points whose step is below the one before."""
    return np.flatnonzero(np.diff(curve.steps) < 0) + 1


def _is_unordered(curve: Curve) -> bool:
    """Parallel workers log out of order, and far more often than a run is resumed."""
    return len(_backs(curve)) > max(1, len(curve) / 10)
