"""A run's checkpoints in the sweep folder, which its ranks write and read together."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from seedrace.execution.worker import WorkerContext
from seedrace.storage import checkpoints
from seedrace.trainers.run import TrainerRun

SLOW_SECONDS = 1


def save(worker: WorkerContext, run_id: str, run: TrainerRun) -> str | None:
    """The checkpoint's path, or None if the trainer wrote no file. Every rank saves at the same time."""
    path = checkpoints.checkpoint_path(run_id, run.iteration, worker.gather(uuid.uuid4().hex[:6])[0])
    own = checkpoints.rank_path(path, worker.rank)
    written = checkpoints.save(worker.store, own, run.save, ranks=worker.world_size)
    return path if worker.gather(written)[0] else None


@contextmanager
def opened(worker: WorkerContext, path: str) -> Iterator[Path | None]:
    """This rank's part, or None unless the checkpoint is whole on every rank."""
    own = checkpoints.rank_path(path, worker.rank)
    # A sweep may resume with more ranks than it was saved with.
    with checkpoints.opened(worker.store, own if worker.store.names(own) else path) as folder:
        yield folder if all(worker.gather(folder is not None)) else None


@contextmanager
def if_slow(announce: Callable[[], None]) -> Iterator[None]:
    timer = threading.Timer(SLOW_SECONDS, announce)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
