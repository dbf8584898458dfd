"""Runs on Ray Train: one `fit()` for each order, so that nothing ever interrupts Train.

Stopping Train from outside can leak its placement group. A halt goes to rank 0 through the mailbox
instead, and every rank returns from its loop.
"""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray.train
import torch.distributed as dist
from ray import tune
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from seedrace.errors import SeedraceError
from seedrace.record.events import Noted
from seedrace.runtime.messages import Fatal, Idle, Lost, Order
from seedrace.runtime.post import Line
from seedrace.runtime.runner import Runner
from seedrace.runtime.seat import take_seat
from seedrace.runtime.trainable import Worker


class TrainWorker(Worker):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """Train makes a placement group of its own. A CPU held here could be one that its ranks need."""
        return tune.PlacementGroupFactory([{config["driver_node"]: 0.001}])

    def prepare(self) -> None:
        """The ranks take their seats afresh for each order."""

    def carry_out(self, order: Order) -> Idle:
        line, shape, ranks = self.line, self.shape, self.job.sweep.resources.workers
        line.send(Noted(order.run, 0, "status", f"waiting for Ray Train to start {ranks} x ({shape})"))
        backend = "nccl" if shape.gpu and not shape.declared_only else "gloo"
        with tempfile.TemporaryDirectory(prefix="seedrace-") as folder:
            local = LoopbackConfig(backend=backend, rendezvous=f"{folder}/ranks")
            trainer = TorchTrainer(
                lambda: _on_each_rank(line, order, shape.gpu),
                torch_config=local if self.job.embedded else TorchConfig(backend=backend),
                scaling_config=ray.train.ScalingConfig(  # type: ignore[call-arg]  # mypy sees Train V1.
                    num_workers=ranks,
                    use_gpu=shape.gpu > 0,
                    resources_per_worker=shape.bundle,
                    label_selector=dict(shape.labels) or None,
                ),
                run_config=ray.train.RunConfig(
                    name=f"{order.run_id}-{Path(folder).name}", storage_path=folder
                ),
            )
            try:
                trainer.fit()
            except ray.train.TrainingFailedError as error:
                line.send(Lost(str(error)))  # The driver ignores this if a rank has named the failure.
        return Idle()


def _on_each_rank(line: Line, order: Order, gpu_share: float) -> None:
    job = line.job()
    try:
        seat = take_seat(job, gpu_share)
    except SeedraceError as error:
        line.send(Fatal(str(error)))
        raise
    runner = Runner(
        job, replace(seat, rank=dist.get_rank(), world_size=dist.get_world_size(), gather=_gather), line
    )
    runner.carry_out(order)
    runner.close()


def _gather(value: Any) -> list[Any]:
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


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
        worker_group.execute(_join, backend_config.backend, backend_config.rendezvous)


def _join(backend: str, rendezvous: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    dist.init_process_group(backend, init_method=f"file://{rendezvous}", rank=rank, world_size=size)
