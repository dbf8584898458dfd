"""The mirror as a process of its own, so that a slow or dead MLflow cannot hold up a sweep.

It reads its settings from standard input. A further line asks for the last pass, and the end of input
means that the driver has died.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from importlib import import_module
from pathlib import Path

from seedrace import offline
from seedrace.errors import InputError
from seedrace.results.model import MlflowLink
from seedrace.results.stored import read_link, write_link
from seedrace.storage.store import StorageError, Store
from seedrace.tracking import writable
from seedrace.tracking.target import Target, client_settings, problem_text

PAUSE_SECONDS = 3
SLICE_SECONDS = 2
"""How long the mirror sends a backlog before it looks at the journal again."""
LAST_PASS_SECONDS = 60
"""How long a finished sweep waits for MLflow. `seedrace sync` sends the rest."""
STOPPED_SECONDS = 10
"""The same, for a sweep that was stopped."""
TELL_SECONDS = (2, 10)
"""When a wait for MLflow is first shown, and how often after that."""


class SyncProcess:
    """The driver's handle on the process, for the length of a `with` block. One that dies is restarted."""

    def __init__(self, store: Store, target: Target) -> None:
        self._store, self._target = store, target
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._lock = threading.Lock()
        self._finishing = False
        self._closed = threading.Event()

    def __enter__(self) -> "SyncProcess":
        _refuse_a_wrong_store(self._target)
        write_link(self._store, MlflowLink(uri=self._target.uri, embedded=self._target.embedded))
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in entries if entry)
        self._environment = (
            os.environ | client_settings() | {"OMP_NUM_THREADS": "1", "PYTHONPATH": search_path}
        )
        self._start()
        self._supervisor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed.set()
            self._process.kill()
        self._supervisor.join()

    def finish(
        self, say: Callable[[str], None] = lambda text: None, stops: Callable[[], int] = lambda: 0
    ) -> None:
        """Wait a limited time for the mirror. `stops` counts requests to stop: a new one ends it."""
        with self._lock:
            self._finishing = True
            self._tell("finish")
        store = self._store.without_retries()
        with suppress(KeyboardInterrupt, StorageError):
            self._wait(store, say, stops)
        self.__exit__()
        with suppress(StorageError):
            link = read_link(store)
            if not link.complete and not link.problem:
                note_problem(store, self._target, f"it lacked {lacking(link)} when the sweep ended")

    def _wait(self, store: Store, say: Callable[[str], None], stops: Callable[[], int]) -> None:
        stopped = stops()
        began = time.monotonic()
        deadline = began + (STOPPED_SECONDS if stopped else LAST_PASS_SECONDS)
        tell_at = began + TELL_SECONDS[0]
        while self._supervisor.is_alive() and stops() == stopped:
            now = time.monotonic()
            if now >= deadline:
                return
            if now >= tell_at:
                tell_at = now + TELL_SECONDS[1]
                say(
                    f"Sending MLflow {lacking(read_link(store))}, for at most {deadline - now:.0f} s more. "
                    "`seedrace sync` can do it later."
                )
            self._supervisor.join(0.1)

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            cwd=tempfile.gettempdir(),  # Ray may delete a job's directory, and MLflow fails without one.
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the driver, which then asks for the last pass.
        )
        self._tell(json.dumps([self._store.uri, *astuple(self._target)]))
        if self._finishing:
            self._tell("finish")

    def _supervise(self) -> None:
        pause, last_pass_tries = 0.5, 0
        while True:
            status = self._process.wait()
            with self._lock, self._process:  # Closes its input.
                if status == 0 or self._closed.is_set():
                    return
            with suppress(StorageError):
                note_problem(
                    self._store.without_retries(), self._target, f"its mirror died with status {status}"
                )
            if self._finishing:
                last_pass_tries += 1
            resume_at = time.monotonic() + pause
            pause = min(2 * pause, 60)
            while time.monotonic() < resume_at and not self._finishing and not self._closed.wait(0.1):
                pass
            with self._lock:
                if self._closed.is_set() or last_pass_tries > 2:
                    return
                self._start()

    def _tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # It has died, and its successor will be told.
            self._process.stdin.write(f"{line}\n".encode())


def _refuse_a_wrong_store(target: Target) -> None:
    try:
        with offline.variables(client_settings()):
            writable.check(target)
    except InputError:
        raise
    except Exception:  # A database that is down never holds up a sweep. The mirror checks it again.
        return


def lacking(link: MlflowLink) -> str:
    return f"{link.unsent:,} metric values" if link.unsent else "the latest results"


def note_problem(store: Store, target: Target, problem: object) -> None:
    changes = {"uri": target.uri, "complete": False, "problem": f"{problem_text(problem)}."}
    write_link(store, read_link(store).model_copy(update=changes))


def follow(store: Store, target: Target, finishing: threading.Event) -> None:
    from seedrace.tracking.mirror import Mirror

    mirror, link = None, None
    while True:
        final = finishing.is_set()
        began = time.monotonic()
        fresh = mirror is None
        try:
            mirror = mirror or Mirror(store, target)
            latest = mirror.catch_up(final=final, seconds=SLICE_SECONDS)
            if latest != link:
                write_link(store, latest)
            link = latest
        except Exception as error:  # Whatever MLflow, its database or the network may raise.
            mirror = link = None
            with suppress(StorageError):
                note_problem(store, target, error)
        if final and (link.complete if link else fresh):  # An old mirror that fails is replaced once.
            return
        # Training has the CPU for at least two thirds of the time.
        finishing.wait(max(PAUSE_SECONDS, store.write_seconds, min(60, 2 * (time.monotonic() - began))))


def _import_mlflow(target: Target) -> None:
    """Leaving out pandas, which is optional to MLflow, and garbage collection saves a third of the time."""
    gc.disable()
    sys.modules["pandas"] = None  # type: ignore[assignment]
    import_module("mlflow.store.tracking.sqlalchemy_store" if target.database else "mlflow")
    del sys.modules["pandas"]
    gc.freeze()
    gc.set_threshold(50_000)  # A batch makes tens of thousands of objects, which then die together.
    gc.enable()


def _main() -> None:
    out, *fields = json.loads(sys.stdin.readline())
    finishing, target = threading.Event(), Target(*fields)

    def listen() -> None:
        for _ in sys.stdin:
            finishing.set()
        os._exit(1)  # At once, or a restarted driver's mirror would race with this one.

    threading.Thread(target=listen, daemon=True).start()
    _import_mlflow(target)
    follow(Store(out), target, finishing)
    os._exit(0)  # The listener still holds standard input, which would block a normal exit.


if __name__ == "__main__":
    _main()
