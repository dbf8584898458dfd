"""Making sense of what a trainer returns or raises."""

import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from seedrace.errors import SeedraceError
from seedrace.record.events import Failure
from seedrace.redaction import redact
from seedrace.trainers.interface import Provisional

MEMORY_HINT = "Use a smaller batch or fewer environments, or ask for more under resources."


def clean_metrics(returned: Any) -> tuple[dict[str, float], tuple[str, ...], list[str]]:
    """(the numbers, the names of the provisional ones, the names of what is not a number)."""
    if not isinstance(returned, Mapping | None):
        raise TypeError(f"step() must return a dict of metrics, not {type(returned).__name__}")
    numbers, provisional, others = {}, [], []
    for name, value in _flat(returned or {}):
        try:
            # item() takes numpy and torch values of one element, whatever their shape or device.
            numbers[name] = float(value.item() if hasattr(value, "item") else +value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            others += [] if value is None else [name]
        if isinstance(value, Provisional):
            provisional.append(name)
    return numbers, tuple(provisional), others


def _flat(metrics: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value


def failure_of(error: BaseException, log: str) -> Failure:
    text = redact(str(error).strip())[:2000]
    if isinstance(error, SeedraceError):
        return Failure("exception", text, f"The run's output is in {log}.")
    message = f"{type(error).__name__}: {text}".removesuffix(": ")
    exhausted = any(words in message.lower() for words in ("out of memory", "outofmemory", "allocate memory"))
    if exhausted or isinstance(error, MemoryError):
        return Failure("out of memory", message, MEMORY_HINT)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Failure("exception", message, f"Raised at {Path(frame.filename).name}:{frame.lineno}; see {log}.")


def diverged(metric: str, value: float, iteration: int) -> Failure:
    return Failure(
        "diverged",
        f"{metric} was {value} at iteration {iteration}",
        "Lower the learning rate, or narrow its range.",
    )


def timed_out(seconds: float) -> Failure:
    return Failure(
        "timeout",
        f"the run passed its {seconds:g} s",
        "Raise 'timeout' or lower 'iterations'. If a step hung, the run's output.log shows where.",
    )
