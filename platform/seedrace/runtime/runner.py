"""Carries out orders in a worker process: builds the trainer, steps it, checkpoints it and reports."""

import faulthandler
import gc
import math
import os
import re
import sys
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seedrace.race.state import RunState
from seedrace.record import checkpoints
from seedrace.record.events import Failure, Noted, Released, Reported, Saved, Started
from seedrace.record.runfiles import RunFiles, log_name
from seedrace.record.store import StorageError, is_disk_full
from seedrace.redaction import redact
from seedrace.runtime import outcomes
from seedrace.runtime.messages import Fatal, Halt, Idle, Job, Order
from seedrace.runtime.post import Line
from seedrace.runtime.seat import Seat
from seedrace.trainers.interface import Notice, RunContext
from seedrace.trainers.registry import typed_params

GPU_PATIENCE_SECONDS = 20
"""After this the run is handed back, in case another worker's card has room."""
HANG_SECONDS = 2
"""A step that is still going this long after the timeout ends its process."""
CLOSE_SECONDS = 60
_PEER_DIED = re.compile(r"(closed|reset) by peer|gloo/transport|ncclRemoteError|DistNetworkError")


@dataclass
class LiveRun:
    order: Order
    files: RunFiles
    trainer: Any = None
    iteration: int = 0
    saved: Saved | None = None
    """The checkpoint that it was loaded from, or wrote last."""
    rebuild_seconds: float = 0
    save_seconds: float = 0
    said: set[str] = field(default_factory=set)


class Runner:
    def __init__(self, job: Job, seat: Seat, line: Line) -> None:
        self._sweep, self._seat, self._line = job.sweep, seat, line
        self._live: LiveRun | None = None
        self._reusable = True
        self._clock_origin = self._card_read_at = 0.0

    def carry_out(self, order: Order) -> Idle:
        """Afterwards the trainer is kept if the run can go on, since it may well be ordered next."""
        try:
            if self._live and [self._live.saved] != order.checkpoints[-1:]:
                self.close()
            if self._live or self._wait_for_gpu_memory(order):
                self._attempt(order)
        except OSError as error:
            self._line.send(Fatal(str(self._seat.store.error("write", "runs", error))))
            raise
        except StorageError as error:
            self._line.send(Fatal(str(error)))
            raise
        if not self._live:
            return Idle(reusable=self._reusable)
        return Idle(order.run, self._live.rebuild_seconds, getattr(self._live.trainer, "reusable", True))

    def close(self) -> None:
        live, self._live = self._live, None
        if live is None:
            return
        self._reusable &= getattr(live.trainer, "reusable", True)
        faulthandler.dump_traceback_later(CLOSE_SECONDS, file=2, exit=True)
        try:
            if hasattr(live.trainer, "close"):
                live.trainer.close()
        except (Exception, SystemExit):
            traceback.print_exc()
            self._reusable = False
        faulthandler.cancel_dump_traceback_later()
        live.files.publish()
        live.files.close()
        live.trainer = None
        if self._seat.device != "cpu":
            gc.collect()
            sys.modules["torch"].cuda.empty_cache()

    def _attempt(self, order: Order) -> None:
        live = self._live or LiveRun(order, RunFiles(self._seat.store, order.run_id, self._seat.rank))
        self._live, live.order = live, order
        with _output_to(live.files.log):
            try:
                if live.trainer is None:
                    self._build(live)
                else:
                    self._start(live)
                state, failure = self._train(live)
            except (Exception, SystemExit) as error:
                self._fail(live, error)
                return
            finally:
                faulthandler.cancel_dump_traceback_later()
            live.files.publish()
            # Before closing: a simulator that hangs or crashes then costs a worker, and not the run.
            self._tell(Released(order.run, state, time.time(), failure))
            if state != "pending":
                self.close()

    def _fail(self, live: LiveRun, error: BaseException) -> None:
        several = self._seat.world_size > 1
        if (
            isinstance(error, StorageError)
            or is_disk_full(error)
            or (several and _PEER_DIED.search(repr(error)))
        ):
            raise error
        print(redact(traceback.format_exc()), file=sys.stderr, flush=True)
        log = self._seat.store.address(
            f"{checkpoints.run_path(live.order.run_id)}/{log_name(self._seat.rank)}"
        )
        failure = outcomes.failure_of(error, log)
        live.files.publish()
        self._line.send(Released(live.order.run, "failed", time.time(), failure))
        if several:  # The other ranks are waiting in a collective, and only Ray Train can end them.
            raise error
        # A CUDA error outlasts its run, and a half-built simulator cannot be closed.
        self._reusable &= self._seat.device == "cpu" and live.trainer is not None
        self.close()

    def _wait_for_gpu_memory(self, order: Order) -> bool:
        seat, deadline = self._seat, time.monotonic() + GPU_PATIENCE_SECONDS
        while True:
            shortages = [text for text in seat.gather(seat.shortage(self._sweep.resources.gpu_bytes)) if text]
            if not shortages:
                return True
            halt = self._tell(Noted(order.run, 0, "status", shortages[0]))
            if seat.gather(bool(halt) or time.monotonic() > deadline)[0]:
                return False
            time.sleep(1)

    def _build(self, live: LiveRun) -> None:
        """From the newest checkpoint that is whole on every rank, or else from the start."""
        seat, began = self._seat, time.monotonic()
        for saved in reversed(live.order.checkpoints):
            own = checkpoints.rank_path(saved.path, seat.rank)
            # A sweep may resume with more ranks than it was saved with.
            with checkpoints.opened(seat.store, own if seat.store.names(own) else saved.path) as folder:
                if all(seat.gather(folder is not None)):
                    live.iteration, live.saved = saved.iteration, saved
                    self._construct(live)
                    live.trainer.load(folder)
                    break
            self._warn(
                live,
                f"{live.order.run_id}'s checkpoint {saved.iteration} is damaged, so it went back further.",
            )
        else:
            self._construct(live)
        live.rebuild_seconds = time.monotonic() - began

    def _construct(self, live: LiveRun) -> None:
        seat = self._seat
        self._start(live)
        if seat.gpu_share and seat.device == "cpu":
            self._warn(live, "Ray assigned a GPU that torch cannot see, so runs trained on the CPU.")
        context = RunContext(
            seed=live.order.seed,
            iterations=self._sweep.iterations,
            folder=live.files.folder,
            device=seat.device,
            rank=seat.rank,
            world_size=seat.world_size,
            cpus=seat.cpus,
            base=seat.base,
            listener=lambda notice: self._pass_on(live, notice),
        )
        seat.limit_threads()
        live.trainer = seat.trainer_class(typed_params(seat.trainer_class, live.order.params), context)
        seat.limit_threads()

    def _start(self, live: LiveRun) -> None:
        self._tell(Started(live.order.run, live.iteration, time.time(), self._seat.label))
        self._clock_origin = time.monotonic() - (live.saved.seconds if live.saved else 0)
        if timeout := self._sweep.timeout:
            # This watchdog is a C thread, so it fires even when the hung step holds the GIL.
            seconds = max(0, timeout - self._seconds) + HANG_SECONDS
            faulthandler.dump_traceback_later(seconds, file=2, exit=True)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._clock_origin

    def _train(self, live: LiveRun) -> tuple[RunState, Failure | None]:
        sweep, saved_at = self._sweep, time.monotonic()
        while live.iteration < live.order.until:
            live.iteration += 1
            halt, failure = self._step(live)
            every = sweep.checkpoint_every or max(5, 100 * live.save_seconds)
            due = time.monotonic() - saved_at >= every or live.iteration == live.order.until
            halt, failure, due = self._seat.gather((halt, failure, due))[0]
            if failure:
                return "diverged" if failure.name == "diverged" else "failed", failure
            if halt == "drop":
                return "cut", None
            if due or halt:
                self._save(live)
                saved_at = time.monotonic()
            if halt:
                break
        return "finished" if live.iteration == sweep.iterations else "pending", None

    def _step(self, live: LiveRun) -> tuple[Halt | None, Failure | None]:
        metrics, provisional, others = outcomes.clean_metrics(live.trainer.step())
        for name in others:
            self._warn(live, f"The metric '{name}' is not a number, so it is not recorded.")
        halt = self._tell(
            Reported(
                live.order.run, live.iteration, time.time(), self._read_card(live) | metrics, provisional
            )
        )
        metric, timeout = str(self._sweep.metric), self._sweep.timeout
        if not math.isfinite(metrics.get(metric, 0)) and metric not in provisional:
            return halt, outcomes.diverged(metric, metrics[metric], live.iteration)
        return halt, outcomes.timed_out(timeout) if timeout and self._seconds > timeout else None

    def _read_card(self, live: LiveRun) -> dict[str, float]:
        card = self._seat.card
        if card is None or (live.iteration > 1 and time.monotonic() - self._card_read_at < 1):
            return {}
        self._card_read_at = time.monotonic()
        if "shared" not in live.said and card.is_shared():
            live.said.add("shared")
            self._tell(Noted(live.order.run, live.iteration, "shared_gpu", self._seat.label))
        return card.metrics()

    def _save(self, live: LiveRun) -> None:
        seat, began = self._seat, time.monotonic()
        path = checkpoints.checkpoint_path(
            live.order.run_id, live.iteration, seat.gather(uuid.uuid4().hex[:6])[0]
        )
        # Rank 0 goes first: the other ranks' folders lie inside its own, and are not in its manifest.
        for turn in (seat.rank == 0, seat.rank > 0):
            if turn:
                checkpoints.save(seat.store, checkpoints.rank_path(path, seat.rank), live.trainer.save)
            seat.gather(None)
        live.files.publish()
        live.saved = Saved(live.order.run, live.iteration, path, self._seconds)
        live.save_seconds = time.monotonic() - began
        self._tell(live.saved)

    def _pass_on(self, live: LiveRun, notice: Notice) -> None:
        self._tell(Noted(live.order.run, live.iteration, notice.kind, str(notice.text), notice.metrics))

    def _warn(self, live: LiveRun, text: str) -> None:
        if text not in live.said:
            live.said.add(text)
            self._pass_on(live, Notice("warning", text))

    def _tell(self, event: Started | Reported | Saved | Noted | Released) -> Halt | None:
        return self._line.send(event) if self._seat.rank == 0 else None


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """By file descriptor, which catches what simulators print from C too."""
    before = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        for descriptor in before:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        for descriptor, original in before.items():
            os.dup2(original, descriptor)
            os.close(original)
