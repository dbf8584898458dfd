"""The mirror as a process of its own, so that a slow or dead MLflow cannot hold up a sweep.

It reads its settings from standard input. A further line asks for the last pass, and the end of input
means that the driver has died.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from seedrace.record.store import StorageError, Store
from seedrace.redaction import redact
from seedrace.results.model import MlflowLink
from seedrace.results.stored import read_link, write_link
from seedrace.tracking.target import Target, client_settings

PAUSE_SECONDS = 3
LAST_PASS_SECONDS = 60
"""How long a finished sweep waits for a remote MLflow. `seedrace sync` sends the rest."""


class SyncProcess:
    """The driver's handle on the process, for the length of a `with` block."""

    def __init__(self, store: Store, target: Target) -> None:
        self._store, self._target = store, target

    def __enter__(self) -> "SyncProcess":
        write_link(self._store, MlflowLink(uri=self._target.uri, embedded=self._target.embedded))
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in entries if entry)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | client_settings() | {"OMP_NUM_THREADS": "1", "PYTHONPATH": search_path},
            cwd=tempfile.gettempdir(),  # Ray may delete a job's directory, and MLflow fails without one.
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the driver, which then asks for the last pass.
        )
        self._say(json.dumps([self._store.uri, *astuple(self._target)]))
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process:
            self._process.kill()

    def finish(self) -> None:
        self._say("finish")
        try:
            self._process.wait(None if self._target.database else LAST_PASS_SECONDS)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            self._process.kill()
        with suppress(StorageError):
            if not (link := read_link(self._store)).complete and not link.problem:
                note_problem(self._store, self._target, "it had not caught up when the sweep ended")

    def _say(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())


def note_problem(store: Store, target: Target, problem: object) -> str:
    text = f"{' '.join(redact(str(problem)).split())[:300].rstrip('.')}."
    write_link(
        store, read_link(store).model_copy(update={"uri": target.uri, "complete": False, "problem": text})
    )
    return text


def follow(store: Store, target: Target, finishing: threading.Event) -> None:
    from seedrace.tracking.mirror import Mirror

    mirror, link = None, None
    while True:
        final, began, fresh = finishing.is_set(), time.monotonic(), mirror is None
        try:
            mirror = mirror or Mirror(store, target)
            if (latest := mirror.catch_up(final=final)) != link:
                write_link(store, link := latest)
        except Exception as error:  # Whatever MLflow, its database or the network may raise.
            mirror = link = None
            with suppress(StorageError):
                note_problem(store, target, error)
        if final and (mirror or fresh):  # A last pass that failed on an old mirror gets a new one.
            return
        finishing.wait(max(PAUSE_SECONDS, min(60, 2 * (time.monotonic() - began))))


def _main() -> None:
    out, *target = json.loads(sys.stdin.readline())
    finishing = threading.Event()

    def listen() -> None:
        for _ in sys.stdin:
            finishing.set()
        os._exit(1)  # At once, or a restarted driver's mirror would race with this one.

    threading.Thread(target=listen, daemon=True).start()
    follow(Store(out), Target(*target), finishing)
    os._exit(0)  # The listener still holds standard input, which would block a normal exit.


if __name__ == "__main__":
    _main()
