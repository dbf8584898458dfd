"""Events in order, as numbered files of JSON lines.

S3 cannot append, so the newest file is written again, whole, until it is large enough to leave. A kill
or a full disk therefore never leaves half a line.
"""

from collections.abc import Iterator
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from seedrace.race.events import Event
from seedrace.race.state import SweepState
from seedrace.redaction import redact
from seedrace.storage import index, migrate
from seedrace.storage.header import find_header, read_header
from seedrace.storage.index import DamagedRecord, Entry, segment_path
from seedrace.storage.store import Store
from seedrace.storage.unindexed import Continuity

SEGMENT_BYTES = 256 * 1024
CODEC: TypeAdapter[Event] = TypeAdapter(
    Annotated[Event, Field(discriminator="kind")], config=ConfigDict(ser_json_inf_nan="strings")
)


def read_state(store: Store, *, with_history: bool = False) -> SweepState:
    """The sweep as its journal leaves it."""
    state = SweepState(read_header(store), with_history=with_history)
    for event in JournalReader(store).read():
        state.apply(event)
    return state


class JournalWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._earlier = index.current_entries(store)
        self._lines = bytearray()
        self._written = 0

    def append(self, event: Event) -> None:
        line = CODEC.dump_json(event)
        self._lines += (redact(line.decode()).encode() if b"://" in line else line) + b"\n"

    def flush(self) -> None:
        if len(self._lines) == self._written:
            return
        if not self._earlier and not self._written:
            index.write_index(self._store, [])  # A journal with no index would be a damaged one.
        data = bytes(self._lines)
        entries = [*self._earlier, Entry.of(data)]
        self._store.write(segment_path(len(entries)), data)
        index.write_index(self._store, entries)
        if len(data) >= SEGMENT_BYTES:
            self._earlier = entries
            self._lines.clear()
        self._written = len(self._lines)


class JournalReader:
    """Each `read` gives the events that are new since the one before, or raises DamagedRecord."""

    def __init__(self, store: Store, *, needs_index: bool = True) -> None:
        self._store, self._needs_index = store, needs_index
        self._segment, self._line = 1, 0

    def read(self) -> Iterator[Event]:
        # A live driver only adds, so whatever is read later holds at least what was read earlier.
        entries = index.read_index(self._store)
        entries = self._without_index() if entries is None else entries
        from_start = (self._segment, self._line) == (1, 0)
        continuity = Continuity(self._store) if entries is None and from_start else None
        entries = entries or []
        last = max(len(entries), index.last_segment(self._store))
        while self._segment <= last:
            data = self._data(entries)
            events = self._parsed(data)
            self._verify(data, entries)
            if continuity:
                continuity.add(events, full=len(data) >= SEGMENT_BYTES)
            for event in events:
                self._line += 1
                yield event
            if self._segment == last:
                break
            self._segment, self._line = self._segment + 1, 0
        if continuity:
            continuity.end()

    def _without_index(self) -> list[Entry] | None:
        """None where that is in order: format 1 has no index, nor has a sweep that has recorded nothing."""
        store = self._store
        header = find_header(store)
        if not self._needs_index or not header or header.format == 1 or not index.last_segment(store):
            return None
        if (entries := index.read_index(store)) is None:  # A driver may just have begun.
            raise DamagedRecord(store, f"{index.FILE} is missing or damaged", segment=1)
        return entries

    def _data(self, entries: list[Entry]) -> bytes:
        if (data := self._store.read(segment_path(self._segment))) is None:
            raise self._damaged("is missing", 0)
        # A driver that has lost its lease may still add to a file that its successor has closed.
        return data[: entries[self._segment - 1].size] if self._segment < len(entries) else data

    def _parsed(self, data: bytes) -> list[Event]:
        events: list[Event] = []
        for line in data.split(b"\n")[self._line : -1]:
            try:
                events.append(migrate.event(CODEC.validate_json(line)))
            except ValidationError:
                sound = self._line + len(events)
                raise self._damaged(f"is damaged at line {sound + 1}", sound) from None
        return events

    def _verify(self, data: bytes, entries: list[Entry]) -> None:
        entry = entries[self._segment - 1] if self._segment <= len(entries) else Entry.of(data)
        if len(data) < entry.size or not data.endswith(b"\n"):
            lines = data.count(b"\n")
            extent = f", with {len(data):,} of its {entry.size:,} bytes" if len(data) < entry.size else ""
            raise self._damaged(f"is damaged: it was cut short after line {lines}{extent}", lines)
        if Entry.of(data[: entry.size]) != entry:
            raise self._damaged("is damaged: its checksum is wrong", 0)

    def _damaged(self, how: str, sound_lines: int) -> DamagedRecord:
        return DamagedRecord(self._store, f"{segment_path(self._segment)} {how}", self._segment, sound_lines)
