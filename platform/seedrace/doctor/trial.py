"""A short run of a sweep's first config: build, step, save, load and step again, with its costs."""

import math
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import psutil

from seedrace.cluster.gpu import CONTEXT_BYTES, GIB, Card
from seedrace.doctor.resume import Resume, train_to_a_checkpoint, try_resume
from seedrace.errors import SeedraceError, suggest
from seedrace.scratch import scratch_folder
from seedrace.trainers.interface import Checkpoint, RunContext
from seedrace.trainers.run import TrainerRun

TIMED_SECONDS = 5
"""Iterations after the first, which pays for warming up, are timed for about this long."""
HEADROOM = 1.2


@dataclass(frozen=True)
class Measurements:
    device: str
    iterations: int
    """How many were trained."""
    start_seconds: float
    """Building, and what the first iteration takes beyond the others."""
    iteration_seconds: float
    peak_memory_bytes: int
    peak_gpu_bytes: int | None
    """Without the CUDA context."""
    gpu_memory: str | None
    """What to ask for."""
    checkpoint_bytes: int | None
    """None for a run that seedrace does not save."""
    resume: Resume | None = None
    """For a script with the key `resume`."""


def measure(
    trainer_class: Any, params: Mapping[str, Any], context: RunContext, metric: str, card: Card | None
) -> Measurements:
    """The run's files go to a temporary folder, in place of `context.folder`."""
    with scratch_folder() as scratch, _Peaks(card) as peaks:
        files, checkpoint = Path(scratch, "files"), Path(scratch, "checkpoint")
        files.mkdir()
        checkpoint.mkdir()
        context, steps, began = replace(context, folder=files), _Steps(metric), time.monotonic()
        with TrainerRun(trainer_class, params, context) as run:
            built = time.monotonic() - began
            steps.take(run)
            resumes = run.info.kind == "command" and bool(trainer_class.sweep.resume)
            last = context.iterations // 2 if resumes else context.iterations - run.can_save
            while run.iteration < last and sum(steps.seconds[1:]) < TIMED_SECONDS:
                steps.take(run)
            if resumes:
                train_to_a_checkpoint(run, steps.take)
            run.save(checkpoint)
            can_save = run.can_save
            if can_save and not run.reusable:  # This process cannot build a second one.
                steps.resume(run, checkpoint, run.iteration)
            peaks.read()
        resume = try_resume(trainer_class, params, context, run.iteration) if resumes else None
        if can_save and run.reusable:
            iteration = run.iteration
            del run
            context = replace(context, resume_from=Checkpoint(checkpoint, iteration))
            with TrainerRun(trainer_class, params, context) as run:
                steps.resume(run, checkpoint, iteration)
        steps.check_metric(whole_run=run.iteration >= context.iterations)
        saved = sum(file.stat().st_size for file in checkpoint.rglob("*") if file.is_file())
    first, *later = steps.seconds
    pace = sum(later) / len(later) if later else first
    return Measurements(
        device=context.device,
        iterations=run.iteration,
        start_seconds=built + max(0, first - pace),
        iteration_seconds=pace,
        peak_memory_bytes=peaks.memory,
        peak_gpu_bytes=peaks.gpu or None,
        gpu_memory=f"{math.ceil(HEADROOM * peaks.gpu / GIB)}GiB" if peaks.gpu else None,
        checkpoint_bytes=saved if can_save else None,
        resume=resume,
    )


class _Steps:
    def __init__(self, metric: str) -> None:
        self._metric = metric
        self._reported: set[str] = set()
        self.seconds: list[float] = []

    def take(self, run: TrainerRun) -> None:
        began = time.monotonic()
        self._reported.update(run.step().values)
        self.seconds.append(time.monotonic() - began)

    def resume(self, run: TrainerRun, checkpoint: Path, iteration: int) -> None:
        """The step after it is not timed, since it warms up again."""
        if not any(checkpoint.iterdir()):
            raise SeedraceError("save() wrote no file. Save the state, or remove save() and load().")
        run.load(checkpoint, iteration)
        if iteration < run.context.iterations:
            self._reported.update(run.step().values)

    def check_metric(self, *, whole_run: bool) -> None:
        if whole_run and self._metric not in self._reported:
            advice = suggest(self._metric, self._reported)
            raise SeedraceError(f"A whole run never reported the metric '{self._metric}'. {advice}".strip())


class _Peaks(threading.Thread):
    """Of this process and its descendants, read a few times a second."""

    def __init__(self, card: Card | None) -> None:
        super().__init__(daemon=True)
        self._card, self._done = card, threading.Event()
        self.memory = self.gpu = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self.join()
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():  # It knows the peaks that fall between two readings.
            self.gpu = max(self.gpu, torch.cuda.max_memory_reserved())

    def run(self) -> None:
        while not self._done.wait(0.25):
            self.read()

    def read(self) -> None:
        me, total = psutil.Process(), 0
        for process in (me, *me.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        self.memory = max(self.memory, total)
        if self._card:
            self.gpu = max(self.gpu, int(self._card.metrics().get("gpu/memory_gib", 0) * GIB) - CONTEXT_BYTES)
