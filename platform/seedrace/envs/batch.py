"""Many episodes of one task, advanced together a chunk of actions at a time."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

End = Literal["success", "fail", "budget", "unhealthy"]
"""Why an episode ended: the task was done, it was lost, the steps ran out, or the simulation diverged."""
Shape = tuple[int, ...]
Parts = dict[str, np.ndarray]
"""Observations by the name of each part: float32 vectors, and uint8 images with channels first or last."""
MAX_CHANNELS = 4


def is_image(shape: Shape) -> bool:
    return len(shape) == 3


def digest_of(*state: np.ndarray) -> int:
    """64 bits that differ when any bit of the arrays does."""
    return int.from_bytes(hashlib.sha256(b"".join(array.tobytes() for array in state)).digest()[:8])


@dataclass(frozen=True)
class Outcome:
    end: End
    steps: int
    reward: float
    """Of the whole episode."""
    progress: float
    """How much of the task was done, from 0 to 1."""
    digest: int = field(default=0, compare=False)
    """Of the final state."""
    fault: str = ""
    """What made the episode unhealthy."""
    lost_success: bool = False
    """The environment reported success at some step, but not at the last."""

    @property
    def success(self) -> bool:
        return self.end == "success"


class Batch(Protocol):
    """Episodes are rows. The seed and the actions decide an episode, however they are chunked or batched."""

    shapes: dict[str, Shape]
    """Of each part of an observation, in order."""
    action_layout: dict[str, int]
    """The name and size of each part of an action, in order."""
    action_low: np.ndarray
    action_high: np.ndarray
    max_steps: int
    fps: float
    """Of its videos, which have a frame for each step."""
    control_rate: float | None
    """Steps a second, where the environment states it."""
    threads: int
    """How many threads or processes `step` keeps busy."""
    reports_success: bool
    """May turn true only once an episode has run."""

    def reset(self, seeds: Sequence[int]) -> None:
        """Drop every episode, and start one for each seed."""

    def running(self) -> np.ndarray:
        """The rows that have not ended."""

    def observe(self, rows: np.ndarray, names: Sequence[str]) -> Parts:
        """The named parts, each [rows, *shape]."""

    def step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Apply float32 [rows, chunk, action]. Returns how many each row took: fewer if it ended."""

    def outcome(self, row: int) -> Outcome | None:
        """None while the episode runs."""

    def snapshot(self, rows: np.ndarray) -> Sequence[np.ndarray] | None:
        """For each row a float64 vector that `restore` takes, or None if the task cannot give one."""

    def restore(self, row: int, snapshot: np.ndarray) -> None:
        """Continue from a snapshot, in a row that was reset to the same seed."""

    def film(self, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
        """The frames of one episode."""

    def close(self) -> None: ...


def replay(batch: Batch, rows: int | Sequence[int], actions: np.ndarray) -> None:
    """Apply the same recorded actions [steps, action] to one row or several."""
    if len(actions):
        batch.step(np.atleast_1d(rows), np.tile(actions, (np.size(rows), 1, 1)))
