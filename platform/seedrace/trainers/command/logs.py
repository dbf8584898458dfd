"""The points that a script logs: to TensorBoard files in its folder, and as JSON lines."""

import json
import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from seedrace.trainers.command.event_files import EventFile, Point, event_files, scalars

EARLIER = ".earlier-attempts"


class Logs:
    def __init__(self, folder: Path, metric: str) -> None:
        self._folder, self._metric = folder, metric
        self._files: dict[Path, EventFile] = {}
        self._printed: deque[Point] = deque()
        self._next_search = -math.inf
        self.writers: dict[str, set[Path]] = {}
        """By tag, the folders whose files hold it."""

    def take_line(self, line: bytes) -> bool:
        """Whether it is a JSON object with a step."""
        if not line.lstrip().startswith(b"{"):
            return False
        try:
            numbers = dict(_numbers(json.loads(line, parse_int=float)))
        except (ValueError, RecursionError):
            return False
        if not math.isfinite(step := numbers.pop("step", math.nan)):
            return False
        self._printed.extend([(tag, step, value) for tag, value in numbers.items()])
        return True

    def read(self, *, last: bool) -> Iterator[Point]:
        """What is new. `last` says that the script has ended."""
        if last or time.monotonic() >= self._next_search:
            self._search()
        for _ in range(len(self._printed)):
            yield self._printed.popleft()
        for path, file in self._files.items():
            writer = path.parent
            prefix = f"{writer.name}/"
            for tag, step, value in scalars(file.events()):
                yield tag, step, value
                (writers := self.writers.setdefault(tag, set())).add(writer)
                # Writers such as train/ and eval/ may share a tag, so each is also given a name of its own.
                if len(writers) > 1 or prefix + tag == self._metric:
                    yield prefix + tag, step, value

    def _search(self) -> None:
        """A folder of many files is searched less often, so that this takes at most 0.5% of the time."""
        began = time.thread_time()
        for path in event_files(self._folder):
            if path not in self._files and not path.is_relative_to(self._folder / EARLIER):
                self._files[path] = EventFile(path)
        self._next_search = time.monotonic() + 200 * (time.thread_time() - began)


def set_aside_earlier_attempt(folder: Path) -> None:
    """So that neither the script nor its reader takes the files from before a crash for this attempt's."""
    if found := [path for path in folder.iterdir() if path.name != EARLIER]:
        target = folder / EARLIER / str(len(list(folder.glob(f"{EARLIER}/*"))) + 1)
        target.mkdir(parents=True, exist_ok=True)
        for path in found:
            path.rename(target / path.name)


def _numbers(document: dict[str, object], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}/")
        elif isinstance(value, float | bool):
            yield f"{prefix}{name}", float(value)
