"""One run in one worker, from its checkpoint to its end, its cut, or a rung where it must wait."""

import faulthandler
import gc
import math
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from seedrace import processes
from seedrace.execution import failures, process_state, process_tree, saving
from seedrace.execution.concealing import concealed_output
from seedrace.execution.gpu_watch import GpuWatch
from seedrace.execution.messages import SAVING, Fatal, Message, Retry, StopSignal, Task
from seedrace.execution.worker import WorkerContext
from seedrace.race.events import Failure, Noted, Released, Reported, RunState, Saved, Started
from seedrace.redaction import redact
from seedrace.storage import checkpoints
from seedrace.storage.runfiles import RunFiles, log_name
from seedrace.storage.secret_files import note_secrets
from seedrace.storage.store import StorageError, has_no_room, is_disk_full
from seedrace.trainers.command.trainer import Halt
from seedrace.trainers.info import describe
from seedrace.trainers.interface import CannotResume, Checkpoint, Interrupted, Killed, Notice, RunContext
from seedrace.trainers.run import TrainerRun, checkpoint_interval, storable

HANG_SECONDS = 2
"""A step that is still going this long after the timeout ends its process."""
CLOSE_SECONDS = 60
_PEER_DIED = re.compile(
    r"(closed|reset) by peer|gloo/transport|nccl(Remote|System)Error|communicator was aborted|Dist\w*Error"
)


class Stretch:
    """Call `step` until `paused`. Whatever happens to the run is sent to the driver, and never raised."""

    def __init__(self, worker: WorkerContext, task: Task, send: Callable[[Message], None]) -> None:
        self._worker, self._task, self._send, self._sweep = worker, task, send, worker.sweep
        self._stack, self._ending = ExitStack(), threading.Event()
        self._signal: StopSignal | None = None
        self._files: RunFiles | None = None
        self._run: TrainerRun | None = None
        self._gpu = GpuWatch(
            worker, lambda: self._tell(Noted(task.run, self.iteration, "shared_gpu", worker.label))
        )
        self._said: set[str] = set()
        self._earlier_children = process_tree.children()
        self._info = describe(worker.trainer_class)
        self._can_pause = self._info.can_pause(self._sweep.pause)
        self._can_save, self._restoring = True, False
        self._first_value = task.first_value or math.inf
        """The iteration at which the ranking metric was first finite."""
        self._seconds_before = self._began = self._saved_at = self._save_seconds = 0.0
        self.iteration = 0
        self.paused = False
        """The run has been given back to the driver."""
        self.error: str | None = None
        """Why it ended, if by an exception or a timeout."""
        self.reusable = True
        """Whether this process can take another run."""

    def stop(self, signal: StopSignal) -> None:
        """May be called from any thread."""
        self._signal = signal
        self._ending.set()

    def go_on(self, task: Task) -> None:
        """Past the rung at which the run paused."""
        self._task, self.paused = task, False
        if self._run and self._info.kind == "command":  # It was ended at the rung, and is built again.
            self._run.close()
            self._run = None
        else:
            self._start()

    def step(self) -> Reported | None:
        """One iteration, after building the trainer if need be. None if the run paused without one."""
        try:
            if self._files is None and not self._open():
                self.paused, self.reusable = True, False
                return None
            if self._run is None:
                self._restore()
            with suppress(Interrupted):
                return self._iterate()
            self._halt("cut" if self._signal == "drop" else "stop")
            self._release("cut" if self._signal == "drop" else "pending")
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            self._fail(error)
        return None

    def close(self) -> None:
        grace = self._sweep.stop.grace if self._sweep.stop else 0
        faulthandler.dump_traceback_later(CLOSE_SECONDS + grace, file=2, exit=True)
        try:
            if self._run:
                self.reusable &= self._run.reusable
                self._run.close()
        except (Exception, SystemExit):
            traceback.print_exc()
            self.reusable = False
        faulthandler.cancel_dump_traceback_later()
        self._run = None
        self._free_resources()
        self._stack.close()

    def _free_resources(self) -> None:
        if self._worker.device != "cpu" or process_tree.started_since(self._earlier_children):
            gc.collect()  # A DataLoader ends its own processes when it is collected.
            if left := process_tree.started_since(self._earlier_children):
                processes.end(left)
                self.reusable = False  # A pool that a module keeps would be broken for the next run.
            if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
                torch.cuda.empty_cache()

    def _open(self) -> bool:
        self._files = RunFiles(self._worker.store, self._task.run_id, self._worker.rank)
        self._stack.callback(self._files.close)
        self._stack.callback(self._files.publish)
        self._stack.enter_context(process_state.output_to(self._files.log))
        self._stack.enter_context(concealed_output(self._sweep.secrets))
        self._stack.enter_context(process_state.restored())
        return self._gpu.wait_for_memory(self._status, self._ending)

    def _restore(self) -> None:
        if self._info.kind == "command":
            self._restore_command()
        elif not self._restore_checkpoint():
            self._build(None)
        if not self._can_pause:
            self._cannot_pause()
        self._forget_later_values()
        self._saved_at = time.monotonic()

    def _restore_checkpoint(self) -> bool:
        """From the newest that is whole, if there is one."""
        run_id = self._task.run_id
        for saved in reversed(self._task.checkpoints):
            with saving.opened(self._worker, saved.path) as folder:
                if folder:
                    self.iteration, self._seconds_before = saved.iteration, saved.seconds
                    self._restoring = True
                    self._build(Checkpoint(folder, saved.iteration)).load(folder, saved.iteration)
                    self._restoring = False
                    return True
            self._warn(f"{run_id}'s checkpoint {saved.iteration} is damaged, so it went back further.")
        return False

    def _restore_command(self) -> None:
        """A command's checkpoints are among its own files, and its trainer chooses one."""
        assert self._files
        resume_from = None
        if self._task.checkpoints and self._sweep.resume:
            saved = self._task.checkpoints[-1]
            # The last iteration is reported again, since a script may still have its final files to write.
            self.iteration = min(saved.iteration, self._sweep.iterations - 1)
            self._seconds_before = saved.seconds
            resume_from = Checkpoint(self._files.folder, self.iteration)
        self._build(resume_from).trainer.attach(self._keep, was_discarded=self._task.was_discarded)

    def _keep(self, iteration: int | None, checkpoint: Path) -> None:
        assert self._files
        self._files.publish()
        if iteration is not None:
            self._tell(Saved(self._task.run, iteration, self._files.path_of(checkpoint), self._seconds))

    def _halt(self, reason: Halt) -> None:
        """Ends a command, which may use its grace to save."""
        if self._run and self._info.kind == "command":
            with saving.if_slow(lambda: self._status(SAVING)):
                self._run.trainer.halt(reason)

    def _forget_later_values(self) -> None:
        if self._first_value > self.iteration:
            self._first_value = math.inf

    def _build(self, resume_from: Checkpoint | None) -> TrainerRun:
        assert self._files
        worker = self._worker
        self._start()
        context = RunContext(
            seed=self._task.seed,
            iterations=self._sweep.iterations,
            folder=self._files.folder,
            until=self._task.until,
            resume_from=resume_from,
            device=worker.device,
            rank=worker.rank,
            world_size=worker.world_size,
            cpus=worker.cpus,
            base=worker.base,
            ending=self._ending,
            listener=self._note,
        )
        process_state.limit_threads(worker.cpus)
        self._run = TrainerRun(worker.trainer_class, self._sweep.secrets.fill(self._task.params), context)
        process_state.limit_threads(worker.cpus)
        return self._run

    def _start(self) -> None:
        worker = self._worker
        self._tell(
            Started(self._task.run, self.iteration, time.time(), worker.label, worker.node, worker.gpus)
        )
        self._began = time.monotonic()
        if timeout := self._sweep.timeout:
            # This watchdog is a C thread, so it fires even when the hung step holds the GIL.
            seconds = max(0, timeout - self._seconds) + HANG_SECONDS
            faulthandler.dump_traceback_later(seconds, file=2, exit=True)

    @property
    def _seconds(self) -> float:
        """How much of its timeout the run has used."""
        return self._seconds_before + time.monotonic() - self._began

    def _iterate(self) -> Reported | None:
        assert self._run
        if self.iteration == self._sweep.iterations:  # Its last checkpoint was recorded, and its end was not.
            self._release("finished")
            return None
        metrics = self._run.step()
        if self._run.iteration <= self.iteration:  # A script went on from an earlier place.
            self.iteration, self._seconds_before = self._run.iteration - 1, self._seconds
            self._forget_later_values()
            self._start()
        self.iteration = self._run.iteration
        for name in metrics.ignored:
            self._warn(f"The metric '{name}' is not a number, so it is not recorded.")
        values = self._gpu.readings() | metrics.values
        report = Reported(self._task.run, self.iteration, time.time(), values, metrics.provisional)
        self._tell(report)
        interval = checkpoint_interval(self._sweep.checkpoint_every, self._save_seconds)
        due = time.monotonic() - self._saved_at >= interval
        signal, failure, due = self._worker.gather((self._signal, self._check(report), due))[0]
        if failure:
            self._release("diverged" if failure.name == "diverged" else "failed", failure)
        elif signal == "drop":
            self._halt("cut")
            self._release("cut")
        else:
            self._save_or_pause(due, stopping=bool(signal))
        return report

    def _check(self, report: Reported) -> Failure | None:
        """NaN before the first finite value is no value yet: libraries give it until an episode ends."""
        metric, timeout = str(self._sweep.metric), self._sweep.timeout
        if metric in report.metrics and metric not in report.provisional:
            value = report.metrics[metric]
            if math.isinf(value) or (math.isnan(value) and self._first_value < self.iteration):
                return failures.diverged(metric, value, self.iteration)
            if math.isfinite(value):
                self._first_value = min(self._first_value, self.iteration)
        return failures.timed_out(timeout) if timeout and self._seconds > timeout else None

    def _save_or_pause(self, due: bool, stopping: bool) -> None:
        assert self._run
        finished = self.iteration == self._sweep.iterations
        waits = self._can_pause and self.iteration >= self._task.until
        if self._info.kind == "command":
            if finished or waits or stopping:
                self._halt("end" if finished else "rung" if waits else "stop")
        elif self._run.can_save:
            if self._can_save and (due or stopping or waits or finished):
                self._save()
        elif waits and not finished:
            self._warn("A run's report at a rung had no 'save', so the run trained on without waiting there.")
            self._cannot_pause()
        if finished:
            self._release("finished")
        elif stopping or (waits and self._can_pause):
            self._release("pending")

    def _save(self) -> None:
        assert self._run and self._files
        began = time.monotonic()
        with saving.if_slow(lambda: self._status(SAVING)):
            path = saving.save(self._worker, self._task.run_id, self._run)
            self._files.publish()
        if path:
            self._tell(Saved(self._task.run, self.iteration, path, self._seconds))
        else:
            self._warn("The trainer's save() wrote no file, so its runs are never paused, and cannot resume.")
            self._can_save = False
            self._cannot_pause()
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - began

    def _cannot_pause(self) -> None:
        self._can_pause = False
        self._tell(Noted(self._task.run, self.iteration, "cannot_pause", ""))

    def _release(self, state: RunState, failure: Failure | None = None) -> None:
        assert self._files
        faulthandler.cancel_dump_traceback_later()
        self._seconds_before, self.paused = self._seconds, True
        if state == "finished" and self._sweep.secrets and self._worker.rank == 0:
            given = {
                "command": self._sweep.command,
                "resume": self._sweep.resume,
                "params": self._task.params,
            }
            note_secrets(self._files.folder, self._sweep.secrets.telltales(given))
        self._files.publish()
        if state == "failed" and failure:
            self.error = failures.describe(failure)
        self._tell(Released(self._task.run, state, time.time(), failure))

    def _fail(self, error: BaseException) -> None:
        """Any rank may report a failure. The others are in a collective, and only Ray Train can end them."""
        faulthandler.cancel_dump_traceback_later()
        worker, task = self._worker, self._task
        with suppress(OSError, StorageError):
            print(storable(redact(traceback.format_exc())), file=sys.stderr, flush=True)
            if self._files:
                self._files.publish()
        log = worker.store.address(f"{checkpoints.run_path(task.run_id)}/{log_name(worker.rank)}")
        failure = failures.of_exception(error, self.iteration + 1, log, self._sweep.secrets)
        self.paused, self.reusable = True, self.reusable and failure.name == "diverged"
        if failure.name != "diverged" or worker.world_size > 1:
            self.error = failures.describe(failure)
        if storage_error := self._storage_error(error):
            self._send(Fatal(str(storage_error)))
        elif isinstance(error, CannotResume):
            self._send(Fatal(f"{task.run_id} cannot go on. {self._sweep.secrets.conceal(str(error))}"))
        elif worker.world_size > 1 and _PEER_DIED.search(repr(error)):
            self._send(Retry(failure.message))
        elif isinstance(error, Killed):
            self._send(Retry(failure.message, "killed"))
        elif self._restoring and failure.name == "exception":
            self._send(Retry(failures.describe(failure), "restore"))
        else:
            state: RunState = "diverged" if failure.name == "diverged" else "failed"
            self._send(Released(task.run, state, time.time(), failure))

    def _storage_error(self, error: BaseException) -> StorageError | None:
        """The error to stop the sweep with, if its folder is to blame and not the trainer."""
        store = self._worker.store
        try:
            store.check_in_place()
        except StorageError as gone:
            return gone
        if isinstance(error, OSError) and (
            not self._files or (is_disk_full(error) and has_no_room(self._files.folder))
        ):
            return store.error("write", "runs", error)
        return error if isinstance(error, StorageError) else None

    def _note(self, notice: Notice) -> None:
        text = storable(self._sweep.secrets.conceal(notice.text))
        self._tell(Noted(self._task.run, self.iteration, notice.kind, text, notice.metrics))

    def _status(self, text: str) -> None:
        self._note(Notice("status", text))

    def _warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._note(Notice("warning", text))

    def _tell(self, message: Message) -> None:
        if self._worker.rank == 0:
            self._send(message)
