"""Race reinforcement-learning configs across seeds, and name a winner only when the seeds support one.

The names in `__all__`, with `seedrace.tune` and `seedrace.testing`, are the public API. They load on
first use, so that a trainer can import this package on a machine that has no Ray or MLflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seedrace.errors import Diverged, InputError, ParamError, SeedraceError
from seedrace.trainers.interface import Clip, Plan, Provisional, RunContext, SweepInfo, Trainer

if TYPE_CHECKING:
    from seedrace.comparison.comparing import compare
    from seedrace.results.model import ConfigResult, Ranking, Result, RunResult
    from seedrace.sweeps.planning import check
    from seedrace.sweeps.replay import Replay, replay
    from seedrace.sweeps.running import extend, load, run
    from seedrace.sweeps.steering import Answer, add, drop, stop

__all__ = [
    "Answer",
    "Clip",
    "ConfigResult",
    "Diverged",
    "InputError",
    "ParamError",
    "Plan",
    "Provisional",
    "Ranking",
    "Replay",
    "Result",
    "RunContext",
    "RunResult",
    "SeedraceError",
    "SweepInfo",
    "Trainer",
    "add",
    "check",
    "compare",
    "drop",
    "extend",
    "load",
    "replay",
    "run",
    "stop",
]

_LAZY = {
    "comparison.comparing": ("compare",),
    "sweeps.planning": ("check",),
    "sweeps.running": ("extend", "load", "run"),
    "sweeps.steering": ("Answer", "add", "drop", "stop"),
    "sweeps.replay": ("Replay", "replay"),
    "results.model": ("ConfigResult", "Ranking", "Result", "RunResult"),
}


def __getattr__(name: str) -> Any:
    if name == "tune":
        return import_module("seedrace.tune")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"seedrace.{module}"), name)
    raise AttributeError(f"module 'seedrace' has no attribute '{name}'")
