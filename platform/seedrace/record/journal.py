"""Events in order, as numbered files of JSON lines.

S3 cannot append, so the newest file is written again, whole, until it is large enough to leave. A kill
or a full disk therefore never leaves half a line.
"""

from collections.abc import Iterator

from pydantic import ValidationError

from seedrace.record.events import CODEC, Event
from seedrace.record.store import StorageError, Store
from seedrace.redaction import redact

SEGMENT_BYTES = 256 * 1024


def _path(segment: int) -> str:
    return f"journal/{segment:06d}.jsonl"


def _last_segment(store: Store) -> int:
    stems = (name.removesuffix(".jsonl") for name in store.names("journal"))
    return max((int(stem) for stem in stems if stem.isdigit()), default=0)


class JournalWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._segment = _last_segment(store) + 1
        self._lines = bytearray()
        self._written = 0

    def append(self, event: Event) -> None:
        line = CODEC.dump_json(event)
        self._lines += (redact(line.decode()).encode() if b"://" in line else line) + b"\n"

    def flush(self) -> None:
        if len(self._lines) == self._written:
            return
        self._store.write(_path(self._segment), bytes(self._lines))
        if len(self._lines) >= SEGMENT_BYTES:
            self._segment += 1
            self._lines.clear()
        self._written = len(self._lines)


class JournalReader:
    """Each `read` gives the events that are new since the one before."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._segment, self._line = 1, 0

    def read(self) -> Iterator[Event]:
        last = _last_segment(self._store)
        while self._segment <= last:
            for line in self._lines()[self._line :]:
                self._line += 1
                try:
                    event = CODEC.validate_json(line)
                except ValidationError:
                    raise self._damaged(f"is damaged at line {self._line}") from None
                yield event
            if self._segment == last:
                return
            self._segment, self._line = self._segment + 1, 0

    def _lines(self) -> list[bytes]:
        if (data := self._store.read(_path(self._segment))) is None:
            raise self._damaged("is missing")
        # A last line with no newline was cut short by a copy, and is left out.
        return data.split(b"\n")[:-1]

    def _damaged(self, how: str) -> StorageError:
        return StorageError(
            f"{self._store.address(_path(self._segment))} {how}. Copy the sweep folder again, whole."
        )
