"""Whether a node and the driver see each other's files under --out."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile

from seedrace.doctor.checks import Check, attempt
from seedrace.errors import SeedraceError
from seedrace.storage.store import StorageError, Store

NAME = "out"
FIX = "Give --out a path that every node mounts and can write, or s3://bucket/folder."


@dataclass(frozen=True)
class Scratch:
    """A folder inside --out that holds one file from the driver."""

    out: str
    name: str

    def check(self, node: str) -> Check:
        return attempt(NAME, node, FIX, self._exchange)

    def _exchange(self) -> str:
        store, own = Store(self.out).without_retries(), f"{self.name}/{uuid.uuid4().hex}"
        if store.read(f"{self.name}/driver") is None:
            raise SeedraceError(f"This node does not see the file that the driver wrote to {store}.")
        store.write(own, content := uuid.uuid4().bytes)
        if store.read(own) != content:
            raise SeedraceError(f"A file that was written to {store} reads back differently.")
        store.remove(own)
        return f"read the driver's file in {store}, and wrote and removed one"


@contextmanager
def scratch_in(store: Store) -> Iterator[Scratch]:
    """Afterwards the folder is as it was, or absent again."""
    store, name = store.without_retries(), f".doctor-{uuid.uuid4().hex[:8]}"
    above = (store.local, *store.local.parents) if store.local else ()
    absent = list(takewhile(lambda folder: not folder.exists(), above))
    try:
        store.create()
        store.write(f"{name}/driver", b"")
        yield Scratch(store.uri, name)
    finally:
        with suppress(StorageError, OSError):
            store.remove(name)
            for folder in absent:
                folder.rmdir()
