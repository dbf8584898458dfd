"""A sweep's curves, over environment steps wherever those are known."""

import math
import re

import numpy as np

from seedrace.config.sweep import Sweep
from seedrace.loggers.log import Curve
from seedrace.race.events import Reported
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store

STEPS_METRIC = "env_steps"
"""A trainer reports its environment steps so far under this name, alone or after a slash."""


def sweep_curves(store: Store, metric: str) -> dict[str, Curve]:
    """By run id."""
    state = read_state(store, with_history=True)
    curves = {}
    for run in state.started_runs:
        reports = [event for event in run.history if isinstance(event, Reported)]
        measured = [report for report in reports if math.isfinite(report.metrics.get(metric, math.nan))]
        measured = [report for report in measured if metric not in report.provisional] or measured
        if measured:
            curves[run.id] = _curve(state.sweep, reports, measured, metric)
    return curves


def _curve(sweep: Sweep, reports: list[Reported], measured: list[Reported], metric: str) -> Curve:
    iterations = np.array([report.iteration for report in measured], dtype=float)
    values = np.array([report.metrics[metric] for report in measured])
    if logged := _logged_steps(reports):
        steps = np.interp(iterations, list(logged), list(logged.values()))
        return Curve(steps, values, STEPS_METRIC, env_steps=True)
    if sweep.command and sweep.steps:
        steps = (sweep.first_step or 0) + iterations * sweep.steps / sweep.iterations
        unit = _unit_of_steps(sweep.command)
        return Curve(steps, values, unit or "step", env_steps=not unit)
    return Curve(iterations, values, "iteration")


def _logged_steps(reports: list[Reported]) -> dict[int, float]:
    """By iteration. Empty unless they rise, since a trainer may log the steps of each iteration alone."""
    logged = {
        report.iteration: steps
        for report in reports
        for name, steps in report.metrics.items()
        if name.rpartition("/")[2] == STEPS_METRIC
    }
    return logged if np.all(np.diff(list(logged.values())) > 0) else {}


def _unit_of_steps(command: str | list[str]) -> str | None:
    """A command that says `--max-iterations {steps}` does not count environment steps."""
    text = command if isinstance(command, str) else " ".join(command)
    option = re.search(r"(\S*)[ =]\{(steps|remaining)\}", text)
    units = {"iter": "iteration", "epoch": "epoch", "episode": "episode", "update": "update"}
    return next((unit for word, unit in units.items() if option and word in option[1].lower()), None)
