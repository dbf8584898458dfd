"""Drives one session of a sweep on a connected cluster, until the race is over or has to stop."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ray import tune
from ray.exceptions import RayError

from seedrace import offline
from seedrace.cluster import ray_internals, resources
from seedrace.cluster.connection import Cluster, can_reach, on_node
from seedrace.errors import InputError
from seedrace.execution.coordinator import Coordinator
from seedrace.execution.interrupts import Interrupts
from seedrace.execution.messages import Job
from seedrace.execution.slots import MAX_PENDING, Slots
from seedrace.execution.stretch import CLOSE_SECONDS
from seedrace.execution.worker import unreachable
from seedrace.storage.recorder import Recorder
from seedrace.storage.store import StorageError
from seedrace.tune.channel import Channel
from seedrace.tune.race_trainable import RaceTrainable
from seedrace.tune.scheduler import RaceScheduler, SchedulerCallback
from seedrace.tune.searcher import RaceSearcher

POLL_SECONDS = 0.25
INSPECT_SECONDS = 3
JOIN_SECONDS = 10
"""How long a cluster that is too small is given for its other nodes to join."""

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(MAX_PENDING + 1),
    "TUNE_RESULT_BUFFER_LENGTH": "1000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",
    "TUNE_GLOBAL_CHECKPOINT_S": "30",  # How often the files of callbacks are copied to the sweep folder.
    "TUNE_STATE_REFRESH_PERIOD": "1000000",  # The driver reads the nodes itself, once the head answers.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",  # Or Tune itself would start a drained trial again.
}

Progress = Callable[[str | None, int], None]
"""Told why runs are waiting, if they are, and how many are training."""


class Driver:
    def __init__(
        self,
        job: Job,
        recorder: Recorder,
        cluster: Cluster,
        interrupts: Interrupts,
        *,
        uses_gpu: bool,
        progress: Progress,
    ) -> None:
        self._job, self._recorder, self._cluster = job, recorder, cluster
        self._interrupts, self._uses_gpu, self._progress = interrupts, uses_gpu, progress
        self._asked, self._slots = job.sweep.resources, Slots()
        self._polled = self._shown = self._inspected = -math.inf

    def preflight(self) -> None:
        """Refuse a cluster that can never run the sweep."""
        asked = self._asked
        deadline = time.monotonic() + (0 if self._cluster.embedded else JOIN_SECONDS)
        while (nodes := self._inspect()) and not self._slots.capacity:
            if time.monotonic() > deadline:
                raise InputError(resources.refusal(asked, self._uses_gpu, nodes))
            time.sleep(0.5)
        self._cluster.warnings += filter(None, [resources.warning(asked, self._uses_gpu, nodes)])
        store = self._recorder.store
        for node in nodes:
            if (
                node.is_live
                and node.labels
                and any(request.room_on(node) for request in self._slots.capacity)
            ):
                with suppress(RayError):  # It has just died, and Ray still lists it.
                    if not on_node(node.labels[resources.NODE_LABEL], can_reach, store.uri):
                        raise InputError(unreachable(store, node.name))
        # A node that shares this disk has just unpacked the job's directory again, over the one we were in.
        os.chdir(self._cluster.cwd)

    def drive(self, callbacks: Sequence[tune.Callback]) -> None:
        """After `preflight`. Raises SeedraceError if the sweep cannot go on."""
        self._coordinator = coordinator = Coordinator(self._job.sweep, self._recorder)
        if coordinator.is_over or self._interrupts.stop:
            return
        for text in self._cluster.warnings:
            coordinator.warn(text)
        channel = Channel()
        self._scheduler = RaceScheduler(self._job, coordinator, self._slots, channel, self._flush)
        self._fit(callbacks)
        channel.clear()
        if coordinator.error:
            raise coordinator.error

    def _fit(self, callbacks: Sequence[tune.Callback]) -> None:
        searcher, store = RaceSearcher(self._coordinator, self._slots, self._poll), self._recorder.store
        with (
            tempfile.TemporaryDirectory(prefix="seedrace-") as scratch,
            offline.variables(_TUNE_SETTINGS),
            ray_internals.tune_for_a_race(),
        ):
            kept = str(store.local / "tune") if store.local else None  # None is Tune's own ~/ray_results.
            tune.Tuner(
                self._trainable(),
                tune_config=tune.TuneConfig(
                    num_samples=-1,
                    search_alg=searcher,
                    scheduler=self._scheduler,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    name=time.strftime("%Y-%m-%d_%H-%M-%S"),
                    storage_path=kept if callbacks else scratch,
                    callbacks=[SchedulerCallback(self._scheduler), *callbacks],
                    verbose=0,
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()

    def _trainable(self) -> type[RaceTrainable]:
        if self._asked.engine == "tune":
            return RaceTrainable
        from seedrace.tune.train import TrainRaceTrainable

        return TrainRaceTrainable

    def _inspect(self) -> list[resources.Node]:
        asked = self._asked
        nodes = self._cluster.nodes(measure_cards=bool(asked.gpu_memory) or asked.engine == "train")
        self._slots.capacity = resources.capacity(asked, self._uses_gpu, nodes)
        # Losing the GPU nodes must not move a sweep to the CPU, nor a new one move it half-way through.
        if self._slots.capacity and asked.gpu is None and not asked.gpu_memory:
            self._asked = asked.model_copy(update={"gpu": next(iter(self._slots.capacity)).gpu})
        self._inspected = time.monotonic()
        return nodes

    def _poll(self) -> bool:
        """Returns whether the session is done."""
        coordinator, now = self._coordinator, time.monotonic()
        self._scheduler.drop_refused()
        if now - self._polled > POLL_SECONDS:
            self._polled = now
            self._cluster.check_head()
            coordinator.stopping |= self._interrupts.stop
            self._scheduler.poll(abort=self._interrupts.abort)
            if now - self._inspected > INSPECT_SECONDS:
                self._inspect()
            if now - self._shown > self._recorder.store.write_seconds:
                self._shown = now
                self._flush()
                self._show_progress()
        if coordinator.attempts or not (coordinator.stopping or coordinator.is_over):
            return False
        self._flush()
        deadline = now + CLOSE_SECONDS + 5
        while not self._scheduler.wait_for_closing(0.2) and not self._interrupts.abort:
            if time.monotonic() > deadline:
                break
        return True

    def _flush(self) -> None:
        self._coordinator.has_new_decisions = False
        self._write(self._recorder.flush)

    def _show_progress(self) -> None:
        coordinator = self._coordinator
        waiting = self._slots.waiting(has_ready_run=coordinator.next_run() is not None)
        self._write(lambda: self._progress(waiting, len(coordinator.training)))

    def _write(self, write: Callable[[], None]) -> None:
        try:
            if not self._interrupts.lost_folder:
                write()
        except StorageError as error:
            self._coordinator.fail(error)
