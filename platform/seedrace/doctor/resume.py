"""Stopping a script's trial run and resuming it, to see that the sweep's keys for that are right."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError
from seedrace.trainers.command.checkpoint_files import likely_pattern
from seedrace.trainers.command.copies import copied_names
from seedrace.trainers.command.progress import Progress
from seedrace.trainers.interface import RunContext
from seedrace.trainers.run import TrainerRun

WAIT_SECONDS = 60
"""For a first checkpoint."""


@dataclass(frozen=True)
class Resume:
    ok: bool
    detail: str
    fix: str | None = None


def train_to_a_checkpoint(run: TrainerRun, step: Callable[[TrainerRun], None]) -> None:
    give_up_at, last = time.monotonic() + WAIT_SECONDS, run.context.iterations - 1
    while not run.trainer.newest and run.iteration < last and time.monotonic() < give_up_at:
        step(run)
    run.trainer.halt("stop")


def try_resume(trainer_class: Any, params: Mapping[str, Any], context: RunContext, done: int) -> Resume:
    """`context.folder` holds a run that was stopped after `done` iterations."""
    sweep: Sweep = trainer_class.sweep
    conceal = sweep.secrets.conceal
    progress = Progress(context.folder, sweep)
    progress.collect()
    if not progress.places():
        return _without_checkpoint(sweep, context, done)
    if progress.record.finished_at and not progress.pattern.has_step:
        return Resume(True, "not tried, since the script had finished before it could be stopped")
    progress.record.finished_at = None
    progress.save()
    first_values = _values(progress, after=-1)
    try:
        with TrainerRun(trainer_class, params, replace(context, resume_from=None)) as run:
            while not run.trainer.has_gone_on and run.iteration < context.iterations:
                run.step()
            run.trainer.halt("stop")
    except SeedraceError as error:
        return Resume(False, conceal(str(error)), "Mend 'resume', which is added to the command as it is.")
    place = run.trainer.place
    if run.trainer.fell_back:
        return Resume(
            False, conceal(run.trainer.fell_back), "Mend 'resume', or the way in which the script loads."
        )
    if place is None:
        return Resume(False, "the only checkpoint is at the run's end", "Have the script save more often.")
    if place.step is None:
        return Resume(True, "the script found its place, and its steps went on")
    progress = Progress(context.folder, sweep)
    counts_again = bool(progress.record.attempt and progress.record.attempt.shift)
    progress.collect()
    detail = f"'checkpoints' matched {place.name}, and the script resumed at step {place.step:,.0f}"
    if not counts_again:
        return Resume(True, f"{detail}. Its steps went on from there")
    repeated = _values(progress, after=place.step)[: len(first_values)]
    if len(set(repeated)) > 1 and repeated == first_values[: len(repeated)]:
        return Resume(False, f"{detail}, but repeated its first values", "Have it load the checkpoint.")
    if "{remaining}" not in f"{sweep.command} {sweep.resume}":
        fix = "Give it {remaining} in place of {steps}, or it will train for too long."
        return Resume(False, f"{detail}, but counts from 0 again", fix)
    return Resume(True, f"{detail}. It counts from 0 again, and its steps are added on")


def _values(progress: Progress, after: float) -> list[float | None]:
    return [value for tag, step, value, _ in progress.points if tag == progress.metric and step > after]


def _without_checkpoint(sweep: Sweep, context: RunContext, done: int) -> Resume:
    detail = f"there was no checkpoint after {done} of {context.iterations} iterations"
    matches = Progress(context.folder, sweep).pattern.find(context.folder)
    likely = likely_pattern(context.folder, ignored=copied_names(context.folder))
    if likely and sweep.checkpoints and not matches:
        return Resume(False, f"'checkpoints' matched nothing: {detail}", f'Is it "{likely}"?')
    if 2 * done < context.iterations:
        return Resume(True, f"not tried, since {detail}")
    return Resume(
        False, f"'checkpoints' matched nothing: {detail}", "Have the script save in its own folder."
    )
