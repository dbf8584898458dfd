"""Records a driver's events: in memory at once, and in the folder at the next flush."""

import time

from seedrace.race.events import Event, Judged, PutOut, Released, Saved
from seedrace.race.runs import ALIVE, Run
from seedrace.race.state import SweepState
from seedrace.redaction import redact
from seedrace.storage import checkpoints
from seedrace.storage.folder import upgrade
from seedrace.storage.journal import JournalWriter
from seedrace.storage.store import StorageError, Store

PRUNE_AGAIN_SECONDS = 30
_LEFT_BEHIND = "An old checkpoint could not be removed yet, and takes up space"


class Recorder:
    def __init__(self, store: Store, state: SweepState) -> None:
        """The caller holds the lease, and has read `state` from the folder."""
        self.store, self.state = store, state
        self.flush_seconds = store.write_seconds
        upgrade(store, state.header)
        self._journal = JournalWriter(store)
        self._to_prune: set[Run] = set()
        self._unpruned: dict[Run, str] = {}
        """The runs whose pruning failed, each with its warning."""
        self._prune_again_at = 0.0

    def add(self, event: Event) -> None:
        self.state.apply(event)
        self._journal.append(event)
        if isinstance(event, Saved | Released):
            self._to_prune.add(self.state.run(*event.run))
        elif isinstance(event, Judged | PutOut):
            self._to_prune.update(self.state.configs[event.config].all_runs)

    def flush(self) -> None:
        """Old checkpoints go only once the journal on disk names their successors."""
        self._journal.flush()
        if time.monotonic() >= self._prune_again_at or self.state.status != "running":
            self._to_prune.update(self._unpruned)
            self._prune_again_at = time.monotonic() + PRUNE_AGAIN_SECONDS
        while self._to_prune:
            self._try_pruning(self._to_prune.pop())

    def _try_pruning(self, run: Run) -> None:
        """NFS cannot remove a folder while a trainer has a file in it open or mapped."""
        self.state.warnings.pop(self._unpruned.pop(run, ""), None)
        try:
            self._prune(run)
        except StorageError as error:
            where = self.store.address(checkpoints.run_path(run.id))
            reason = getattr(error.__cause__, "strerror", None) or error.__cause__
            self._unpruned[run] = redact(f"{_LEFT_BEHIND} in {where}: {reason}.")
            self.state.warnings[self._unpruned[run]] = None

    def _prune(self, run: Run) -> None:
        kept = run.checkpoints if run.state in ALIVE else run.checkpoints[-1:]
        spared_after = None
        if run in self.state.held:  # Its worker may be writing a later one, which is not yet recorded.
            spared_after = kept[-1].iteration if kept else 0
        checkpoints.prune(self.store.without_retries(), run.id, [saved.path for saved in kept], spared_after)
