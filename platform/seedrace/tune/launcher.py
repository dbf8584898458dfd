"""Runs a race as Tune trials on a connected cluster. Each trial is one run, with its resource request."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from ray import tune
from ray.exceptions import RayError

from seedrace import offline
from seedrace.cluster import ray_internals, resources
from seedrace.cluster.connection import Cluster, can_reach, on_node
from seedrace.errors import InputError
from seedrace.execution.controller import Controller
from seedrace.execution.messages import Job
from seedrace.execution.slots import MAX_PENDING, Slots
from seedrace.execution.stretch import CLOSE_SECONDS
from seedrace.execution.worker import unreachable
from seedrace.scratch import scratch_folder
from seedrace.storage.store import Store
from seedrace.tune.channel import Channel
from seedrace.tune.race_trainable import RaceTrainable
from seedrace.tune.scheduler import RaceCallback, RaceScheduler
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


class TuneLauncher:
    def __init__(
        self, job: Job, cluster: Cluster, callbacks: Sequence[tune.Callback], *, uses_gpu: bool
    ) -> None:
        self._job, self._cluster, self._callbacks, self._uses_gpu = job, cluster, callbacks, uses_gpu
        self._store, self._asked, self._slots = Store(job.out), job.sweep.resources, Slots()
        self._polled = self._inspected = -math.inf

    def preflight(self) -> None:
        """Refuse a cluster that can never run the sweep."""
        asked = self._asked
        deadline = time.monotonic() + (0 if self._cluster.embedded else JOIN_SECONDS)
        while (nodes := self._inspect()) and not self._slots.capacity:
            if time.monotonic() > deadline:
                raise InputError(resources.refusal(asked, self._uses_gpu, nodes))
            time.sleep(0.5)
        self._cluster.warnings += filter(None, [resources.warning(asked, self._uses_gpu, nodes)])
        store = self._store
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

    def run(self, controller: Controller) -> None:
        """After `preflight`."""
        self._controller = controller
        controller.tick()
        if controller.is_done:
            return
        for text in self._cluster.warnings:
            controller.warn(text)
        channel = Channel()
        self._scheduler = RaceScheduler(self._job, controller, self._slots, channel)
        self._fit(self._callbacks)
        channel.clear()

    def _fit(self, callbacks: Sequence[tune.Callback]) -> None:
        searcher, store = RaceSearcher(self._controller, self._slots), self._store
        with (
            scratch_folder() as scratch,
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
                    storage_path=kept if callbacks else str(scratch),
                    callbacks=[RaceCallback(self._scheduler, self._turn), *callbacks],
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

    def _turn(self) -> None:
        """The driver's main loop: Tune calls this at the start of each turn of its own."""
        controller = self._controller
        self._poll()
        # With no live trial and no room for one, Tune would wait inside its turn and not call this again.
        while not (controller.attempts or controller.is_done or self._slots.free_request()):
            time.sleep(POLL_SECONDS)
            self._poll()
        if controller.is_done:
            controller.flush()
            self._wait_for_closing()

    def _poll(self) -> None:
        controller, now = self._controller, time.monotonic()
        self._scheduler.drop_refused()
        if now - self._polled > POLL_SECONDS:
            self._polled = now
            self._cluster.check_head()
            controller.waiting = self._slots.waiting(
                has_ready_run=not self._slots.capacity and controller.has_work
            )
            controller.tick()
            self._scheduler.poll(abort=controller.is_aborting)
            if now - self._inspected > INSPECT_SECONDS:
                self._inspect()

    def _wait_for_closing(self) -> None:
        deadline = time.monotonic() + CLOSE_SECONDS + 5
        while not self._scheduler.wait_for_closing(0.2):
            if self._controller.is_aborting or time.monotonic() > deadline:
                return
