"""An object store, through pyarrow. Every call may be repeated, and raises OSError if it fails."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from pyarrow.fs import FileSelector, FileSystem, FileType, copy_files

CHUNK_BYTES = 64 << 20
"""A download makes one request for each."""
_BUSY = re.compile(r"SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING|HTTP status (429|5\d\d)")
_SILENT = re.compile(r"NETWORK_CONNECTION|REQUEST_TIMEOUT")


def with_options(uri: str) -> str:
    """The URI with the S3 options that it does not set itself."""
    if not uri.startswith("s3://"):
        return uri
    given = parse_qs(urlsplit(uri).query)
    options = {"allow_delayed_open": "true"}  # A small write is then one request, and not three.
    # On AWS pyarrow looks up the bucket's region, which may differ from AWS_REGION. It would also ask AWS
    # about a bucket that is on another server.
    if "endpoint_override" in given or any(map(os.environ.get, ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"))):
        options["region"] = (
            os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        )
    added = urlencode({name: value for name, value in options.items() if name not in given})
    return f"{uri}{'&' if '?' in uri else '?'}{added}" if added else uri


class Remote:
    """Paths are relative to the URI."""

    def __init__(self, uri: str) -> None:
        self._files, root = FileSystem.from_uri(with_options(uri))
        self._root = root.rstrip("/")
        self.has_answered = False

    def is_outage(self, error: BaseException) -> bool:
        """Whether waiting may help. A server that has never answered is taken for a wrong address."""
        return bool(_BUSY.search(str(error)) or (self.has_answered and _SILENT.search(str(error))))

    def read(self, path: str) -> bytes:
        """pyarrow asks for the size and then for that many bytes, which cuts a file that grew in between."""
        while True:
            with self._files.open_input_file(self._key(path)) as file:
                data = bytes(file.read())
            if self._files.get_file_info(self._key(path)).size == len(data):
                return data

    def write(self, path: str, data: bytes) -> None:
        with self._files.open_output_stream(self._key(path), compression=None) as stream:
            stream.write(data)

    def is_file(self, path: str) -> bool:
        return bool(self._files.get_file_info(self._key(path)).is_file)

    def sizes(self, path: str) -> dict[str, int]:
        found = self._files.get_file_info(FileSelector(self._key(path), allow_not_found=True))
        return {info.base_name: info.size or 0 for info in found}

    def remove(self, path: str) -> None:
        kind = self._files.get_file_info(self._key(path)).type
        if kind == FileType.File:
            self._files.delete_file(self._key(path))
        elif kind == FileType.Directory:
            self._files.delete_dir(self._key(path))

    def move(self, path: str, to: str) -> None:
        """A folder, file by file."""
        for name in self._files_under(path):
            self._files.move(self._key(path) + name, self._key(to) + name)
        self.remove(path)

    def upload(self, file: Path, path: str) -> None:
        copy_files(str(file), self._key(path), destination_filesystem=self._files)

    def download(self, path: str, file: Path) -> None:
        """A file, or a folder with all that it holds."""
        names = [""] if self.is_file(path) else self._files_under(path)
        for name in names:
            (target := Path(f"{file}{name}")).parent.mkdir(parents=True, exist_ok=True)
            copy_files(
                self._key(path) + name, str(target), source_filesystem=self._files, chunk_size=CHUNK_BYTES
            )

    def _files_under(self, path: str) -> list[str]:
        """Each starts with a slash."""
        found = self._files.get_file_info(FileSelector(self._key(path), recursive=True, allow_not_found=True))
        return [info.path.removeprefix(self._key(path)) for info in found if info.is_file]

    def _key(self, path: str) -> str:
        return f"{self._root}/{path}".rstrip("/")
