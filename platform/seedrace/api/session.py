"""One driver's time on a sweep. Starting, resuming and extending all come here."""

import math
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from seedrace.api.reports import write_html
from seedrace.errors import SeedraceError
from seedrace.race import scheduling
from seedrace.race.state import Reopened
from seedrace.record.events import Event, Session, SweepState
from seedrace.record.lease import Lease
from seedrace.record.recorder import Recorder
from seedrace.record.state import SweepRecord
from seedrace.record.store import StorageError, Store
from seedrace.redaction import redact
from seedrace.report.live import Display
from seedrace.results.model import Result
from seedrace.results.stored import completed, read_link, write_status
from seedrace.results.summary import summarise
from seedrace.runtime import failures
from seedrace.runtime.interrupts import Interrupts
from seedrace.runtime.noise import noise_to
from seedrace.spec.sweep import Sweep
from seedrace.tracking.sync_process import SyncProcess
from seedrace.tracking.target import target_of
from seedrace.trainers.registry import find_trainer

LOG_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Ending:
    result: Result
    error: SeedraceError | None = None
    by_keyboard: bool = False


class SweepSession:
    def __init__(
        self, sweep: Sweep, store: Store, record: SweepRecord, lease: Lease, display: Display
    ) -> None:
        """`sweep` still has its credentials, which the record's copy has not."""
        self._sweep, self._store, self._record = sweep, store, record
        self._recorder = Recorder(store, record)
        self._lease, self._display = lease, display
        self._interrupts = Interrupts(lease)
        self._log, self._log_saved = StringIO(), 0
        self._next_update = -math.inf

    def conduct(self, address: str | None, opening: Sequence[Event] = ()) -> Ending:
        record, store = self._record, self._store
        target = target_of(store, record.header, self._sweep.tracking.uri)
        has_work = record.state != "finished" or bool(opening)
        link, error = read_link(store), None
        if has_work or not link.complete or link.uri != redact(target.uri):
            with SyncProcess(store, target) as sync_process:
                if record.state != "finished":
                    self._begin()
                error = self._race(address, opening) if has_work else None
                if self._lease.lost:
                    raise SeedraceError(f"Another driver has taken over {store}, so this one has stopped.")
                error = self._publish() or error
                sync_process.finish()
        else:
            error = self._publish()
        result = completed(summarise(record, store), store, driven=False)
        return Ending(result, error, signal.SIGINT in self._interrupts.signals)

    def _begin(self, opening: Sequence[Event] = ()) -> None:
        record = self._record
        reopened = list(map(Reopened, record.out_since_a_finish)) if record.state == "failed" else []
        resumed = bool(record.logs)
        for event in (Session("running", time.time()), *reopened, *opening):
            self._recorder.add(event)
        self._recorder.flush()
        self._display.say(f"{'Resuming' if resumed else 'Starting'} {record.sweep.name} in {self._store}")
        self._progress(None, 0)

    def _race(self, address: str | None, opening: Sequence[Event]) -> SeedraceError | None:
        error = None
        with self._interrupts:
            try:
                self._drive(address, opening)
            except SeedraceError as raised:
                error = raised
        record = self._record
        if record.state == "finished":  # An extension that could not begin leaves the verdict as it was.
            return error
        state: SweepState = "finished" if scheduling.is_over(record.race) else "stopped"
        if state == "finished" and not error and not record.has_finished_run:
            first = next(log.failure for log in record.logs.values() if log.failure)
            error = SeedraceError(f"No run finished. {failures.describe(first)}")
        self._recorder.add(Session("failed" if error else state, time.time(), str(error) if error else None))
        return error

    def _drive(self, address: str | None, opening: Sequence[Event]) -> None:
        trainer = find_trainer(self._sweep.trainer, Path(self._record.header.base))
        with noise_to(self._log):
            from seedrace.runtime.cluster import connect
            from seedrace.runtime.driver import Driver

            with connect(address) as cluster:
                self._interrupts.listen()
                driver = Driver(
                    self._sweep,
                    self._recorder,
                    cluster,
                    self._interrupts,
                    uses_gpu=getattr(trainer, "uses_gpu", False),
                    progress=self._progress,
                )
                driver.preflight()
                if opening:
                    self._begin(opening)
                driver.drive()

    def _progress(self, waiting: str | None, training: int) -> None:
        """A summary costs more as a sweep grows, so it is made less often: at most 5% of the time."""
        if (began := time.monotonic()) < self._next_update:
            return
        cpu = time.thread_time()
        result = summarise(self._record, self._store)
        result.waiting = waiting
        if self._interrupts.stop:
            result.waiting = "Stopping once every run has a checkpoint. Ctrl-C again stops at once."
        if training and (trained := result.compute.iterations):
            pace = result.compute.seconds / trained
            result.seconds_left = scheduling.iterations_left(self._record.race) * pace / training
        write_status(self._store, result)
        self._save_log()
        self._display.update(completed(result, self._store, driven=True))
        self._next_update = began + max(0.9, 20 * (time.thread_time() - cpu))

    def _save_log(self) -> None:
        if self._log.tell() > self._log_saved:
            self._log_saved = self._log.tell()
            self._store.write("ray.log", redact(self._log.getvalue()[-LOG_CHARACTERS:]).encode())

    def _publish(self) -> StorageError | None:
        store = self._store
        try:
            self._recorder.flush()
            result = summarise(self._record, store)
            write_status(store, result)
            write_html(store, result, self._record)
            self._save_log()
        except StorageError as error:
            return error
        return None
