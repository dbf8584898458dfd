"""What can be told from a trainer's class, before any run is built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from seedrace.trainers.interface import Plan, SweepInfo

Kind = Literal["class", "function", "command"]


@dataclass(frozen=True)
class TrainerInfo:
    """`interface.Trainer` says what each optional attribute means."""

    kind: Kind
    """How the user gave it. seedrace wraps a function or a command in a class of its own."""
    can_save: bool
    """Whether it has `save` and `load`, which only a class can."""
    metric: str | None
    mode: str | None
    uses_gpu: bool
    own_process: bool
    fixed_length: bool
    params_model: Any
    """Its `Params`, or None."""
    plan: Callable[[SweepInfo], Plan]
    actions: frozenset[str]
    """Which of `evaluate`, `play` and `export` it has."""

    def can_pause(self, pause: bool | None) -> bool:
        """Whether its runs wait at rungs, given the sweep's `pause`."""
        if self.kind == "class":
            return self.can_save and pause is not False
        return bool(pause)


def describe(cls: Any) -> TrainerInfo:
    return TrainerInfo(
        kind=getattr(cls, "_seedrace_kind", "class"),
        can_save=hasattr(cls, "save"),
        metric=getattr(cls, "metric", None),
        mode=getattr(cls, "mode", None),
        uses_gpu=bool(getattr(cls, "uses_gpu", False)),
        own_process=bool(getattr(cls, "own_process", False)),
        fixed_length=bool(getattr(cls, "fixed_length", False)),
        params_model=getattr(cls, "Params", None),
        plan=getattr(cls, "plan", lambda sweep: Plan()),
        actions=frozenset(name for name in ("evaluate", "play", "export") if hasattr(cls, name)),
    )
