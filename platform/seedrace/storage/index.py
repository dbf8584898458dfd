"""The journal's index: each file's size and checksum, by which a missing, cut or altered part is found.

It is written after the file that it describes. After a kill the journal may hold more, and never less.
"""

import json
import shlex
import zlib
from typing import NamedTuple, Self

from seedrace.storage.store import StorageError, Store

FILE = "journal-index.json"
JOURNAL = "journal"


class DamagedRecord(StorageError):
    """Part of the journal is missing, cut or altered."""

    def __init__(self, store: Store, problem: str, segment: int, sound_lines: int = 0) -> None:
        """`problem` starts with a path in the folder. What precedes that line of that file is sound."""
        super().__init__(
            f"{store.address(problem)}. Copy the sweep folder again, whole, or go on from what is sound: "
            f"seedrace repair {shlex.quote(str(store))}"
        )
        self.problem, self.segment, self.sound_lines = problem, segment, sound_lines


class Entry(NamedTuple):
    size: int
    crc32: int

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(len(data), zlib.crc32(data))


def segment_path(segment: int) -> str:
    return f"{JOURNAL}/{segment:06d}.jsonl"


def last_segment(store: Store) -> int:
    stems = (name.removesuffix(".jsonl") for name in store.names(JOURNAL))
    return max((int(stem) for stem in stems if stem.isdigit()), default=0)


def read_index(store: Store) -> list[Entry] | None:
    """None if it is missing or damaged."""
    try:
        return [Entry(*map(int, entry)) for entry in json.loads(store.read(FILE) or b"")["files"]]
    except (ValueError, KeyError, TypeError):
        return None


def write_index(store: Store, entries: list[Entry]) -> None:
    store.write(FILE, json.dumps({"files": entries}).encode())


def current_entries(store: Store) -> list[Entry]:
    """The index, with what a killed driver wrote after it. The caller has found the journal sound."""
    entries = (read_index(store) or [])[:-1]
    later = range(len(entries) + 1, last_segment(store) + 1)
    return entries + [Entry.of(store.read(segment_path(segment)) or b"") for segment in later]


def looks_whole(store: Store) -> bool:
    """A quick check, by sizes alone. False means that only reading the journal can tell."""
    entries, sizes = read_index(store), store.sizes(JOURNAL)
    return entries is not None and all(
        sizes.get(segment_path(segment).removeprefix(f"{JOURNAL}/"), 0) >= entry.size
        for segment, entry in enumerate(entries, 1)
    )
