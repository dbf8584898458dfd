"""Notices an edit to the user's code while a sweep runs.

Runs use the user's own files and not a copy, since a script may read or write anything beside itself. So
after an edit no run may start, and a run that may have read the new version must not be recorded.
"""

import math
import time

from seedrace.errors import SeedraceError
from seedrace.fingerprint.code import Code, Fingerprint
from seedrace.fingerprint.sources import Source, digest_of, read_small, stamp_of
from seedrace.results.formatting import listing
from seedrace.storage.store import Store

TIME_SHARE = 0.02
"""The most of the driver's time that goes to routine checks."""
_LOGS = ("", ".log", ".out", ".txt", ".csv", ".tsv", ".jsonl")


class CodeEdited(SeedraceError):
    """The sweep stopped because its code changed. Nothing in its record is at fault."""


class CodeWatch:
    def __init__(self, store: Store, code: Code, fingerprint: Fingerprint) -> None:
        self._store, self._fingerprint = store, fingerprint
        recorded = set(fingerprint.digests.values())
        # Nobody edits a Ray job's uploaded directory, but each node that shares its disk unpacks it again.
        self._sources = {
            name: source
            for name, source in code.sources.items()
            if source.digest in recorded and "working_dir_files" not in source.path.parts
        }
        self._stamps = {name: source.stamp for name, source in self._sources.items()}
        self._next_check = -math.inf
        self.edited: dict[str, Source] = {}
        """By name. A file stays here if its edit is undone, since a run may have read it meanwhile."""

    def check(self, *, now: bool = False) -> bool:
        """Whether there has been an edit. Unless `now`, a large project is looked at only now and then."""
        began = time.monotonic()
        if now or began >= self._next_check:
            for name, source in list(self._sources.items()):
                stamp = stamp_of(source.path)
                if stamp != self._stamps[name]:
                    self._stamps[name] = stamp
                    self._compare(name, source)
            self._next_check = began + min(1, (time.monotonic() - began) / TIME_SHARE)
        return bool(self.edited)

    @property
    def reaches_running_runs(self) -> bool:
        """Whether a run that had reported before the edit may still read an edited file."""
        return not all(source.read_at_start for source in self.edited.values())

    def error(self) -> CodeEdited:
        text = (
            f"The sweep stopped because {listing(sorted(self.edited))} changed while it ran. Nothing that "
            "trained on the new version was recorded. Undo the edit and run the same command, or add "
            "--same-code if the edit changes no result."
        )
        if any(source.path.suffix != ".py" for source in self.edited.values()):
            text += " If the runs themselves write that file, have each write it in its own folder."
        return CodeEdited(text)

    def _compare(self, name: str, source: Source) -> None:
        data = read_small(source.path)
        if data is not None and digest_of(data) == source.digest:
            return
        has_only_grown = data is not None and digest_of(data[: source.size]) == source.digest
        if has_only_grown and source.path.suffix in _LOGS and not (data or b"").startswith(b"#!"):
            # It is a log that the runs append to, and so no part of the code.
            del self._sources[name]
            self._fingerprint.digests.pop(name, None)
            self._fingerprint.write(self._store)
        else:
            self.edited[name] = source
