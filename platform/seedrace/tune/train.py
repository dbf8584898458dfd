"""A race's runs on Ray Train: one `fit()` for each stretch, so that nothing ever interrupts Train.

Stopping Train from outside can leak its placement group. The stop signal goes to rank 0 through the
channel instead, and every rank returns from its loop.
"""

import os
from collections import deque
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from seedrace.cluster import ray_internals
from seedrace.cluster.connection import held_gpu_ids
from seedrace.errors import SeedraceError
from seedrace.execution import failures, process_tree
from seedrace.execution.messages import Fatal, Message, Retry, Task
from seedrace.execution.stretch import Stretch
from seedrace.execution.worker import prepare_worker
from seedrace.race.events import Noted, Reported
from seedrace.scratch import scratch_folder
from seedrace.trainers.parallel import gather
from seedrace.tune.channel import POLL_SECONDS
from seedrace.tune.race_trainable import Assignment, RaceTrainable, StretchLike

COLLECTIVE_SECONDS = 3600
"""Ranks wait in a collective for the slowest one's save. NCCL's own limit is 10 minutes."""


class TrainRaceTrainable(RaceTrainable):
    def open_stretch(self) -> StretchLike:
        return TrainStretch(self.assignment, self.trial_id, self.send)


class TrainStretch:
    """Stands in the trial for the ranks' stretches. `fit()` runs in a thread, and `step` reads the ranks."""

    reusable = True

    def __init__(self, assignment: Assignment, trial: str, send: Callable[[Message], None]) -> None:
        self._assignment, self._trial, self._send = assignment, trial, send
        self._received: deque[Message] = deque()
        self._executor = futures.ThreadPoolExecutor(1)
        self.error: str | None = None
        self.go_on(assignment.task)

    def go_on(self, task: Task) -> None:
        self._assignment, self.paused = replace(self._assignment, task=task), False
        ranks, request = self._assignment.job.sweep.resources.workers, self._assignment.request
        self._send(Noted(task.run, 0, "status", f"waiting for Ray Train to start {ranks} x ({request})"))
        self._fit = self._executor.submit(_fit, self._assignment, self._trial)

    def step(self) -> Reported | None:
        """The last iteration is held back until `fit()` has returned, and so has freed its GPUs."""
        report, until = None, self._assignment.task.until
        while self._receive(wait=report is None or report.iteration == until):
            if isinstance(message := self._received[0], Reported):
                if report:
                    break
                report = message
            self._send(self._received.popleft())
        return report

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def _receive(self, *, wait: bool) -> bool:
        """Whether there is a message. There is none once the ranks have ended and all theirs are read."""
        while wait and not self._received and not self.paused:
            ended = bool(futures.wait([self._fit], POLL_SECONDS).done)
            self._received += (message for _, message in self._assignment.channel.collect(self._trial))
            self.paused = ended and not self._received
            if self.paused and (error := self._fit.exception()):
                self.error = failures.last_lines(str(error))
                self._send(Retry(str(error)))  # The driver ignores it if a rank has named the failure.
        return bool(self._received)


def _fit(assignment: Assignment, trial: str) -> None:
    with scratch_folder() as folder:
        _trainer(assignment, trial, str(folder)).fit()


def _trainer(assignment: Assignment, trial: str, folder: str) -> TorchTrainer:
    request = assignment.request
    # With gloo beside NCCL, the ranks' small messages stay off the GPU.
    backend = "cpu:gloo,cuda:nccl" if request.gpu and not request.declared_only else "gloo"
    settings: dict[str, Any] = {"backend": backend, "timeout_s": COLLECTIVE_SECONDS}
    local = LoopbackConfig(**settings, rendezvous=f"{folder}/ranks")
    # Train would call the loop again after a pre-emption, with the checkpoints that the run began with.
    no_retries = ray.train.FailureConfig(max_preemption_failures=0)  # type: ignore[call-arg]
    return TorchTrainer(
        lambda: _on_each_rank(assignment, trial),
        torch_config=local if assignment.job.embedded else TorchConfig(**settings),
        scaling_config=ray.train.ScalingConfig(  # type: ignore[call-arg]  # mypy sees Train V1.
            num_workers=assignment.job.sweep.resources.workers,
            use_gpu=request.gpu > 0,
            resources_per_worker=request.bundle,
            label_selector=dict(request.labels) or None,
        ),
        run_config=ray.train.RunConfig(
            name=f"{assignment.task.run_id}-{Path(folder).name}",
            storage_path=folder,
            failure_config=no_retries,
        ),
    )


def _on_each_rank(assignment: Assignment, trial: str) -> None:
    def send(message: Message) -> None:
        assignment.channel.post(trial, trial, [message], dist.get_rank())

    process_tree.start_reaper()
    node = ray.get_runtime_context().get_node_id()
    try:
        worker = prepare_worker(assignment.job, held_gpu_ids(), assignment.request.gpu, node)
    except SeedraceError as error:
        send(Fatal(str(error)))
        raise
    worker = replace(worker, rank=dist.get_rank(), world_size=dist.get_world_size(), gather=gather)
    stretch = Stretch(worker, assignment.task, send)
    assignment.channel.listen(trial, stretch.stop)
    while not stretch.paused:
        stretch.step()
    if stretch.error:  # The other ranks may be waiting in a collective, and only Ray Train can end them.
        raise SeedraceError(stretch.error)
    stretch.close()


@dataclass
class LoopbackConfig(TorchConfig):
    """Ranks on one machine meet through a file, because torch's TCP store listens on every interface."""

    rendezvous: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _LoopbackBackend


class _LoopbackBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        ray_internals.on_train_workers(worker_group, _join, backend_config.backend, backend_config.rendezvous)


def _join(backend: str, rendezvous: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    timeout = timedelta(seconds=COLLECTIVE_SECONDS)
    dist.init_process_group(backend, f"file://{rendezvous}", timeout, rank=rank, world_size=size)
