"""Building, stepping, saving and loading a trainer. Tune, Ray Train, `eval` and the contract all use this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from seedrace.trainers.info import describe
from seedrace.trainers.interface import Provisional, RunContext
from seedrace.trainers.registry import typed_params


@dataclass(frozen=True)
class Metrics:
    values: dict[str, float]
    provisional: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """The names of values that are not numbers."""


class TrainerRun:
    """A trainer, and how many iterations it has done. Closed at the end of a `with` block."""

    def __init__(self, trainer_class: Any, params: Mapping[str, Any], context: RunContext) -> None:
        """`params` are nested."""
        self.context, self.info = context, describe(trainer_class)
        self.trainer = trainer_class(typed_params(trainer_class, params), context)
        self.iteration = context.resume_from.iteration if context.resume_from else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def can_save(self) -> bool:
        """Now. A function can only after a report that says how, and a command saves by itself."""
        if self.info.kind == "function":
            return self.trainer.write is not None
        return self.info.can_save

    @property
    def reusable(self) -> bool:
        """Whether this process can build another trainer afterwards."""
        return bool(getattr(self.trainer, "reusable", True))

    def step(self) -> Metrics:
        metrics = clean_metrics(self.trainer.step())
        self.iteration = self.trainer.iteration if self.info.kind == "command" else self.iteration + 1
        return metrics

    def save(self, folder: Path) -> None:
        if self.info.can_save:
            self.trainer.save(folder)
        elif self.can_save:
            self.trainer.write_checkpoint(folder)

    def load(self, folder: Path, iteration: int, *, clone: bool = False) -> None:
        """A clone takes the state of another run, and draws its random numbers from its own seed.

        A function or a command takes its state from `context.resume_from` instead.
        """
        if not self.info.can_save:
            return
        policy_only = self.context.purpose != "train" and hasattr(self.trainer, "load_policy")
        (self.trainer.load_policy if policy_only else self.trainer.load)(folder)
        self.iteration = iteration
        if clone and hasattr(self.trainer, "reseed"):
            self.trainer.reseed(self.context.seed)

    def close(self) -> None:
        if hasattr(self.trainer, "close"):
            self.trainer.close()


def checkpoint_interval(every: float | None, save_seconds: float) -> float:
    """`every`, or else as often as costs 1% of a run's time, and at most every 5 seconds."""
    return every or max(5, 100 * save_seconds)


def clean_metrics(returned: Any) -> Metrics:
    if not isinstance(returned, Mapping | None):
        raise TypeError(f"step() must return a dict of metrics, not {type(returned).__name__}")
    values, provisional, ignored = {}, [], []
    for name, value in _flat(returned or {}):
        try:
            # item() takes numpy and torch values of one element, whatever their shape or device.
            values[name] = float(value.item() if hasattr(value, "item") else +value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            ignored += [] if value is None else [name]
        if isinstance(value, Provisional):
            provisional.append(name)
    return Metrics(values, tuple(provisional), tuple(ignored))


def _flat(metrics: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        else:
            yield storable(f"{prefix}{name}"), value


def storable(text: object) -> str:
    """A file name that is not UTF-8 reaches Python with lone surrogates, which JSON cannot hold."""
    return str(text).encode(errors="backslashreplace").decode()
