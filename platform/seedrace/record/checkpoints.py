"""A run's checkpoints: folders that a trainer fills, each sealed by a manifest that is written last."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from seedrace.record.store import Store, is_disk_full

FORMAT = 1
MANIFEST = "seedrace-checkpoint.json"
KEPT = 2
"""While a run can go on: the newest, and one to fall back on."""


def run_path(run_id: str) -> str:
    return f"runs/{run_id}"


def checkpoint_path(run_id: str, iteration: int, attempt: str) -> str:
    """`attempt` keeps a worker that was given up for dead from writing over its successor."""
    return f"{run_path(run_id)}/checkpoints/{iteration:06d}-{attempt}"


def rank_path(path: str, rank: int) -> str:
    return f"{path}/rank-{rank}" if rank else path


def save(store: Store, path: str, write: Callable[[Path], None]) -> None:
    """Have `write` fill a folder, and put it at `path`. Until the manifest is there it does not count."""
    with _local_folder(store, path) as folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write(folder)
            files = {
                file.relative_to(folder).as_posix(): _fingerprint(file, sync=True)
                for file in folder.rglob("*")
                if file.is_file()
            }
        except Exception as error:
            # torch.save reports a full disk as a RuntimeError, so ask the disk too.
            full = is_disk_full(error) or (folder.exists() and shutil.disk_usage(folder).free < 1 << 20)
            shutil.rmtree(folder, ignore_errors=True)
            if full:
                raise store.error("write", path, OSError(28, os.strerror(28))) from error
            raise
        if not store.local:
            for name in files:
                store.upload(folder / name, f"{path}/{name}")
    store.write(f"{path}/{MANIFEST}", json.dumps({"format": FORMAT, "files": files}).encode())


@contextmanager
def opened(store: Store, path: str) -> Iterator[Path | None]:
    """The checkpoint as a local folder, or None if it is missing, truncated or altered."""
    try:
        files = json.loads(store.read(f"{path}/{MANIFEST}") or b"")["files"]
    except (ValueError, KeyError):
        files = None
    if files is None or any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
        yield None
        return
    with _local_folder(store, path) as folder:
        if not store.local:
            for name in files:
                store.download(f"{path}/{name}", folder / name)
        whole = all(
            (folder / name).is_file() and _fingerprint(folder / name) == files[name] for name in files
        )
        yield folder if whole else None


def prune(store: Store, run_id: str, keep: Collection[str], spared_after: int | None) -> None:
    """Remove the run's other checkpoints, unfinished ones too, except those past `spared_after`."""
    folder = f"{run_path(run_id)}/checkpoints"
    for name in store.names(folder):
        iteration = name.partition("-")[0]
        spared = not iteration.isdigit() or (spared_after is not None and int(iteration) > spared_after)
        if not spared and f"{folder}/{name}" not in keep:
            store.remove(f"{folder}/{name}")


@contextmanager
def _local_folder(store: Store, path: str) -> Iterator[Path]:
    if store.local:
        yield store.local / path
        return
    with tempfile.TemporaryDirectory(prefix="seedrace-") as folder:
        yield Path(folder)


def _fingerprint(file: Path, *, sync: bool = False) -> dict[str, int]:
    checksum = size = 0
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 22):
            checksum, size = zlib.crc32(chunk, checksum), size + len(chunk)
        if sync:
            os.fsync(stream.fileno())
    return {"bytes": size, "crc32": checksum}
