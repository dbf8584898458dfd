"""Whole sweeps on the local launcher, for tests that need nothing of Ray.

Run as a script, this file is the command line with that launcher, and the `local` fixture gives it to
`seedrace.run`. Runs train one at a time in the driver's own process.
"""

from contextlib import contextmanager
from functools import partial

from seedrace.execution import process_state
from seedrace.execution.local import LocalLauncher
from seedrace.execution.stretch import Stretch
from seedrace.execution.worker import prepare_worker
from seedrace.sweeps import launching


@contextmanager
def locally(job, launch, log, interrupts):
    with process_state.restored():
        yield LocalLauncher(partial(Stretch, prepare_worker(job)))


if __name__ == "__main__":
    from seedrace.cli import main

    launching.on_ray = locally
    main()
