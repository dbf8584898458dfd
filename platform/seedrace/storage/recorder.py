"""Records a driver's events: in memory at once, and in the folder at the next flush."""

import time

from seedrace.race.decisions import Judged, PutOut
from seedrace.race.runs import ALIVE
from seedrace.redaction import redact
from seedrace.storage import checkpoints
from seedrace.storage.events import Event, Released, RunKey, Saved
from seedrace.storage.folder import upgrade
from seedrace.storage.journal import JournalWriter
from seedrace.storage.state import SweepRecord, key_of
from seedrace.storage.store import StorageError, Store

PRUNE_AGAIN_SECONDS = 30
_LEFT_BEHIND = "An old checkpoint could not be removed yet, and takes up space"


class Recorder:
    def __init__(self, store: Store, record: SweepRecord) -> None:
        """The caller holds the lease, and has read `record` from the folder."""
        self.store, self.record = store, record
        upgrade(store, record.header)
        self._journal = JournalWriter(store)
        self._to_prune: set[RunKey] = set()
        self._unpruned: dict[RunKey, str] = {}
        """The runs whose pruning failed, each with its warning."""
        self._prune_again_at = 0.0

    def add(self, event: Event) -> None:
        self.record.apply(event)
        self._journal.append(event)
        if isinstance(event, Saved | Released):
            self._to_prune.add(event.run)
        elif isinstance(event, Judged | PutOut):
            self._to_prune.update(map(key_of, self.record.race.configs[event.config].all_runs))

    def flush(self) -> None:
        """Old checkpoints go only once the journal on disk names their successors."""
        self._journal.flush()
        if time.monotonic() >= self._prune_again_at or self.record.state != "running":
            self._to_prune.update(self._unpruned)
            self._prune_again_at = time.monotonic() + PRUNE_AGAIN_SECONDS
        while self._to_prune:
            self._try_pruning(self._to_prune.pop())

    def _try_pruning(self, key: RunKey) -> None:
        """NFS cannot remove a folder while a trainer has a file in it open or mapped."""
        self.record.warnings.pop(self._unpruned.pop(key, ""), None)
        try:
            self._prune(key)
        except StorageError as error:
            where = self.store.address(checkpoints.run_path(self.record.run_id(self.record.race.run(*key))))
            reason = getattr(error.__cause__, "strerror", None) or error.__cause__
            self._unpruned[key] = redact(f"{_LEFT_BEHIND} in {where}: {reason}.")
            self.record.warnings[self._unpruned[key]] = None

    def _prune(self, key: RunKey) -> None:
        run, saved = self.record.race.run(*key), self.record.logs[key].checkpoints
        kept = saved if run.state in ALIVE else saved[-1:]
        # A worker that still has the run may be writing a later one, which the record has yet to hear of.
        spared_after = (saved[-1].iteration if saved else 0) if self.record.logs[key].held else None
        paths = [each.path for each in kept]
        checkpoints.prune(self.store.without_retries(), self.record.run_id(run), paths, spared_after)
