"""Ending the processes that a run started, when the run ends and when its worker dies.

A forked child holds its parent's sockets, so Ray does not notice a dead worker while the child lives.
Run as a script, this file is the reaper that waits for a worker's death. It imports nothing of seedrace.
"""

import ctypes
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import psutil

MARKER = "SEEDRACE_WORKER"
"""In the environment of a worker's descendants, which finds those that left its process group."""
POLITE_SECONDS = 5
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


def started_since(earlier: set[psutil.Process]) -> list[psutil.Process]:
    """The live descendants of this process, leaving out those of its `earlier` children."""
    found = []
    for child in children() - earlier:
        with suppress(psutil.Error):
            if not any(helper in " ".join(child.cmdline()) for helper in _HELPERS):
                found += [child, *child.children(recursive=True)]
    return list(filter(_is_alive, found))


def end(processes: Iterable[psutil.Process]) -> None:
    """With SIGTERM, and after a while with SIGKILL."""
    left, deadline = list(processes), time.monotonic() + POLITE_SECONDS
    for process in left:
        with suppress(psutil.Error):
            process.terminate()
    while (left := list(filter(_is_alive, left))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in left:
        with suppress(psutil.Error):
            process.kill()


def _marked(worker: int, marker: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid > 1 and (os.getpgid(process.pid) == worker or _has_marker(process, marker)):
                found.add(process)
    return {process for process in found if process.pid != worker}


def _has_marker(process: psutil.Process, marker: str) -> bool:
    return process.environ().get(MARKER) == marker


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _reap(pid: int, marker: str) -> None:
    worker = psutil.Process(pid)
    if os.fork():  # Ray kills a worker's direct children when it ends one.
        return
    while _is_alive(worker):
        time.sleep(0.2)
    while left := set(filter(_is_alive, _marked(pid, marker))):
        end(left)
        time.sleep(0.2)


if __name__ == "__main__":
    _reap(int(sys.argv[1]), sys.argv[2])
