"""The driver's pen: what it adds changes the record in memory now, and the folder at the next flush."""

from seedrace.race.state import ALIVE, Judged, PutOut
from seedrace.record import checkpoints
from seedrace.record.events import Event, Released, RunKey, Saved
from seedrace.record.journal import JournalWriter
from seedrace.record.state import SweepRecord, key_of
from seedrace.record.store import Store


class Recorder:
    def __init__(self, store: Store, record: SweepRecord) -> None:
        self.store, self.record = store, record
        self._journal = JournalWriter(store)
        self._to_prune: set[RunKey] = set()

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
        while self._to_prune:
            self._prune(self._to_prune.pop())

    def _prune(self, key: RunKey) -> None:
        run, saved = self.record.race.run(*key), self.record.logs[key].checkpoints
        kept = saved if run.state in ALIVE else saved[-1:]
        # A worker that still has the run may be writing a later one, which the record has yet to hear of.
        spared_after = (saved[-1].iteration if saved else 0) if self.record.logs[key].held else None
        checkpoints.prune(self.store, self.record.run_id(run), [each.path for each in kept], spared_after)
