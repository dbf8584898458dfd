"""Keeps a sweep's secrets out of what its trainer prints."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from seedrace.config.secrets import Secrets

POLL_SECONDS = 0.05
CHUNK_BYTES = 1 << 20


@contextmanager
def concealed_output(secrets: Secrets) -> Iterator[None]:
    """Standard output and error go where they went, with stand-ins in place of the secrets."""
    if not secrets:
        yield
    elif os.path.sameopenfile(1, 2):  # One relay keeps their lines in order.
        with _relayed([1, 2], secrets):
            yield
    else:
        with _relayed([1], secrets), _relayed([2], secrets):
            yield


@contextmanager
def _relayed(descriptors: list[int], secrets: Secrets) -> Iterator[None]:
    """Through a file with no name. A full pipe would block C code that holds the GIL, and so its reader."""
    _flush()
    target, done = os.dup(descriptors[0]), threading.Event()
    with tempfile.TemporaryFile() as unfiltered:
        relay = threading.Thread(
            target=_relay, args=(unfiltered.fileno(), target, secrets, done), daemon=True
        )
        relay.start()
        for descriptor in descriptors:
            os.dup2(unfiltered.fileno(), descriptor)
        try:
            yield
        finally:
            _flush()
            done.set()
            relay.join()
            for descriptor in descriptors:
                os.dup2(target, descriptor)
            os.close(target)


def _relay(source: int, target: int, secrets: Secrets, done: threading.Event) -> None:
    """It passes on whole lines, since a secret may be written in two pieces."""

    def write(data: bytes) -> None:
        with suppress(OSError), open(target, "wb", closefd=False) as file:  # A full disk must not end a run.
            file.write(os.fsencode(secrets.conceal(os.fsdecode(data))))

    offset, unfinished, is_last = 0, b"", False
    while not is_last:
        is_last = done.wait(POLL_SECONDS)
        while chunk := os.pread(source, CHUNK_BYTES, offset):
            offset += len(chunk)
            data = unfinished + chunk
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            write(data[:end])
            unfinished = data[end:]
    write(unfinished)


def _flush() -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
