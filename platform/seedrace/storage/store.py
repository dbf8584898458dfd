"""A sweep folder that is local, on a shared volume or in S3. Files are written whole, never appended to."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import unquote, urlsplit

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from seedrace.atomic import replacing
from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact

if TYPE_CHECKING:
    from seedrace.storage.remote import Remote

HEADER_FILE = "sweep.json"
OUTAGE_SECONDS = 300
"""How long a call to a remote folder is tried again."""

T = TypeVar("T")


class StorageError(SeedraceError):
    """The sweep folder cannot be read or written."""


class FolderGone(StorageError):
    """The sweep folder was moved or deleted while it was in use."""


def is_disk_full(error: BaseException) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def has_no_room(folder: Path) -> bool:
    """Found by writing a MiB, since free space says nothing of quotas or inodes."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            written = probe.write(os.urandom(1 << 20))
            os.fsync(probe.fileno())
    except OSError as error:
        return is_disk_full(error)
    return written < 1 << 20


def _never() -> bool:
    return False


class Store:
    """Paths are relative to the folder, with forward slashes. Only `create` makes the folder itself."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        if text.startswith("file://"):
            text = unquote(urlsplit(text).path)
        self.local = None if "://" in text else Path(text).expanduser().absolute()
        self.uri = str(self.local or text)
        """With any credentials: for opening the folder elsewhere, never for showing."""
        self.gives_up: Callable[[], bool] = _never
        """Asked during an outage. True ends the wait with the error."""
        self._seen: set[str] = set()
        """Files that have been there. Copies of this store share it."""

    def __str__(self) -> str:
        return redact(self.uri)

    def without_retries(self) -> Self:
        """The same folder, for work that is soon done again anyway."""
        if not self.local:
            _ = self._remote  # Opened first, so that both share its connections.
        store = copy(self)
        store.gives_up = lambda: True
        return store

    @property
    def write_seconds(self) -> float:
        """How often a file that keeps changing is worth writing. S3 bills every request."""
        return 1 if self.local else 5

    def address(self, path: str) -> str:
        if self.local:
            return str(self.local / path)
        parts = urlsplit(self.uri)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/{path}"

    def create(self) -> None:
        if self.local:
            try:
                self.local.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot write to {self}: {error.strerror}. Choose another --out.") from None

    def check_in_place(self) -> None:
        """Raises FolderGone. A trainer may have made the path again, so the header must still be there."""
        if self.is_file(HEADER_FILE):
            self._seen.add(HEADER_FILE)
        elif self._seen or (self.local and not self.local.is_dir()):
            raise FolderGone(
                f"The sweep folder {self} has gone: it was moved or deleted while in use, or lost its "
                f"{HEADER_FILE}. If it was moved, run the same command with --out at its new place."
            )

    def make_folder(self, path: str) -> None:
        """Inside a local sweep folder. A remote one needs none."""
        if not self.local:
            return
        self.check_in_place()
        folder = self.local
        with self._explained("write", path):
            for part in PurePosixPath(path).parts:
                (folder := folder / part).mkdir(exist_ok=True)

    def is_file(self, path: str) -> bool:
        with self._explained("read", path):
            return (self.local / path).is_file() if self.local else self._retried(self._remote.is_file, path)

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""
        with self._explained("read", path), suppress(FileNotFoundError, NotADirectoryError):
            return (self.local / path).read_bytes() if self.local else self._retried(self._remote.read, path)
        return None

    def write(self, path: str, data: bytes) -> None:
        """A reader sees the old file or the new one, whenever the writer dies."""
        with self._explained("write", path):
            if not self.local:
                self._retried(self._remote.write, path, data)
                return
            self.make_folder(path.rpartition("/")[0])
            with replacing(self.local / path) as draft, draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())

    def names(self, path: str = "") -> list[str]:
        """What a folder holds, sorted. Empty if it does not exist."""
        with self._explained("list", path), suppress(FileNotFoundError, NotADirectoryError):
            if self.local:
                return sorted(entry.name for entry in (self.local / path).iterdir())
            return sorted(self._retried(self._remote.sizes, path))
        return []

    def sizes(self, path: str) -> dict[str, int]:
        """The bytes of each file in a folder, by name. Files that are being written are left out."""
        with self._explained("list", path):
            if not self.local:
                return self._retried(self._remote.sizes, path)
            return {file.name: file.stat().st_size for file in (self.local / path).glob("[!.]*")}

    def remove(self, path: str) -> None:
        """A file or a folder, if it is there."""
        with self._explained("remove", path), suppress(FileNotFoundError):
            if self.local:
                target = self.local / path
                shutil.rmtree(target) if target.is_dir() else target.unlink()
            else:
                self._retried(self._remote.remove, path)

    def move(self, path: str, to: str) -> None:
        """A folder. In S3 this is a copy, and is not atomic."""
        with self._explained("move", path):
            if self.local:
                self.make_folder(to.rpartition("/")[0])
                (self.local / path).rename(self.local / to)
            else:
                self._retried(self._remote.move, path, to)

    def upload(self, file: Path, path: str) -> None:
        """Copy a local file into a remote folder."""
        with self._explained("write", path):
            self._retried(self._remote.upload, file, path)

    def download(self, path: str, file: Path) -> None:
        """Copy a file or a folder out of a remote folder, if it is there."""
        with self._explained("read", path), suppress(FileNotFoundError):
            self._retried(self._remote.download, path, file)

    @cached_property
    def _remote(self) -> "Remote":
        from seedrace.storage.remote import Remote

        try:
            return Remote(self.uri)
        except (ValueError, OSError) as error:
            raise InputError(
                redact(f"Cannot open {self.uri}: {error}. Give a local path, or s3://bucket/folder.")
            ) from None

    def _retried(self, call: Callable[..., T], *arguments: object) -> T:
        retrying = Retrying(
            retry=retry_if_exception(self._remote.is_outage),
            stop=lambda attempts: stop_after_delay(OUTAGE_SECONDS)(attempts) or self.gives_up(),
            wait=wait_exponential(multiplier=0.5, max=10),
            reraise=True,
        )
        answer = retrying(call, *arguments)
        self._remote.has_answered = True
        return answer

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self.local and isinstance(error, FileNotFoundError):
                self.check_in_place()
            raise self.error(action, path, error) from error

    def error(self, action: str, path: str, cause: OSError) -> StorageError:
        if is_disk_full(cause):
            advice = f"The disk is full. Free some space{'' if self.local else ' in TMPDIR'}"
        elif self.local:
            advice = "Check the path and its permissions"
        elif self._remote.is_outage(cause):
            advice = "The server is busy or down. Wait until it is back"
        else:
            advice = "Check the bucket and the credentials"
        return StorageError(
            redact(
                f"Cannot {action} {self.address(path)}: {cause.strerror or cause}. {advice}, "
                "then run the same command again: what was recorded is kept."
            )
        )
