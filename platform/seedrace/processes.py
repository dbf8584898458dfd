"""Finding and ending a tree of processes, and a port for one to listen on."""

import os
import signal
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 5.0
"""The default time from the first signal to SIGKILL."""
KILL_SECONDS = 5.0
"""A process that outlives SIGKILL by this long is stuck in the kernel, or is another user's."""
POLL_SECONDS = 0.02


def is_alive(process: psutil.Process) -> bool:
    """A zombie is not: it has exited, and only waits for its parent to collect its status."""
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def tree(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    """The living among `roots` and their descendants."""
    found: set[psutil.Process] = set()
    for root in roots:
        if root not in found:
            with suppress(psutil.Error):
                found.update([root, *root.children(recursive=True)])
    return set(filter(is_alive, found))


def matching(test: Callable[[psutil.Process], bool]) -> set[psutil.Process]:
    """The living processes of this machine that pass `test`. One that cannot be inspected is left out."""
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if test(process) and is_alive(process):
                found.add(process)
    return found


def session(leader: int) -> set[psutil.Process]:
    """The process that was started with `start_new_session=True` and its orphans, even after it exits."""
    return matching(lambda process: os.getsid(process.pid) == leader)


def end(
    roots: Iterable[psutil.Process], first: signal.Signals = signal.SIGTERM, grace: float = GRACE_SECONDS
) -> None:
    """Sends `first` to `roots` and their descendants, and SIGKILL to those left after `grace` seconds.

    Returns when they are gone. It collects no exit status, so `Popen.wait` still gets the real one.
    """
    left = tree(roots)
    _send(left, first)
    kill_at = time.monotonic() + grace
    while left and time.monotonic() < kill_at + KILL_SECONDS:
        time.sleep(POLL_SECONDS)
        left = tree(left)  # With any child that was started during the grace.
        if time.monotonic() >= kill_at:
            _send(left, signal.SIGKILL)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
