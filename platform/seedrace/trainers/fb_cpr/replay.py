"""The replay buffer: a ring of time rows by environment columns, on the CPU or a GPU.

Indices are drawn on the host, and nothing is ever read back, so sampling does not wait for a GPU.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seedrace.envs.motion.arrays import send
from seedrace.trainers.fb_cpr.learner import Batch

CHUNK_BYTES = 2**28
"""A checkpoint takes the buffer in pieces of this size, and so never holds a second copy of it."""


def row_widths(state: Mapping[str, int], step: Mapping[str, int], *, trajectories: bool) -> dict[str, int]:
    """The float32 values that one transition takes, by field."""
    return {**state, **step, **({} if trajectories else {f"next_{name}": n for name, n in state.items()})}


class Replay:
    """Stores transitions of environments whose episodes start and end together.

    A transition is a `state`, the `step` taken from it, and the next state: dicts of [columns, width].
    With `trajectories` a state is stored once, and the next state is the next row. A row that no step was
    taken from, an episode's last or the newest, starts no transition: so none spans a reset or the cursor.
    """

    def __init__(
        self,
        state_widths: Mapping[str, int],
        step_widths: Mapping[str, int],
        *,
        rows: int,
        columns: int,
        trajectories: bool,
        device: torch.device,
    ) -> None:
        self._rows, self._columns, self._trajectories, self._device = rows, columns, trajectories, device
        self._fields = {
            name: torch.empty(rows, columns, width, device=device)
            for name, width in row_widths(state_widths, step_widths, trajectories=trajectories).items()
        }
        self._cursor = -1  # the newest row, counted from the start without wrapping
        self._stepped = np.zeros(rows, dtype=bool)
        self._newest: Mapping[str, Tensor] = {}

    def __len__(self) -> int:
        return int(self._stepped.sum()) * self._columns

    def begin(self, state: Mapping[str, Tensor]) -> None:
        """Start new episodes from `state`."""
        self._newest = state
        if self._trajectories:
            self._open_row(state)

    def add(self, step: Mapping[str, Tensor], next_state: Mapping[str, Tensor]) -> None:
        if not self._trajectories:
            self._open_row({**self._newest, **{f"next_{name}": value for name, value in next_state.items()}})
        self._write(step)
        self._stepped[self._cursor % self._rows] = True
        self.begin(next_state)

    def _open_row(self, values: Mapping[str, Tensor]) -> None:
        self._cursor += 1
        self._stepped[self._cursor % self._rows] = False
        # Blank, so that a checkpoint holds no stale memory where no step follows.
        for name, field in self._fields.items():
            if name not in values:
                field[self._cursor % self._rows] = 0
        self._write(values)

    def _write(self, values: Mapping[str, Tensor]) -> None:
        for name, value in values.items():
            self._fields[name][self._cursor % self._rows] = send(value, self._device)

    def _draw_rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self._trajectories:
            return rng.choice(np.flatnonzero(self._stepped), count)
        # An episode's stored fragment, then a place within it.
        oldest = (self._cursor + 1) % self._rows
        edges = np.flatnonzero(np.diff(np.roll(self._stepped, -oldest), prepend=False, append=False))
        first, end = edges.reshape(-1, 2)[rng.integers(len(edges) // 2, size=count)].T
        return (oldest + rng.integers(first, end)) % self._rows

    def sample(self, names: tuple[str, ...], count: int, rng: np.random.Generator) -> list[Tensor]:
        """The named fields of `count` transitions. `next_` before a state's field names the next state's."""
        rows, columns = self._draw_rows(count, rng), rng.integers(self._columns, size=count)
        places = np.stack([rows, (rows + 1) % self._rows]) * self._columns + columns
        here, following = send(torch.from_numpy(places), self._device)
        return [
            self._fields[name].flatten(0, 1).index_select(0, here)
            if name in self._fields
            else self._fields[name.removeprefix("next_")].flatten(0, 1).index_select(0, following)
            for name in names
        ]

    def _chunks(self, field: Tensor) -> dict[str, Tensor]:
        rows = max(1, CHUNK_BYTES // max(1, field[0].nbytes))
        return {str(index): chunk for index, chunk in enumerate(field[: self._cursor + 1].split(rows))}

    def state_dict(self) -> dict[str, Any]:
        fields = {name: self._chunks(field) for name, field in self._fields.items()}
        return {"cursor": self._cursor, "stepped": self._stepped, "fields": fields}

    def fits(self, state: Mapping[str, Any]) -> bool:
        """Whether `state` is that of a buffer with these rows, columns and fields."""
        stored = {
            name: (len(state["stepped"]), *chunks["0"].shape[1:]) for name, chunks in state["fields"].items()
        }
        return stored == {name: field.shape for name, field in self._fields.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Follow it with `begin` or `resume`."""
        self._cursor = state["cursor"]
        self._stepped[:] = np.asarray(state["stepped"])
        for name, field in self._fields.items():
            row = 0
            for _, chunk in sorted(state["fields"][name].items(), key=lambda item: int(item[0])):
                field[row : row + len(chunk)] = chunk
                row += len(chunk)

    def resume(self, state: Mapping[str, Tensor]) -> None:
        """Go on from `state` in mid-episode: the one that a loaded buffer ends with, or any if empty."""
        if self._cursor < 0:
            self.begin(state)
        self._newest = state


def sample_batch(replay: Replay, windows: Tensor, rng: np.random.Generator, device: torch.device) -> Batch:
    """A batch on `device`, with a transition for each pair in the motion `windows` [n, pairs + 1, size]."""
    expert, next_expert = windows[:, :-1].flatten(0, 1), windows[:, 1:].flatten(0, 1)
    fields = replay.sample(Batch._fields[:-2], len(expert), rng)
    return Batch(*(send(field, device) for field in (*fields, expert, next_expert)))


class ZBuffer:
    """The most recent mixed z, for the environments to run."""

    def __init__(self, capacity: int, z_dim: int, device: torch.device) -> None:
        self._values = torch.zeros(capacity, z_dim, device=device)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._values))

    def add(self, z: Tensor) -> None:
        z = z[-len(self._values) :]
        places = torch.arange(self._added, self._added + len(z), device=z.device) % len(self._values)
        self._values.index_copy_(0, places, z)
        self._added += len(z)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        return self._values[torch.randint(len(self), (count,), generator=generator, device=generator.device)]

    def state_dict(self) -> dict[str, Any]:
        return {"values": self._values, "added": self._added}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if len(state["values"]) == len(self._values):
            self._values.copy_(state["values"])
            self._added = state["added"]
        else:
            self._added = 0
            self.add(state["values"][: state["added"]].to(self._values.device))
