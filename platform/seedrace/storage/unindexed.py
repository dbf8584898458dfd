"""Finding a gap in a journal that has no index, as in format 1, from what it and its folder hold.

Every driver starts a new file with a `session` event, and leaves a file early only by ending or dying.
A gap that a kill could also have left is found only through `status.json`, which follows the journal.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from seedrace.race.events import Event, Extended, Released, Reported, RunKey, Saved, Session, Started
from seedrace.storage.index import JOURNAL, DamagedRecord, segment_path
from seedrace.storage.store import Store

STATUS_FILE = "status.json"
_ROUNDING_SECONDS = 1e-5


class Progress(NamedTuple):
    state: str
    seconds: float
    """Trained, over all runs. It never falls."""


class Seen(NamedTuple):
    """A run's latest event."""

    segment: int
    iteration: int
    time: float


class Continuity:
    """Is given each file's events in order, and raises DamagedRecord."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._status = _status(store)
        self._has_runs = bool(store.names("runs"))
        self._lines: list[int] = []
        self._left_open: list[int] = []
        """The files that stop with no reason given: killed, or cut."""
        self._sessions: list[Progress] = []
        self._seconds = 0.0
        self._seen: dict[RunKey, Seen] = {}
        self._saved: set[tuple[RunKey, int]] = set()

    def add(self, events: list[Event], *, full: bool) -> None:
        previous = len(self._lines)
        if self._left_open[-1:] == [previous]:
            extends = any(isinstance(event, Extended) for event in events[:2])
            if extends or not isinstance(events[0], Session) or events[0].state != "running":
                raise self._cut(previous, "the next file does not follow from it")
        self._lines.append(len(events))
        for event in events:
            self._follow(event)
        if not full and not (isinstance(events[-1], Session) and events[-1].state != "running"):
            self._left_open.append(len(self._lines))

    def end(self) -> None:
        if not self._lines and (self._has_runs or self._status):
            raise DamagedRecord(self._store, f"{JOURNAL}/ is missing or empty, though the sweep has run", 1)
        if self._status is None or self._explains(self._status):
            return
        ends_as_told = self._sessions[-1:] and self._sessions[-1].state == self._status.state != "running"
        if self._left_open and (ends_as_told or self._left_open[-1] == len(self._lines)):
            suspect = self._left_open[0 if ends_as_told else -1]
            raise self._cut(suspect, f"{STATUS_FILE} tells of more than the journal holds")
        missing = len(self._lines) + 1
        problem = f"{segment_path(missing)} is missing: {STATUS_FILE} tells of more than the journal holds"
        raise DamagedRecord(self._store, problem, missing)

    def _follow(self, event: Event) -> None:
        here = len(self._lines)
        if isinstance(event, Session):
            self._sessions.append(Progress(event.state, self._seconds))
        elif isinstance(event, Saved):
            self._saved.add((event.run, event.iteration))
        elif isinstance(event, Started):
            if event.iteration and (event.run, event.iteration) not in self._saved:
                raise self._gap(event.run)
            self._seen[event.run] = Seen(here, event.iteration, event.time)
        elif isinstance(event, Reported | Released):
            if (seen := self._seen.get(event.run)) is None:
                raise self._gap(event.run)
            iteration = event.iteration if isinstance(event, Reported) else seen.iteration
            if iteration > seen.iteration + 1:
                raise self._gap(event.run)
            self._seconds += event.time - seen.time
            self._seen[event.run] = Seen(here, iteration, event.time)

    def _gap(self, run: RunKey) -> DamagedRecord:
        """The earliest file that may have held what this run lacks."""
        here, seen = len(self._lines), self._seen.get(run)
        suspect = seen.segment if seen else min([*self._left_open, max(1, here - 1)])
        if suspect < here:
            return self._cut(suspect, "a later file goes on from lines that are not there")
        return DamagedRecord(self._store, f"{segment_path(here)} is damaged: lines are missing", here)

    def _explains(self, status: Progress) -> bool:
        if status.state == "running":
            return self._seconds > status.seconds - _ROUNDING_SECONDS
        return any(
            state == status.state and abs(seconds - status.seconds) < _ROUNDING_SECONDS
            for state, seconds in self._sessions
        )

    def _cut(self, segment: int, evidence: str) -> DamagedRecord:
        lines = self._lines[segment - 1]
        problem = f"{segment_path(segment)} is damaged: what followed line {lines} is missing, as {evidence}"
        return DamagedRecord(self._store, problem, segment, lines)


def _status(store: Store) -> Progress | None:
    with suppress(ValueError, KeyError, TypeError):
        status = json.loads(store.read(STATUS_FILE) or b"")
        return Progress(status["state"], float(status["compute"]["seconds"]))
    return None
