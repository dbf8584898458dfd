"""The points in a script's monitor, evaluation and progress files, which are read whole each time."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from seedrace.errors import InputError, SeedraceError
from seedrace.loggers.formats import OWN_NAMES, READERS, Reader
from seedrace.loggers.log import Log, Request
from seedrace.loggers.tensorboard import read_event_files
from seedrace.trainers.command.curve import Logged

_READERS = tuple(reader for reader in READERS if reader is not read_event_files)
"""Event files can be read as they grow, which `Logs` does."""


class FileLogs:
    """Only a log that holds the ranking metric is followed, since each log counts steps in its own way."""

    def __init__(self, folder: Path, metric: str, ignored: Collection[Path]) -> None:
        self._folder, self._metric, self._ignored = folder, metric, ignored
        self._reader: Reader | None = None
        self._taken: Counter[tuple[Path, str]] = Counter()
        self._next_read = -math.inf
        self._last_cost = 0.0
        self.files: set[Path] = set()
        """Of the log that is followed. Each of several environments has a monitor file of its own."""
        self.names: set[str] = set()
        """Of the metrics in all the logs, followed or not."""

    @property
    def following(self) -> bool:
        return self._reader is not None

    def read(self, *, last: bool, rivalled: bool) -> Iterator[Logged]:
        """What is new. `rivalled` says that TensorBoard files or printed lines may yet bring the metric."""
        if not last and time.monotonic() < self._next_read:
            return
        began = time.thread_time()
        readers = OWN_NAMES if rivalled and not last else _READERS
        for reader in [self._reader] if self._reader else readers:
            if logs := self._logs(reader, last):
                self._reader = reader
                yield from self._new_points(logs)
                break
        # Reading takes about 1% of the time. One slow read does not count: the first one imports pyarrow.
        cost = time.thread_time() - began
        self._next_read = time.monotonic() + 100 * min(cost, self._last_cost)
        self._last_cost = cost

    def _logs(self, reader: Reader, last: bool) -> list[tuple[Log, str]]:
        """Those with the metric, each with the prefix that makes its name the metric's, such as `eval/`."""
        found = defaultdict(list)
        request = Request(self._metric, wants=lambda name: True, live=not last)
        for parent, folders, names in os.walk(self._folder):
            folders[:] = sorted(name for name in folders if Path(parent, name) not in self._ignored)
            try:
                for log in reader([Path(parent, name) for name in sorted(names)], request):
                    self.names |= log.curves.keys()
                    for prefix in ("", f"{log.path.name}/"):
                        if self._metric in (prefix + name for name in log.curves):
                            found[log.path].append((log, prefix))
            except (InputError, OSError) as error:  # The script may be writing the file at this moment.
                if last and self._reader:
                    raise SeedraceError(str(error)) from None
        return [logs[0] for logs in found.values()]

    def _new_points(self, logs: list[tuple[Log, str]]) -> Iterator[Logged]:
        if len(logs) > 1:
            choices = " or ".join(sorted(f"'{log.path.name}/{self._metric}'" for log, _ in logs))
            files = " and ".join(str(log.file.relative_to(self._folder)) for log, _ in logs)
            raise SeedraceError(f"Several files log '{self._metric}': {files}. Set 'metric' to {choices}.")
        [(log, prefix)] = logs
        self.files |= {log.file, *log.file.parent.glob("*monitor.csv")}
        for name, curve in log.curves.items():
            new = curve[self._taken[log.path, name] :]
            self._taken[log.path, name] += len(new)
            for step, value in zip(new.steps.tolist(), new.values.tolist(), strict=True):
                yield prefix + name, step, value, log.file.relative_to(self._folder)
