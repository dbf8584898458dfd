"""Getting a session its workers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any, TextIO

import cloudpickle

from seedrace.cluster.logging import ray_output_to
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.execution.controller import Launcher
from seedrace.execution.interrupts import Interrupts
from seedrace.execution.messages import Job
from seedrace.storage.store import Store
from seedrace.trainers.info import describe
from seedrace.trainers.registry import trainer_of, unimportable


@dataclass(frozen=True)
class Launch:
    """How a session is run, as against what it trains."""

    address: str | None = None
    stream: TextIO | None = None
    """For progress."""
    callbacks: Sequence[Any] = ()
    """Tune's."""
    ask_about_gpu: bool = False
    """Refuse to start where the cluster has a GPU and the sweep does not say whether to take one."""


def job_for(sweep: Sweep, store: Store, base: str) -> Job:
    return Job(sweep, store.uri, base, str(Path.cwd()), trainer=_pickled_trainer(sweep.trainer))


@contextmanager
def on_ray(job: Job, launch: Launch, log: StringIO, interrupts: Interrupts) -> Iterator[Launcher]:
    """Starts or joins Ray, and raises InputError if that cluster can never run the sweep."""
    trainer = trainer_of(job.sweep, Path(job.base))
    with ray_output_to(log, stdout=not launch.callbacks):
        from seedrace.cluster.connection import connect
        from seedrace.cluster.resources import gpu_question
        from seedrace.tune.launcher import TuneLauncher

        with connect(launch.address) as cluster:
            interrupts.listen()
            if launch.ask_about_gpu:
                question = gpu_question(job.sweep.resources, cluster.nodes(measure_cards=False))
                if question:
                    raise InputError(question)
            job = replace(
                job, cwd=str(cluster.cwd), environment=cluster.user_environment, embedded=cluster.embedded
            )
            launcher = TuneLauncher(job, cluster, launch.callbacks, uses_gpu=describe(trainer).uses_gpu)
            launcher.preflight()
            yield launcher


def _pickled_trainer(name: str) -> bytes | None:
    """A trainer from a notebook or a script goes to the workers by value."""
    if (trainer := unimportable(name)) is None:
        return None
    try:
        return bytes(cloudpickle.dumps(trainer))
    except Exception as error:  # Whatever the objects that it refers to raise.
        raise InputError(
            f"{name} cannot be sent to workers: {error}. It refers to something that cannot be pickled, "
            "such as a lock or an open file. Create that inside the trainer."
        ) from None
