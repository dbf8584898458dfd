"""A command's process: its output, copied to the run's log, and the ending of all that it started."""

import os
import re
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from seedrace import processes
from seedrace.config.sweep import Stop
from seedrace.errors import SeedraceError
from seedrace.trainers.command.launch import Launch

CHUNK_BYTES = 1 << 16
LINE_BYTES = 1 << 20
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
_TORCHRUN_SIGNAL = re.compile(rb"(?:exitcode +: -|SignalException: Process \d+ got signal: )(\d+)")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


class Process:
    def __init__(
        self, launch: Launch, variables: Mapping[str, str], take: Callable[[bytes], bool], stop: Stop
    ) -> None:
        """`take` gets each line of standard output, on another thread, and says whether it held metrics."""
        self._conceal = launch.secrets.conceal
        # Ray blocks SIGINT in its workers, and a child inherits the mask of the thread that starts it.
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        try:
            self._popen = subprocess.Popen(
                launch.words,
                cwd=launch.cwd,
                env=launch.environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise SeedraceError(
                f"The command cannot start: {error.filename or launch.words[0]}: {error.strerror}. "
                "Check 'command' and 'cwd', which every node must have."
            ) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._output = _Copier(self._popen.stdout, 1, take, kept=3)
        self._errors = _Copier(self._popen.stderr, 2, lambda line: False, kept=10)
        self._stop, self._ended = stop, False
        self._frozen: set[psutil.Process] = set()
        self.pid = self._popen.pid
        self.ended_in_time = False
        """Whether `end` had no need of SIGKILL."""

    @property
    def status(self) -> int | None:
        """None while it runs, and negative for a signal."""
        return self._popen.poll()

    @property
    def was_killed(self) -> bool:
        """A shell whose child is ended by a signal exits with 128 plus its number.

        torchrun exits with 1, and its last lines name the signal: the first rank's to end, or its own.
        """
        root_cause = b"\n".join(self._errors.last).rpartition(b"Root Cause")[2]
        if self.status == 1 and (named := _TORCHRUN_SIGNAL.search(root_cause)):
            return int(named[1]) in _FROM_OUTSIDE
        return any(self.status in (-number, 128 + number) for number in _FROM_OUTSIDE)

    def describe_exit(self) -> str:
        status = self._popen.returncode
        how = f"exited with status {status}" if status >= 0 else f"was ended by {_signal(-status)}"
        printed = (line.decode(errors="replace") for line in (*self._output.last, *self._errors.last))
        # Concealed before it is shortened, since the first letters of a secret would not be recognised.
        lines = [self._conceal(_COLOUR.sub("", line)).rstrip()[:300] for line in printed]
        while sum(map(len, lines)) > 1500:
            del lines[0]
        return "\n  ".join([f"The command {how}." + (" Its last lines:" if lines else ""), *lines])

    def freeze(self) -> list[Path]:
        """Holds the tree still until `end`, so that its files can be looked at. Returns those it has open."""
        with suppress(OSError):  # At once, since finding the whole tree takes a while.
            os.killpg(self.pid, signal.SIGSTOP)
        self._frozen, files = processes.tree(processes.session(self.pid)), []
        for process in self._frozen:
            with suppress(psutil.Error):
                process.suspend()
                files += [Path(file.path) for file in process.open_files()]
        return files

    def end(self) -> None:
        """Ends whatever of its tree is left, and reads the rest of its output."""
        if self._ended:
            return
        self._ended = True
        first, began = signal.Signals[f"SIG{self._stop.signal}"], time.monotonic()
        for process in self._frozen:
            with suppress(psutil.Error):
                process.send_signal(first)  # It takes effect when the process goes on.
        left = self._frozen | processes.session(self.pid)
        processes.end(left, signal.SIGCONT if self._frozen else first, self._stop.grace)
        self.ended_in_time = time.monotonic() - began < self._stop.grace
        self._popen.poll()
        for copier in (self._output, self._errors):
            copier.join(1)  # A daemon that left the tree may hold the pipe open.


def _signal(number: int) -> str:
    cause = ", as the system does when memory runs out" if number == signal.SIGKILL else ""
    return f"signal {number} ({signal.strsignal(number)}){cause}"


class _Copier(threading.Thread):
    """Drains a pipe between steps too, so that the script never waits for its reader."""

    def __init__(
        self, pipe: IO[Any] | None, descriptor: int, take: Callable[[bytes], bool], kept: int
    ) -> None:
        super().__init__(daemon=True)
        assert pipe
        # The descriptor leads to the run's log only during a call to the trainer, and its copy for good.
        self._pipe, self._log, self._take = pipe, os.fdopen(os.dup(descriptor), "wb", buffering=0), take
        self.last: deque[bytes] = deque(maxlen=kept)
        self.start()

    def run(self) -> None:
        unfinished = b""
        with self._pipe, self._log:
            while chunk := os.read(self._pipe.fileno(), CHUNK_BYTES):
                with suppress(OSError):  # A full disk must not block the script.
                    self._log.write(chunk)
                *lines, unfinished = (unfinished[-LINE_BYTES:] + chunk).replace(b"\r", b"\n").split(b"\n")
                self._read(lines)
                if len(chunk) < CHUNK_BYTES // 4:
                    time.sleep(0.01)  # Waking for every line would cost a chatty script its core.
            self._read([unfinished])

    def _read(self, lines: list[bytes]) -> None:
        self.last.extend([line for line in lines if line.strip() and not self._take(line)])
