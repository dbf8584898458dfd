"""Drives one session of a sweep on a connected cluster, until the race is over or has to stop."""

import math
import os
import time
import uuid
from collections.abc import Callable
from typing import Any

import ray

from seedrace.errors import InputError, SeedraceError
from seedrace.record.recorder import Recorder
from seedrace.record.store import StorageError
from seedrace.runtime import resources, tuner
from seedrace.runtime.cluster import Cluster, can_reach, on_node
from seedrace.runtime.dispatcher import Dispatcher
from seedrace.runtime.fleet import Fleet
from seedrace.runtime.interrupts import Interrupts
from seedrace.runtime.messages import Job, Lost, Order
from seedrace.runtime.post import Post
from seedrace.runtime.seat import unreachable
from seedrace.runtime.trainable import Worker
from seedrace.spec.sweep import Sweep

PULSE_SECONDS = 0.25
FLUSH_SECONDS = 1
SURVEY_SECONDS = 3
JOIN_SECONDS = 10
"""How long a cluster that is too small is given for its other nodes to join."""
GRACE_SECONDS = 30
"""How long halted runs are given to checkpoint, beyond a few of their iterations."""
FALSE_STARTS = 5

Progress = Callable[[str | None, int], None]
"""Told why runs are waiting, if they are, and how many workers are training."""


class Driver:
    def __init__(
        self,
        sweep: Sweep,
        recorder: Recorder,
        cluster: Cluster,
        interrupts: Interrupts,
        *,
        uses_gpu: bool,
        progress: Progress,
    ) -> None:
        self._sweep, self._recorder, self._cluster = sweep, recorder, cluster
        self._interrupts, self._uses_gpu, self._progress = interrupts, uses_gpu, progress
        self._dispatcher = Dispatcher(sweep, recorder)
        self._fleet = Fleet(self._dispatcher)
        self._post_name = f"seedrace-{uuid.uuid4().hex}"
        self._pulsed = self._flushed = self._surveyed = -math.inf
        self._deadline = math.inf
        self._false_starts = 0
        self._done = False

    def drive(self) -> None:
        """After `preflight`. Raises SeedraceError if the sweep cannot go on."""
        job = Job(
            sweep=self._sweep,
            out=self._recorder.store.uri,
            base=self._recorder.record.header.base,
            cwd=str(self._cluster.cwd),
            environment=self._cluster.user_environment,
            embedded=self._cluster.embedded,
        )
        here = {resources.NODE_LABEL: ray.get_runtime_context().get_node_id()}
        mailbox: Any = ray.remote(Post)
        self._post = mailbox.options(name=self._post_name, num_cpus=0, label_selector=here).remote(job)
        try:
            self._instruct()
            if not self._dispatcher.is_over and not self._interrupts.stop:
                tuner.fit(self, self._worker_class())
        finally:
            ray.kill(self._post)
        if self._dispatcher.error:
            raise self._dispatcher.error

    def _worker_class(self) -> type[Worker]:
        if self._sweep.resources.engine == "tune":
            return Worker
        from seedrace.runtime.train import TrainWorker

        return TrainWorker

    def preflight(self) -> None:
        """Refuse a cluster that can never run the sweep."""
        deadline = time.monotonic() + (0 if self._cluster.embedded else JOIN_SECONDS)
        while (nodes := self._survey()) and not self._fleet.capacity:
            if time.monotonic() > deadline:
                raise InputError(resources.refusal(self._sweep.resources, self._uses_gpu, nodes))
            time.sleep(0.5)
        store = self._recorder.store
        for node in nodes:
            usable = any(shape.room_on(node) for shape in self._fleet.capacity)
            if (
                node.labels
                and usable
                and not on_node(node.labels[resources.NODE_LABEL], can_reach, store.uri)
            ):
                raise InputError(unreachable(store, node.name))
        # A node that shares this disk has just unpacked the job's directory again, over the one we were in.
        os.chdir(self._cluster.cwd)

    def _survey(self) -> list[resources.Node]:
        asked = self._sweep.resources
        nodes = self._cluster.nodes(measure_cards=bool(asked.gpu_memory) or asked.engine == "train")
        self._fleet.capacity = resources.capacity(asked, self._uses_gpu, nodes)
        # Losing the GPU nodes must not move a sweep to the CPU, nor a new one move it half-way through.
        if self._fleet.capacity and asked.gpu is None and not asked.gpu_memory:
            settled = asked.model_copy(update={"gpu": next(iter(self._fleet.capacity)).gpu})
            self._sweep = self._sweep.model_copy(update={"resources": settled})
        self._surveyed = time.monotonic()
        return nodes

    def new_trial(self, trial_id: str) -> dict[str, Any] | str | None:
        # With no trial to watch Tune stops taking the pulse, and only asks for one every second.
        if not self._fleet.requests and self.pulse():
            return tuner.Searcher.FINISHED
        if shape := self._fleet.request(trial_id):
            address = ray.util.get_node_ip_address()
            return {"shape": shape, "post": self._post_name, "driver_node": f"node:{address}"}
        return None

    def keeps(self, trial_id: str) -> bool:
        self._listen()
        self._instruct()
        if self._dispatcher.is_over:
            self._pulsed = -math.inf
        return not self._fleet.release(trial_id)

    def lose(self, trial_id: str, reason: str) -> None:
        self._listen()
        self._false_starts = 0 if trial_id in self._dispatcher.workers else self._false_starts + 1
        if self._false_starts >= FALSE_STARTS:
            self._dispatcher.fail(
                SeedraceError(f"Workers die as they start: {reason.strip().splitlines()[-1]}")
            )
        self._dispatcher.hear(trial_id, Lost(reason))
        self._fleet.forget(trial_id)

    def pulse(self) -> bool:
        """Returns whether the session is done."""
        dispatcher, now = self._dispatcher, time.monotonic()
        if self._done or now - self._pulsed < PULSE_SECONDS:
            return self._done
        self._pulsed = now
        dispatcher.stopping |= self._interrupts.stop
        self._listen()
        self._instruct()
        if now - self._surveyed > SURVEY_SECONDS:
            self._survey()
        if now - self._flushed > FLUSH_SECONDS:
            self._flush()
        if dispatcher.stopping or dispatcher.is_over:
            slowest = max((worker.pace for worker in dispatcher.busy), default=0)
            self._deadline = min(self._deadline, now + GRACE_SECONDS + 3 * slowest)
            settled = all(worker.idle for worker in dispatcher.workers.values())
            self._done = settled or now > self._deadline or self._interrupts.abort
        if self._done:
            self._flush()
            self._post.deliver.remote([(worker, None) for worker in self._fleet.requests])
        return self._done

    def _listen(self) -> None:
        if self._dispatcher.workers or self._fleet.requests:
            for worker, message in ray.get(self._post.collect.remote()):
                if worker in self._fleet.requests:
                    self._dispatcher.hear(worker, message)

    def _instruct(self) -> None:
        instructions = list(self._dispatcher.instruct())
        # A decision is on disk before any run acts on it, so that it stands after a kill.
        if any(isinstance(instruction, Order) for _, instruction in instructions):
            self._flush()
        if instructions:
            self._post.deliver.remote(instructions)

    def _flush(self) -> None:
        self._flushed = time.monotonic()
        if self._interrupts.abort:
            return
        try:
            self._recorder.flush()
            self._progress(self._fleet.waiting, len(self._dispatcher.busy))
        except StorageError as error:
            self._dispatcher.fail(error)
