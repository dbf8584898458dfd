"""One driver to a folder, and whether it is alive.

On this machine the holder's process is looked up, so a restart after a kill is immediate. From another
machine only the heartbeat can be seen, and a lease that stops beating runs out.
"""

import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil

from seedrace.errors import InputError
from seedrace.record.store import StorageError, Store

FILE = "lease.json"
LOCK_FILE = ".lock"
STOP_FILE = "stop"
BEAT_SECONDS = 1.0
LEASE_SECONDS = 20.0


@dataclass(frozen=True)
class Holder:
    token: str
    host: str
    namespace: str
    pid: int
    since: float
    beat: float

    @property
    def is_here(self) -> bool:
        return (self.host, self.namespace) == _this_machine()

    @property
    def is_alive(self) -> bool:
        if not self.is_here:
            return time.time() - self.beat < LEASE_SECONDS
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.since) < 5 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


def _this_machine() -> tuple[str, str]:
    """Containers may share a host name, and still not see each other's processes."""
    namespace = Path("/proc/self/ns/pid")
    return socket.gethostname(), str(namespace.readlink()) if namespace.is_symlink() else ""


def _read(store: Store) -> Holder | None:
    try:
        return Holder(**json.loads(store.read(FILE) or b""))
    except (ValueError, TypeError):
        return None


def live_holder(store: Store) -> Holder | None:
    holder = _read(store)
    return holder if holder and holder.is_alive else None


def request_stop(store: Store, holder: Holder) -> None:
    store.write(STOP_FILE, holder.token.encode())


class Lease:
    """Held for the length of a `with` block."""

    def __init__(self, store: Store, say: Callable[[str], None] = lambda text: None) -> None:
        self._store, self._say = store, say
        started = psutil.Process().create_time()
        self._holder = Holder(uuid.uuid4().hex, *_this_machine(), os.getpid(), started, 0.0)
        self._done = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._stack = ExitStack()
        self.stop_requested = False
        self.lost = False
        """Another driver took the folder while this one was frozen or cut off."""

    def __enter__(self) -> "Lease":
        with ExitStack() as stack:
            self._wait_for_other_driver()
            if self._store.local:
                stack.enter_context(self._file_lock(self._store.local))
            self._beat()
            if not self._store.local:  # S3 has no lock: of two drivers that start together, the later wins.
                time.sleep(BEAT_SECONDS / 2)
                if (holder := _read(self._store)) and holder.token != self._holder.token:
                    raise self._refusal(holder)
            self._stack = stack.pop_all()
        self._heart.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._heart.join()
        with self._stack, suppress(StorageError):
            if not self.lost:
                self._store.remove(STOP_FILE)
                self._store.remove(FILE)

    def _wait_for_other_driver(self) -> None:
        if (holder := live_holder(self._store)) is None:
            return
        if holder.is_here:
            raise self._refusal(holder)
        self._say(
            f"A driver on {holder.host} held this folder. Waiting up to {LEASE_SECONDS:g} s for its lease."
        )
        deadline = time.monotonic() + LEASE_SECONDS
        while time.monotonic() < deadline and (latest := live_holder(self._store)):
            if latest != holder:
                raise self._refusal(latest)
            time.sleep(BEAT_SECONDS / 2)

    @contextmanager
    def _file_lock(self, folder: Path) -> Iterator[None]:
        """Decides between drivers that start together."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file = (folder / LOCK_FILE).open("w")
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise self._refusal(_read(self._store)) from None
            except OSError:
                pass  # Some shared volumes have no locks, which leaves the heartbeat.
            yield

    def _refusal(self, holder: Holder | None) -> InputError:
        who = f" (process {holder.pid} on {holder.host})" if holder else ""
        return InputError(
            f"Another driver is already running the sweep in {self._store}{who}. "
            "Watch it with `seedrace status`, or end it with `seedrace stop`."
        )

    def _beat(self) -> None:
        self._store.write(FILE, json.dumps(asdict(replace(self._holder, beat=time.time()))).encode())

    def _keep_beating(self) -> None:
        while not self.lost and not self._done.wait(BEAT_SECONDS):
            with suppress(StorageError):  # The journal's next write reports it.
                holder = _read(self._store)
                self.lost = holder is not None and holder.token != self._holder.token
                self.stop_requested |= self._store.read(STOP_FILE) == self._holder.token.encode()
                if not self.lost:
                    self._beat()
