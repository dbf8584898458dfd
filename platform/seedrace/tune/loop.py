"""A trainer as the `train_loop_per_worker` of a Ray Train trainer."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from pyarrow.fs import LocalFileSystem

from seedrace.cluster.connection import held_gpu_ids
from seedrace.cluster.gpu import open_device
from seedrace.execution.process_state import limit_threads
from seedrace.scratch import scratch_folder
from seedrace.trainers.run import TrainerRun, checkpoint_interval
from seedrace.tune import recipe
from seedrace.tune.recipe import Recipe
from seedrace.tune.trainables import result_of

REPORT_SECONDS = 2
"""Ray Train takes one report in this time, and would hold a quicker loop back."""
_OWNER = "train"


def train_loop(
    trainer: Any,
    *,
    iterations: int,
    params: Mapping[str, Any] | None = None,
    checkpoint_every: float | None = None,
) -> Callable[[dict[str, Any]], None]:
    """A loop for `TorchTrainer`, whose `train_loop_config` is read as `trainable` reads a config.

    `checkpoint_every` is in seconds. By default checkpoints take 1% of the time, and the first and the last
    iteration have one.
    """
    made = Recipe.of(trainer, iterations, params)

    def loop(config: dict[str, Any]) -> None:
        with ExitStack() as stack:
            _train(stack.enter_context(_build(made, config, stack)), checkpoint_every)

    return loop


def _build(made: Recipe, config: dict[str, Any], stack: ExitStack) -> TrainerRun:
    import ray.train

    context, checkpoint, gpus = ray.train.get_context(), ray.train.get_checkpoint(), held_gpu_ids()
    storage = context.get_storage()
    if isinstance(storage.storage_filesystem, LocalFileSystem):
        folder = Path(storage.experiment_fs_path, "files")
        folder.mkdir(parents=True, exist_ok=True)
    else:
        folder = stack.enter_context(scratch_folder())
    cpus = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
    with ExitStack() as download:
        run = made.build(
            config,
            _OWNER,
            Path(download.enter_context(checkpoint.as_directory())) if checkpoint else None,
            folder=folder,
            device=open_device(gpus[0])[0] if gpus else "cpu",
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
            cpus=cpus,
        )
    limit_threads(cpus)
    return run


def _train(run: TrainerRun, checkpoint_every: float | None) -> None:
    from seedrace.trainers.parallel import gather

    next_report = next_save = 0.0
    latest: dict[str, float] = {}
    while run.iteration < run.context.iterations:
        latest |= run.step().values  # A metric of an iteration that is not reported comes with the next.
        done, now = run.iteration == run.context.iterations, time.monotonic()
        # Every rank must report equally often, so rank 0's clock decides.
        reports, saves = gather((now >= next_report, done or now >= next_save))[0]
        if not reports and not saves:
            continue
        result, latest = result_of(latest, run.iteration, done=done), {}
        if saves and run.can_save:
            with scratch_folder() as folder:
                recipe.save(run, _OWNER, folder)
                seconds = time.monotonic() - now
                ray.train.report(result, ray.train.Checkpoint.from_directory(folder))
        else:
            seconds = 0
            ray.train.report(result)
        next_report = time.monotonic() + REPORT_SECONDS
        if saves:
            next_save = time.monotonic() + checkpoint_interval(checkpoint_every, seconds)
