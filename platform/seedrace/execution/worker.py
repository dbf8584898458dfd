"""A worker process's place in a sweep: its environment, its threads and its device."""

import os
import pickle
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedrace.cluster.gpu import Card, open_device, set_gpu_variables
from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError
from seedrace.execution.messages import Job
from seedrace.offline import set_variables
from seedrace.storage import header
from seedrace.storage.store import Store
from seedrace.trainers.info import describe
from seedrace.trainers.registry import register, trainer_of


@dataclass(frozen=True)
class WorkerContext:
    sweep: Sweep
    trainer_class: Any
    base: Path
    store: Store
    device: str
    """For torch."""
    label: str
    """For people: the host, and the GPU if there is one."""
    card: Card | None
    gpu_share: float
    node: str = ""
    gpus: tuple[str, ...] = ()
    rank: int = 0
    world_size: int = 1
    gather: Callable[[Any], list[Any]] = lambda value: [value]
    """Every rank's value, on every rank."""

    @property
    def cpus(self) -> int:
        return max(1, int(self.sweep.resources.cpu))


def prepare_worker(
    job: Job, gpu_ids: Sequence[str] = (), gpu_share: float = 0, node_id: str = ""
) -> WorkerContext:
    """Once in a process. Raises SeedraceError if this node cannot run the sweep."""
    # Tune would move a reused worker to each new trial's folder.
    set_variables(job.environment | {"RAY_CHDIR_TO_TRIAL_DIR": "0"})
    base = enter_working_directory(job)
    store, host = Store(job.out), socket.gethostname()
    if store.read(header.FILE) is None:
        raise SeedraceError(unreachable(store, host))
    # Inductor would start a compiler for each core of the node, whatever the pod's share.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(max(1, int(job.sweep.resources.cpu))))
    set_gpu_variables(gpu_ids, shared=gpu_share < 1)
    if job.trainer:
        register(job.sweep.trainer, pickle.loads(job.trainer))
    trainer_class = trainer_of(job.sweep, base)
    device, card = device_for(trainer_class, gpu_ids, job.sweep.resources.gpu_bytes)
    node = host if job.embedded else f"{host}/{node_id[:4]}"
    label = f"{node} GPU {','.join(gpu_ids)}" if gpu_ids else f"{node} CPU"
    return WorkerContext(
        job.sweep, trainer_class, base, store, device, label, card, gpu_share, node, tuple(gpu_ids)
    )


def device_for(trainer_class: Any, gpu_ids: Sequence[str], cap_bytes: int | None) -> tuple[str, Card | None]:
    """As `open_device`. A trainer with a process of its own brings its own CUDA, so torch is not asked."""
    if not gpu_ids:
        return "cpu", None
    if describe(trainer_class).own_process:
        return "cuda:0", Card.find(gpu_ids[0])
    return open_device(gpu_ids[0], cap_bytes)


def unreachable(store: Store, host: str) -> str:
    return (
        f"Node {host} cannot reach {store}, so checkpoints written there would be lost. "
        "Give --out a shared path that every node mounts, or s3://bucket/folder."
    )


def enter_working_directory(job: Job) -> Path:
    """Work where the driver does. Returns the sweep file's folder as this node sees it.

    A job's uploaded directory has another path on each node, and a worker starts in its own copy.
    """
    for folder in (os.environ.get("TUNE_ORIG_WORKING_DIR"), job.cwd):
        with suppress(OSError):
            os.chdir(folder or ".")
    base = Path(job.base)
    return Path.cwd() / base.relative_to(job.cwd) if base.is_relative_to(job.cwd) else base
