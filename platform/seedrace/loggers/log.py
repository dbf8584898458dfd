"""What a reader is asked for, and what it gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seedrace.race.events import RunState

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Curve:
    """One metric along one run."""

    steps: Floats
    values: Floats
    axis: str = "step"
    """What the source calls the steps."""
    env_steps: bool = False
    """Whether the source says that they are environment steps."""

    @classmethod
    def of(cls, points: Iterable[tuple[float, float]], axis: str = "step", env_steps: bool = False) -> Self:
        steps, values = np.array(list(points), dtype=float).reshape(-1, 2).T
        return cls(steps, values, axis, env_steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: slice | NDArray[Any]) -> Self:
        return replace(self, steps=self.steps[index], values=self.values[index])

    def continued_by(self, later: Self) -> Self:
        """A resumed run logs again what came after its checkpoint, and the later values count."""
        kept = self[self.steps < later.steps[0]]
        steps, values = np.concatenate([kept.steps, later.steps]), np.concatenate([kept.values, later.values])
        return replace(later, steps=steps, values=values)


@dataclass(frozen=True)
class Request:
    metric: str
    """As the user wrote it. A reader that has found this very name may stop looking."""
    wants: Callable[[str], bool]
    """Whether a metric's values are needed. Of the others only the names are read."""
    step: str | None = None
    """The step column, if the user named it."""
    live: bool = False
    """The files are being written, so a last line without its line break may lack some digits."""

    def contents(self, file: Path) -> bytes:
        data = file.read_bytes()
        return data[: data.rfind(b"\n") + 1] if self.live else data


@dataclass
class Log:
    """What one logger wrote for one run."""

    path: Path
    """The run's folder, or a file's path if runs share the folder."""
    file: Path
    """Where the points are, or the first of several such files."""
    names: set[str] = field(default_factory=set)
    """Of every metric."""
    curves: dict[str, Curve] = field(default_factory=dict)
    """Of the wanted metrics, in the order of writing. None is empty."""
    params: dict[str, Any] = field(default_factory=dict)
    state: RunState | None = None
    """Few loggers record it."""
    resaved: bool = False
    """The file is a table, but not as a logger writes it. It may have been through a spreadsheet."""
