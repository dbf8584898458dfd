"""A run's own files and its output log, as a local folder wherever the sweep folder is."""

from contextlib import ExitStack, suppress
from pathlib import Path

from seedrace.scratch import scratch_folder
from seedrace.storage.checkpoints import run_path
from seedrace.storage.store import StorageError, Store

FILES = "files"


def log_name(rank: int) -> str:
    return f"output-rank-{rank}.log" if rank else "output.log"


class RunFiles:
    """For a remote sweep folder this is a working copy, and `publish` sends what has changed."""

    def __init__(self, store: Store, run_id: str, rank: int) -> None:
        self._store, self._path = store, run_path(run_id)
        self._stack = ExitStack()
        self._copy = None if store.local else self._stack.enter_context(scratch_folder())
        self._root = self._copy or Path(store.address(self._path))
        self.folder, self.log = self._root / FILES, self._root / log_name(rank)
        store.make_folder(f"{self._path}/{FILES}")
        if self._copy:
            self.folder.mkdir()
            for name in (FILES, self.log.name):
                store.download(f"{self._path}/{name}", self._root / name)
        self._published = self._stamps()

    def path_of(self, file: Path) -> str:
        """In the sweep folder."""
        return f"{self._path}/{file.relative_to(self._root).as_posix()}"

    def publish(self) -> None:
        """In the order of writing, and removals last, so that a kill leaves the folder as it once was."""
        stamps = self._stamps()
        for name, _ in sorted(stamps.items() - self._published.items(), key=lambda item: item[1]):
            try:
                self._store.upload(self._root / name, f"{self._path}/{name}")
            except StorageError:
                if (self._root / name).exists():  # A script that is still running may have removed it.
                    raise
        for name in self._published.keys() - stamps.keys():
            self._store.remove(f"{self._path}/{name}")
        self._published = stamps

    def close(self) -> None:
        self._stack.close()

    def _stamps(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        for file in self._root.rglob("*") if self._copy else ():
            with suppress(FileNotFoundError):
                if file.is_file():
                    stat = file.stat()
                    stamps[str(file.relative_to(self._root))] = stat.st_mtime_ns, stat.st_size
        return stamps
