"""One driver's time on a sweep. Starting, resuming and extending all come here."""

import math
import signal
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from io import StringIO

from seedrace.cluster import slurm
from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError
from seedrace.execution import failures
from seedrace.execution.controller import Controller
from seedrace.execution.interrupts import Interrupts
from seedrace.fingerprint.watch import CodeEdited, CodeWatch
from seedrace.race.events import REUSED, Event, Reopened, Session, SweepStatus
from seedrace.race.race import Race
from seedrace.race.runs import ALIVE
from seedrace.race.state import SweepState
from seedrace.redaction import redact
from seedrace.report.live import Display, console_on, show
from seedrace.report.terminal import result_view
from seedrace.results.model import Result
from seedrace.results.stored import completed, read_link, write_status
from seedrace.results.summary import summarise
from seedrace.storage.lease import Lease
from seedrace.storage.recorder import Recorder
from seedrace.storage.store import StorageError, Store
from seedrace.sweeps import launching
from seedrace.sweeps.inbox import Inbox
from seedrace.sweeps.launching import Launch
from seedrace.sweeps.reports import write_html
from seedrace.tracking.sync_process import SyncProcess
from seedrace.tracking.target import target_of

LOG_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Ending:
    result: Result
    error: SeedraceError | None = None
    by_keyboard: bool = False
    stop_requested: bool = False
    """By `seedrace stop`, and not by a signal."""
    shown: Result | None = None
    """The result as it went to the launch's stream, if that was before a wait for MLflow."""
    out_of_time: bool = False
    """Nothing but Slurm's warning of the time limit stopped the sweep."""
    has_advanced: bool = False
    """The next session will start from further on than this one did."""


class SweepSession:
    def __init__(
        self, sweep: Sweep, store: Store, state: SweepState, lease: Lease, display: Display, launch: Launch
    ) -> None:
        """`sweep` still has its credentials, which the record's copy has not."""
        self._sweep, self._store, self._state = sweep, store, state
        self._recorder = Recorder(store, state)
        self._lease, self._display, self._launch = lease, display, launch
        self._interrupts = Interrupts(lease, on_slurm=launch.address == slurm.ADDRESS)
        self._was_draining = False
        store.gives_up = lambda: self._interrupts.abort
        self._log, self._log_saved = StringIO(), 0
        self._next_update = -math.inf
        self._shown: Result | None = None
        self._watch: CodeWatch | None = None

    def run(self, opening: Sequence[Event] = (), watch: CodeWatch | None = None) -> Ending:
        self._watch = watch
        has_work = self._state.status != "finished" or bool(opening) or bool(self._lease.requests)
        saved_before = _saved_iterations(self._state)
        with self._mirror(has_work) as sync_process:
            if self._state.status != "finished":
                self._begin()
            error = self._race(opening) if has_work else None
            if self._lease.loss:
                raise self._lease.loss
            error = self._publish() or error
            if sync_process:
                self._wait_for_mlflow(sync_process)
        stop_requested = self._lease.stop_requested or self._was_draining
        was_only_warned = set(self._interrupts.signals) == {slurm.WARNING} and not stop_requested
        return Ending(
            self._result(),
            error,
            by_keyboard=signal.SIGINT in self._interrupts.signals,
            stop_requested=stop_requested,
            shown=self._shown,
            out_of_time=was_only_warned and self._state.status == "stopped" and not error,
            has_advanced=_saved_iterations(self._state) > saved_before,
        )

    def _mirror(self, has_work: bool) -> AbstractContextManager[SyncProcess | None]:
        """The process that keeps MLflow up to date, if there is anything for it to do."""
        if not self._sweep.tracking.enabled:
            return nullcontext()
        target = target_of(self._store, self._state.header, self._sweep.tracking.uri)
        link = read_link(self._store)
        if has_work or not link.complete or link.uri != redact(target.uri):
            return SyncProcess(self._store, target)
        return nullcontext()

    def _result(self) -> Result:
        return completed(summarise(self._state, self._store), self._store, driven=False)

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
        state = self._state
        reopened = list(map(Reopened, state.out_since_a_finish)) if state.status == "failed" else []
        resumed = any(span.device != REUSED for run in state.started_runs for span in run.spans)
        for event in (Session("running", time.time()), *reopened, *opening):
            self._recorder.add(event)
        self._recorder.flush()
        self._display.say(f"{'Resuming' if resumed else 'Starting'} {state.sweep.name} in {self._store}")
        self._progress()

    def _race(self, opening: Sequence[Event]) -> SeedraceError | None:
        error = None
        with self._interrupts:
            try:
                self._drive(opening)
            except SeedraceError as raised:
                error = raised
        state = self._state
        if state.status == "finished":  # An extension that could not begin leaves the verdict as it was.
            return error
        self._was_draining = state.last_runs is not None
        status: SweepStatus = "finished" if Race(state).is_over else "stopped"
        if status == "finished":
            error = error or failures.of_no_result(state)
        if error and not isinstance(error, CodeEdited):
            status = "failed"
        self._recorder.add(Session(status, time.time(), str(error) if error else None))
        return error

    def _drive(self, opening: Sequence[Event]) -> None:
        job = launching.job_for(self._sweep, self._store, self._state.header.base)
        with launching.on_ray(job, self._launch, self._log, self._interrupts) as launcher:
            if opening or self._state.status == "finished":
                self._begin(opening)
            inbox = Inbox(self._store, self._lease, self._state, self._sweep)
            controller = Controller(
                self._sweep, self._recorder, self._interrupts, self._progress, self._watch, inbox
            )
            launcher.run(controller)
        if controller.error:
            raise controller.error

    def _progress(self, controller: Controller | None = None) -> None:
        """A summary costs more as a sweep grows, so it is made less often: at most 5% of the time."""
        if (began := time.monotonic()) < self._next_update:
            return
        cpu = time.thread_time()
        result = summarise(self._state, self._store)
        result.waiting = controller.waiting if controller else None
        if self._state.last_runs is not None:
            result.waiting = "Stopping once the runs in training have reached their rung or their end."
        if self._interrupts.stop:
            result.waiting = "Stopping once every run has a checkpoint. Ctrl-C again stops at once."
        if controller and self._state.held and result.compute.iterations:
            pace = result.compute.seconds / result.compute.iterations
            result.seconds_left = controller.race.iterations_left() * pace / len(self._state.held)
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
            result = summarise(self._state, store)
            write_status(store, result)
            write_html(store, result, self._state)
            self._save_log(store)
        except StorageError as error:
            return error
        return None


def _saved_iterations(state: SweepState) -> int:
    """Those that no later session will train again."""
    saved = 0
    for run in state.started_runs:
        # With `resume: true` a script keeps its own state, which the journal knows nothing of.
        if run.state not in ALIVE or state.sweep.resume is True:
            saved += run.iteration
        elif run.checkpoints:
            saved += run.checkpoints[-1].iteration
    return saved
