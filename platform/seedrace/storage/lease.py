"""One driver to a folder, and whether it is alive.

On this machine the holder's process is looked up, so a restart after a kill is immediate. From another
machine only the heartbeat can be seen, and a lease that stops beating runs out.
"""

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

from seedrace.errors import InputError, SeedraceError
from seedrace.storage import requests
from seedrace.storage.store import FolderGone, StorageError, Store

FILE = "lease.json"
LOCK_FILE = ".lock"
STOP_FILE = "stop"
POLL_SECONDS = 1.0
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
        self._heartbeat = threading.Thread(target=self._keep_beating, daemon=True)
        self._stack = ExitStack()
        self._folder: int | None = None
        """A descriptor of a local folder, which follows it if it is moved."""
        self.stop_requested = False
        self.requests: list[str] = []
        """The names of those in the folder, at the latest heartbeat."""
        self.inherited_requests: list[str] = []
        """Those that came before this driver. Nobody is waiting for their answers."""
        self.loss: SeedraceError | None = None
        """Why the folder is no longer this driver's: it has gone, or another driver has taken it."""

    @property
    def token(self) -> str:
        return self._holder.token

    @property
    def lost(self) -> bool:
        return self.loss is not None

    def __enter__(self) -> "Lease":
        with ExitStack() as stack:
            self._wait_for_other_driver()
            locked = self._store.local and stack.enter_context(self._file_lock(self._store.local))
            self._beat(self._store)
            if not locked:  # Of two drivers that start together, the later then wins.
                time.sleep(POLL_SECONDS / 2)
                if (holder := _read(self._store)) and holder.token != self._holder.token:
                    raise self._refusal(holder)
            self.requests = self.inherited_requests = requests.names(self._store)
            self._stack = stack.pop_all()
        self._heartbeat.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._heartbeat.join()
        store = self._store.without_retries()
        with self._stack, suppress(StorageError, OSError):
            for name in (FILE, STOP_FILE) if not self.loss or isinstance(self.loss, FolderGone) else ():
                store.remove(name) if self._folder is None else os.unlink(name, dir_fd=self._folder)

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
            time.sleep(POLL_SECONDS / 2)

    @contextmanager
    def _file_lock(self, folder: Path) -> Iterator[bool]:
        """Gives whether the lock has decided between drivers that start together."""
        from filelock import FileLock, Timeout

        self._store.create()
        if not os.access(folder, os.W_OK | os.R_OK):
            raise InputError(f"Cannot write to {folder}: it is read-only. Choose another --out.")
        with ExitStack() as stack:
            self._folder = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, self._folder)
            lock, decided = FileLock(folder / LOCK_FILE, timeout=0, thread_local=False), False
            try:
                stack.enter_context(lock)
                decided = True
            except Timeout:
                self._break_lock()
                with suppress(OSError):
                    stack.enter_context(lock)
            except OSError:
                pass  # Some shared volumes have no locks, which leaves the heartbeat.
            yield decided

    def _break_lock(self) -> None:
        """NFSv3 keeps a dead machine's lock for ever, and a dead driver's child process may keep it too."""
        time.sleep(POLL_SECONDS)  # A driver that has just taken the lock beats meanwhile.
        if (holder := _read(self._store)) is None:
            raise InputError(
                f"{self._store.address(LOCK_FILE)} is locked, and no driver shows itself. "
                "If none is running on any machine, delete that file."
            )
        if holder.is_alive:
            raise self._refusal(holder)
        self._store.remove(LOCK_FILE)

    def _refusal(self, holder: Holder) -> InputError:
        return InputError(
            f"Another driver is already running the sweep in {self._store} (process {holder.pid} on "
            f"{holder.host}). Watch it with `seedrace status`, or end it with `seedrace stop`."
        )

    def _beat(self, store: Store) -> None:
        self._holder = replace(self._holder, beat=time.time())
        # Of one length, so that a read from S3 that straddles two beats gets all of the second.
        store.write(FILE, json.dumps(asdict(self._holder)).ljust(512).encode())

    def _keep_beating(self) -> None:
        store = self._store.without_retries()
        while not self.loss and not self._done.wait(POLL_SECONDS):
            try:
                self.stop_requested |= store.read(STOP_FILE) == self._holder.token.encode()
                if abs(time.time() - self._holder.beat) >= store.write_seconds - POLL_SECONDS / 2:
                    self._renew(store)
                self.requests = requests.names(store)
            except FolderGone as error:
                self.loss = error
            except StorageError:
                pass  # The journal's next write reports it.

    def _renew(self, store: Store) -> None:
        store.check_in_place()
        if (holder := _read(store)) and holder.token != self._holder.token:
            self.loss = SeedraceError(f"Another driver has taken over {store}, so this one has stopped.")
        else:
            self._beat(store)
