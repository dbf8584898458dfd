"""A run's checkpoints: folders that a trainer fills, each sealed by a manifest that is written last."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from seedrace.errors import refuse_newer_format
from seedrace.scratch import scratch_folder
from seedrace.storage.store import StorageError, Store, has_no_room, is_disk_full

FORMAT = 1
MANIFEST = "seedrace-checkpoint.json"


def run_path(run_id: str) -> str:
    return f"runs/{run_id}"


def checkpoint_path(run_id: str, iteration: int, attempt: str) -> str:
    """`attempt` keeps a worker that was given up for dead from writing over its successor."""
    return f"{run_path(run_id)}/checkpoints/{iteration:06d}-{attempt}"


def rank_path(path: str, rank: int) -> str:
    return f"{path}/rank-{rank}" if rank else path


def save(store: Store, path: str, write: Callable[[Path], None], *, ranks: int = 1) -> bool:
    """Have `write` fill a folder, and put it at `path`. Until the manifest is there it does not count.

    Returns whether it wrote any file. Rank 0 gives `ranks`, since the others' folders lie inside its own.
    """
    others = {f"rank-{rank}" for rank in range(1, ranks)}
    store.make_folder(path)
    with _local_folder(store, path) as folder:
        try:
            write(folder)
            own = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
            files = {
                name.as_posix(): _fingerprint(folder / name, sync=True)
                for name in own
                if name.parts[0] not in others
            }
        except Exception as error:
            full = _filled(folder, error)
            shutil.rmtree(folder, ignore_errors=True)
            store.check_in_place()
            if full and store.local:
                raise store.error("write", path, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))) from error
            if full:
                raise StorageError(
                    f"Cannot write a checkpoint in {folder.parent}, from where it goes to {store}. The disk "
                    "is full. Free some space or set TMPDIR, then run the same command again."
                ) from error
            raise
        if not store.local:
            for name in files:
                store.upload(folder / name, f"{path}/{name}")
    store.write(f"{path}/{MANIFEST}", json.dumps({"format": FORMAT, "files": files}).encode())
    return bool(files)


def _filled(folder: Path, error: Exception) -> bool:
    """Whether a failed save ran out of room in `folder`, and not on another disk that the trainer uses."""
    if not folder.is_dir():
        return False
    if is_disk_full(error) and isinstance(named := getattr(error, "filename", None), str | Path):
        return Path(named).absolute().is_relative_to(folder) or has_no_room(folder)
    # torch and safetensors raise errors of their own, and may remove the file that did not fit.
    says_full = is_disk_full(error) or os.strerror(errno.ENOSPC) in str(error)
    too_large = getattr(error, "errno", None) == errno.EFBIG
    return too_large or has_no_room(folder) or (says_full and shutil.disk_usage(folder).free < 1 << 30)


@contextmanager
def opened(store: Store, path: str) -> Iterator[Path | None]:
    """The checkpoint as a local folder, or None if it is missing, truncated or altered."""
    try:
        manifest = json.loads(store.read(f"{path}/{MANIFEST}") or b"")
        refuse_newer_format(store.address(path), manifest["format"], FORMAT)
        files = dict(manifest["files"])
    except (ValueError, KeyError, TypeError):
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


def stored(store: Store, run_id: str) -> dict[str, int]:
    """The iteration of each of a run's checkpoints, unfinished ones too, by path."""
    folder = f"{run_path(run_id)}/checkpoints"
    iterations = {f"{folder}/{name}": name.partition("-")[0] for name in store.names(folder)}
    return {path: int(iteration) for path, iteration in iterations.items() if iteration.isdigit()}


def prune(store: Store, run_id: str, keep: Collection[str], spared_after: int | None) -> None:
    """Remove the run's other checkpoints, except those past `spared_after`. One that fails stops no other."""
    failure = None
    for path, iteration in stored(store, run_id).items():
        if path not in keep and (spared_after is None or iteration <= spared_after):
            try:
                store.remove(path)
            except StorageError as error:
                failure = error
    if failure:
        raise failure


@contextmanager
def _local_folder(store: Store, path: str) -> Iterator[Path]:
    if store.local:
        yield store.local / path
        return
    with scratch_folder() as folder:
        yield folder


def _fingerprint(file: Path, *, sync: bool = False) -> dict[str, int]:
    checksum = size = 0
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 22):
            checksum, size = zlib.crc32(chunk, checksum), size + len(chunk)
        if sync:
            os.fsync(stream.fileno())
    return {"bytes": size, "crc32": checksum}
