"""Temporary folders that go when their block ends, or at the next start if their process was killed.

Beside each folder lies a file that its process keeps locked. The system releases the lock however the
process ends, and unlike a process id, a lock means the same in every container that shares the folder.
"""

import fcntl
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "seedrace-"
LOCK_SUFFIX = ".in-use"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder that only this user can open, in `parent` or else in TMPDIR."""
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned_once(parent)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    # The file takes its name only once it is locked, so that no other process ever finds it free.
    unnamed = folder / "lock"
    with unnamed.open("w") as lock:
        try:
            with suppress(OSError):  # On a file system without locks, nobody else can take it either.
                fcntl.flock(lock, fcntl.LOCK_EX)
            unnamed.rename(folder.with_suffix(LOCK_SUFFIX))
            yield folder
        finally:
            _remove(folder)


def remove_abandoned(parent: Path | None = None) -> None:
    """Remove the scratch folders of this user's dead processes, from `parent` or else from TMPDIR."""
    locks = []
    with suppress(OSError):  # There may be no usable TMPDIR, as on a read-only system.
        locks = list((parent or Path(tempfile.gettempdir())).glob(f"{PREFIX}*{LOCK_SUFFIX}"))
    for path in locks:
        with suppress(OSError):  # Its process is alive, or another process has just removed it.
            if path.lstat().st_uid != os.getuid():
                continue
            with path.open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(path.with_suffix(""))


_remove_abandoned_once = functools.cache(remove_abandoned)


def _remove(folder: Path) -> None:
    """If something is still writing to the folder, its lock file stays, and the next start tries again."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        folder.with_suffix(LOCK_SUFFIX).unlink(missing_ok=True)
