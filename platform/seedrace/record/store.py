"""A folder that is local, on a shared volume or in S3. Files are written whole: no append, no rename."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact


class StorageError(SeedraceError):
    """The sweep folder cannot be read or written."""


def is_disk_full(error: BaseException) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Store:
    """Paths are relative to the folder, with forward slashes."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        if text.startswith("file://"):
            text = unquote(urlsplit(text).path)
        self.local = None if "://" in text else Path(text).expanduser().absolute()
        self.uri = str(self.local or text)
        """With any credentials: for opening the folder elsewhere, never for showing."""

    def __str__(self) -> str:
        return redact(self.uri)

    def address(self, path: str) -> str:
        if self.local:
            return str(self.local / path)
        parts = urlsplit(self.uri)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/{path}"

    def read(self, path: str) -> bytes | None:
        """None if there is no such file."""
        with self._explained("read", path), suppress(FileNotFoundError, NotADirectoryError):
            if self.local:
                return (self.local / path).read_bytes()
            with self._files.open_input_stream(self._key(path), compression=None) as stream:
                return bytes(stream.read())
        return None

    def write(self, path: str, data: bytes) -> None:
        """A reader sees the old file or the new one, whenever the writer dies."""
        with self._explained("write", path):
            if not self.local:
                with self._files.open_output_stream(self._key(path), compression=None) as stream:
                    stream.write(data)
                return
            target = self.local / path
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f".{target.name}.partial")
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def names(self, path: str = "") -> list[str]:
        """What a folder holds, sorted. Empty if it does not exist."""
        with self._explained("list", path):
            if self.local:
                folder = self.local / path
                return sorted(entry.name for entry in folder.iterdir()) if folder.is_dir() else []
            from pyarrow.fs import FileSelector

            found = self._files.get_file_info(FileSelector(self._key(path), allow_not_found=True))
            return sorted(info.base_name for info in found)

    def remove(self, path: str) -> None:
        """A file or a folder, if it is there."""
        with self._explained("remove", path), suppress(FileNotFoundError):
            if self.local:
                target = self.local / path
                shutil.rmtree(target) if target.is_dir() else target.unlink()
            elif self._files.get_file_info(self._key(path)).is_file:
                self._files.delete_file(self._key(path))
            else:
                self._files.delete_dir_contents(self._key(path), missing_dir_ok=True)
                self._files.delete_dir(self._key(path))

    def upload(self, file: Path, path: str) -> None:
        """Copy a local file into a remote folder."""
        from pyarrow.fs import copy_files

        with self._explained("write", path):
            copy_files(str(file), self._key(path), destination_filesystem=self._files)

    def download(self, path: str, file: Path) -> None:
        """Copy a file out of a remote folder, if it is there."""
        from pyarrow.fs import copy_files

        file.parent.mkdir(parents=True, exist_ok=True)
        with self._explained("read", path), suppress(FileNotFoundError):
            copy_files(self._key(path), str(file), source_filesystem=self._files)

    @cached_property
    def _remote(self) -> tuple[Any, str]:
        from pyarrow.fs import FileSystem

        try:
            files, root = FileSystem.from_uri(self._with_region())
        except (ValueError, OSError) as error:
            raise InputError(
                redact(f"Cannot open {self.uri}: {error}. Give a local path, or s3://bucket/folder.")
            ) from None
        return files, root.rstrip("/")

    def _with_region(self) -> str:
        """Told no region, pyarrow asks AWS for the bucket's, even when the bucket is on another server."""
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_S3"):
            region = region or "us-east-1"
        if not region or not self.uri.startswith("s3://") or "region=" in self.uri:
            return self.uri
        return f"{self.uri}{'&' if '?' in self.uri else '?'}region={region}"

    @property
    def _files(self) -> Any:
        return self._remote[0]

    def _key(self, path: str) -> str:
        return f"{self._remote[1]}/{path}".rstrip("/")

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.error(action, path, error) from error

    def error(self, action: str, path: str, cause: OSError) -> StorageError:
        advice = (
            "Check the path and its permissions" if self.local else "Check the bucket and the credentials"
        )
        if is_disk_full(cause):
            advice = "The disk is full. Free some space"
        return StorageError(
            redact(
                f"Cannot {action} {self.address(path)}: {cause.strerror or cause}. {advice}, "
                "then run the same command again: what was recorded is kept."
            )
        )
