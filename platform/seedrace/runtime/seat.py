"""Where a worker process sits: its environment, its threads and its device."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from seedrace.errors import SeedraceError
from seedrace.offline import set_variables
from seedrace.record import header
from seedrace.record.store import Store
from seedrace.runtime.gpu import Card
from seedrace.runtime.messages import Job
from seedrace.trainers.registry import find_trainer


@dataclass(frozen=True)
class Seat:
    trainer_class: Any
    base: Path
    store: Store
    cpus: int
    device: str
    """For torch."""
    label: str
    """For people: the host, and the card if there is one."""
    card: Card | None
    gpu_share: float
    rank: int = 0
    world_size: int = 1
    gather: Callable[[Any], list[Any]] = lambda value: [value]
    """Every rank's value, on every rank."""

    def shortage(self, wanted_bytes: int | None) -> str | None:
        """Why a run cannot start on this seat's card yet."""
        reason = self.card.shortage(wanted_bytes, self.gpu_share) if self.card else None
        return reason and f"{reason} ({self.label})"

    def limit_threads(self) -> None:
        """Reaches only the libraries that are loaded; later ones follow Ray's OMP_NUM_THREADS."""
        threadpool_limits(self.cpus)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(self.cpus)


def take_seat(job: Job, gpu_share: float) -> Seat:
    """Raises SeedraceError if this node cannot run the sweep."""
    set_variables(job.environment)
    base = _enter_working_directory(job)
    store, host = Store(job.out), socket.gethostname()
    if store.read(header.FILE) is None:
        raise SeedraceError(unreachable(store, host))
    gpu_ids = [str(gpu_id) for gpu_id in ray.get_gpu_ids()]
    if gpu_ids:
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # NVML's order.
    node = "" if job.embedded else f"/{ray.get_runtime_context().get_node_id()[:4]}"
    return Seat(
        trainer_class=find_trainer(job.sweep.trainer, base),
        base=base,
        store=store,
        cpus=max(1, int(job.sweep.resources.cpu)),
        device=_torch_device(gpu_ids[0], job.sweep.resources.gpu_bytes) if gpu_ids else "cpu",
        label=f"{host}{node} {'GPU ' + ','.join(gpu_ids) if gpu_ids else 'CPU'}",
        card=Card.find(gpu_ids[0]) if gpu_ids else None,
        gpu_share=gpu_share,
    )


def unreachable(store: Store, host: str) -> str:
    return (
        f"Node {host} cannot reach {store}, so checkpoints written there would be lost. "
        "Give --out a shared path that every node mounts, or s3://bucket/folder."
    )


def _enter_working_directory(job: Job) -> Path:
    """Work where the driver does. Returns the sweep file's folder as this node sees it.

    A job's uploaded directory has another path on each node, and a worker starts in its own copy.
    """
    for folder in (os.environ.get("TUNE_ORIG_WORKING_DIR"), job.cwd):
        with suppress(OSError):
            os.chdir(folder or ".")
    base = Path(job.base)
    return Path.cwd() / base.relative_to(job.cwd) if base.is_relative_to(job.cwd) else base


def _torch_device(gpu_id: str, cap_bytes: int | None) -> str:
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    index = visible.index(gpu_id) if gpu_id in visible else 0
    if index >= torch.cuda.device_count():
        return "cpu"
    torch.cuda.set_device(index)
    if cap_bytes:
        total = torch.cuda.get_device_properties(index).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, cap_bytes / total), index)
    return f"cuda:{index}"
