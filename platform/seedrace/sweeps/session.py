"""One driver's time on a sweep. Starting, resuming and extending all come here."""

import math
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any, TextIO

import cloudpickle

from seedrace.sweeps.reports import write_html
from seedrace.cluster.logging import ray_output_to
from seedrace.errors import InputError, SeedraceError
from seedrace.execution import failures
from seedrace.execution.interrupts import Interrupts
from seedrace.execution.messages import Job
from seedrace.race import scheduling
from seedrace.race.decisions import Reopened
from seedrace.storage.events import REUSED, Event, Session, SweepState
from seedrace.storage.lease import Lease
from seedrace.storage.recorder import Recorder
from seedrace.storage.state import SweepRecord
from seedrace.storage.store import StorageError, Store
from seedrace.redaction import redact
from seedrace.report.live import Display, console_on, show
from seedrace.report.terminal import result_view
from seedrace.results.model import Result
from seedrace.results.stored import completed, read_link, write_status
from seedrace.results.summary import summarise
from seedrace.config.sweep import Sweep
from seedrace.tracking.sync_process import SyncProcess
from seedrace.tracking.target import target_of
from seedrace.trainers.registry import trainer_of, unimportable

LOG_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Launch:
    """How a session is run, as against what it trains."""

    address: str | None = None
    stream: TextIO | None = None
    """For progress."""
    callbacks: Sequence[Any] = ()
    """Tune's."""


@dataclass(frozen=True)
class Ending:
    result: Result
    error: SeedraceError | None = None
    by_keyboard: bool = False
    stop_requested: bool = False
    """By `seedrace stop`, and not by a signal."""
    shown: Result | None = None
    """The result as it went to the launch's stream, if that was before a wait for MLflow."""


class SweepSession:
    def __init__(
        self, sweep: Sweep, store: Store, record: SweepRecord, lease: Lease, display: Display, launch: Launch
    ) -> None:
        """`sweep` still has its credentials, which the record's copy has not."""
        self._sweep, self._store, self._record = sweep, store, record
        self._recorder = Recorder(store, record)
        self._lease, self._display, self._launch = lease, display, launch
        self._interrupts = Interrupts(lease)
        store.gives_up = lambda: self._interrupts.abort
        self._log, self._log_saved = StringIO(), 0
        self._next_update = -math.inf
        self._shown: Result | None = None

    def run(self, opening: Sequence[Event] = ()) -> Ending:
        record, store = self._record, self._store
        target = target_of(store, record.header, self._sweep.tracking.uri)
        has_work = record.state != "finished" or bool(opening)
        link, error = read_link(store), None
        if has_work or not link.complete or link.uri != redact(target.uri):
            with SyncProcess(store, target) as sync_process:
                if record.state != "finished":
                    self._begin()
                error = self._race(opening) if has_work else None
                if self._lease.loss:
                    raise self._lease.loss
                error = self._publish() or error
                self._wait_for_mlflow(sync_process)
        else:
            error = self._publish()
        by_keyboard = signal.SIGINT in self._interrupts.signals
        return Ending(self._result(), error, by_keyboard, self._lease.stop_requested, self._shown)

    def _result(self) -> Result:
        return completed(summarise(self._record, self._store), self._store, driven=False)

    def _wait_for_mlflow(self, sync_process: SyncProcess) -> None:
        """If that takes more than a moment, the result is shown first."""

        def say(text: str) -> None:
            if self._launch.stream and not self._shown:
                self._display.close()
                self._shown = self._result()
                with suppress(OSError):
                    show(console_on(self._launch.stream), result_view(self._shown))
            self._display.say(text)

        with self._interrupts:
            sync_process.finish(say, lambda: len(self._interrupts.signals) + self._lease.stop_requested)

    def _begin(self, opening: Sequence[Event] = ()) -> None:
        record = self._record
        reopened = list(map(Reopened, record.out_since_a_finish)) if record.state == "failed" else []
        resumed = any(span.device != REUSED for log in record.logs.values() for span in log.spans)
        for event in (Session("running", time.time()), *reopened, *opening):
            self._recorder.add(event)
        self._recorder.flush()
        self._display.say(f"{'Resuming' if resumed else 'Starting'} {record.sweep.name} in {self._store}")
        self._progress(None, 0)

    def _race(self, opening: Sequence[Event]) -> SeedraceError | None:
        error = None
        with self._interrupts:
            try:
                self._drive(opening)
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

    def _drive(self, opening: Sequence[Event]) -> None:
        sweep, base = self._sweep, self._record.header.base
        trainer, pickled = trainer_of(sweep, Path(base)), _pickled_trainer(sweep.trainer)
        with ray_output_to(self._log, stdout=not self._launch.callbacks):
            from seedrace.cluster.connection import connect
            from seedrace.tune.driver import Driver

            with connect(self._launch.address) as cluster:
                self._interrupts.listen()
                job = Job(
                    sweep,
                    self._store.uri,
                    base,
                    str(cluster.cwd),
                    cluster.user_environment,
                    cluster.embedded,
                    pickled,
                )
                driver = Driver(
                    job,
                    self._recorder,
                    cluster,
                    self._interrupts,
                    uses_gpu=getattr(trainer, "uses_gpu", False),
                    progress=self._progress,
                )
                driver.preflight()
                if opening:
                    self._begin(opening)
                driver.drive(self._launch.callbacks)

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
        # These are views, so a remote folder that is slow to answer must not hold the race up for them.
        with suppress(*([] if self._store.local else [StorageError])):
            write_status(self._store.without_retries(), result)
            self._save_log(self._store.without_retries())
        self._display.update(completed(result, self._store, driven=True))
        self._next_update = began + max(0.9, 20 * (time.thread_time() - cpu))

    def _save_log(self, store: Store) -> None:
        if self._log.tell() > self._log_saved:
            self._log_saved = self._log.tell()
            store.write("ray.log", redact(self._log.getvalue()[-LOG_CHARACTERS:]).encode())

    def _publish(self) -> StorageError | None:
        store = self._store
        try:
            self._recorder.flush()
            result = summarise(self._record, store)
            write_status(store, result)
            write_html(store, result, self._record)
            self._save_log(store)
        except StorageError as error:
            return error
        return None


def _pickled_trainer(name: str) -> bytes | None:
    """A trainer from a notebook or a script goes to the workers by value."""
    if (trainer := unimportable(name)) is None:
        return None
    try:
        return bytes(cloudpickle.dumps(trainer))
    except Exception as error:  # Whatever the objects that it refers to raise.
        raise InputError(
            f"{name} cannot be sent to workers: {error}. It refers to something that cannot be pickled, "
            "such as a lock or an open file. Create that inside the trainer."
        ) from None
