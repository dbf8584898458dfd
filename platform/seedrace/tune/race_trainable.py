"""The trainable of a race. Its checkpoints are the sweep folder's, and its results carry the run's events."""

import signal
import threading
import time
from dataclasses import dataclass
from typing import Any, Protocol

import ray

from seedrace.cluster.connection import held_gpu_ids
from seedrace.cluster.ray_internals import NO_RESULT
from seedrace.cluster.resources import ResourceRequest
from seedrace.errors import SeedraceError
from seedrace.execution.messages import Fatal, Job, Message, Retry, Task
from seedrace.execution.stretch import Stretch
from seedrace.execution.worker import WorkerContext, prepare_worker
from seedrace.race.events import Noted, Reported, Saved, Started
from seedrace.tune.channel import DRIVER, Channel
from seedrace.tune.trainables import RunTrainable, result_of

EVENTS = "seedrace"
"""The key of a result under which events travel. It is taken out before any callback of the user's."""
BATCH_SECONDS = 0.25
"""One call to Tune costs the driver about 3 ms, so it carries all the iterations of this long."""


@dataclass(frozen=True)
class Assignment:
    """What a trial needs besides its config, which holds only its run's params and seed."""

    job: Job
    task: Task
    request: ResourceRequest
    channel: Channel


@dataclass(frozen=True)
class Events:
    messages: list[Message]
    after_channel: bool
    """Earlier ones were posted to the channel, and must be read first."""
    paused: bool
    """The trial has nothing to do unless it is given a further task."""


class StretchLike(Protocol):
    paused: bool
    error: str | None
    reusable: bool

    def step(self) -> Reported | None: ...

    def go_on(self, task: Task) -> None: ...

    def close(self) -> None: ...


class RaceTrainable(RunTrainable):
    def setup(self, config: dict[str, Any]) -> None:
        super().setup(config)
        if self.is_actor():
            # Ray's handler raises SystemExit inside the trainer, where it would pass for the config's fault.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._worker: WorkerContext | None = None
        self._stretch: StretchLike | None = None
        self._unsent: list[Message] = []
        self._posted = False
        self._lock = threading.Lock()

    def assign(self, assignment: Assignment) -> None:
        """The scheduler calls this before the first step, and again when the run has passed a rung."""
        self.assignment = assignment
        if self._stretch:
            self._stretch.go_on(assignment.task)

    def step(self) -> dict[str, Any]:
        try:
            stretch = self._stretch = self._stretch or self.open_stretch()
        except SeedraceError as error:
            self.send(Fatal(str(error)))
            raise
        if not stretch.paused and (report := stretch.step()):
            return result_of(report.metrics, report.iteration, done=False)
        return dict(NO_RESULT)

    def train_buffered(self, *limits: Any) -> list[dict[str, Any]]:
        results, began = [], time.monotonic()
        while (result := self.train()) != NO_RESULT:
            assert self._stretch
            results.append(result)
            # Another iteration is begun only if it is likely to end in time.
            if self._stretch.paused or (time.monotonic() - began) * (1 + 1 / len(results)) > BATCH_SECONDS:
                break
        assert self._stretch
        if results:
            paused = self._stretch.paused and not self._stretch.error
            with self._lock:
                results[-1] = results[-1] | {EVENTS: Events(self._unsent, self._posted, paused)}
                self._unsent, self._posted = [], False
            return results
        self._post()
        if self._stretch.error:
            raise SeedraceError(self._stretch.error)
        return [result]

    def open_stretch(self) -> StretchLike:
        assignment, node = self.assignment, ray.get_runtime_context().get_node_id()
        self._worker = self._worker or prepare_worker(
            assignment.job, held_gpu_ids(), assignment.request.gpu, node
        )
        stretch = Stretch(self._worker, assignment.task, self.send)
        self._closing.callback(assignment.channel.listen(self.trial_id, stretch.stop).set)
        return stretch

    def send(self, message: Message) -> None:
        """With the next result, or at once if the driver should know before this call returns."""
        with self._lock:
            self._unsent.append(message)
        status = isinstance(message, Noted) and message.topic in ("status", "cannot_pause")
        # A script may save many times within one iteration, and each save gives it new retries.
        script_saved = isinstance(message, Saved) and bool(self.assignment.job.sweep.command)
        if status or script_saved or isinstance(message, Started | Fatal | Retry):
            self._post()

    def close_run(self) -> None:
        super().close_run()
        stretch, self._stretch = self._stretch, None
        if stretch:
            stretch.close()
            self.reusable &= stretch.reusable
        self._unsent, self._posted = [], False

    def _post(self) -> None:
        with self._lock:
            messages, self._unsent, self._posted = self._unsent, [], True
            self.assignment.channel.post(DRIVER, self.trial_id, messages)
