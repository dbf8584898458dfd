"""Ending the processes that a run started, when the run ends and when its worker dies.

A forked child holds its parent's sockets, so Ray does not notice a dead worker while the child lives.
Run as a script, this file is the reaper that waits for a worker's death.
"""

import ctypes
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from functools import cache

import psutil

from seedrace import processes

MARKER = "SEEDRACE_WORKER"
"""In the environment of a worker's descendants, which finds those that left its process group."""
_PR_SET_CHILD_SUBREAPER = 36
_HELPERS = ("multiprocessing.resource_tracker", "compile_worker")
"""Servers that Python and torch start once, and expect to find again."""


@cache
def start_reaper() -> None:
    """Call it in a worker, before any trainer is built."""
    with suppress(PermissionError):  # A session's leader leads its group already.
        os.setpgid(0, 0)
    marker = uuid.uuid4().hex
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", __file__, str(os.getpid()), marker]
    subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True, check=False)
    os.environ[MARKER] = marker
    if sys.platform == "linux":  # Orphans become the worker's own children, so a run's end finds them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> set[psutil.Process]:
    """With the orphans of its descendants, if this process has a reaper."""
    try:
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # There are none, which this tells without reading every process.
        return set()
    return set(psutil.Process().children())


def started_since(earlier: set[psutil.Process]) -> set[psutil.Process]:
    """The live descendants of this process, leaving out those of its `earlier` children."""
    started = []
    for child in children() - earlier:
        with suppress(psutil.Error):
            if not any(helper in " ".join(child.cmdline()) for helper in _HELPERS):
                started.append(child)
    return processes.tree(started)


def _left_by(worker: int, marker: str) -> set[psutil.Process]:
    def belongs(process: psutil.Process) -> bool:
        if process.pid in (1, worker):
            return False
        return os.getpgid(process.pid) == worker or process.environ().get(MARKER) == marker

    return processes.matching(belongs)


def _reap(pid: int, marker: str) -> None:
    worker = psutil.Process(pid)
    if os.fork():  # Ray kills a worker's direct children when it ends one.
        return
    while processes.is_alive(worker):
        time.sleep(0.2)
    while left := _left_by(pid, marker):
        processes.end(left)
        time.sleep(0.2)


if __name__ == "__main__":
    _reap(int(sys.argv[1]), sys.argv[2])
