"""The points that a script logs: to TensorBoard files or other logs in its folder, and as JSON lines."""

import json
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seedrace.loggers.event_files import EventFile, event_files, scalars
from seedrace.trainers.command.curve import Logged
from seedrace.trainers.command.file_logs import FileLogs

EARLIER = ".earlier-attempts"
RESUME = ".seedrace-resume"
OURS = (EARLIER, RESUME)
"""The folders that seedrace keeps in a run's. Nothing in them is taken for the script's present output."""
_JSON = json.JSONDecoder(parse_int=float)


class Logs:
    def __init__(self, folder: Path, metric: str, printed_to: Path | None = None) -> None:
        """`printed_to` gets the numbers of each JSON line at once, so that they outlive this process."""
        self._folder, self._metric, self._printed_to = folder, metric, printed_to
        self._files: dict[Path, EventFile] = {}
        self._printed: deque[Logged] = deque()
        self._next_search = -math.inf
        self._writers: dict[str, set[Path]] = {}
        """By tag, the folders whose files hold it."""
        self.file_logs = FileLogs(folder, metric, ignored=[folder / name for name in OURS])
        self._tags: set[str] = set()
        """Of the event files and the printed lines."""

    def take_line(self, line: bytes) -> bool:
        """Whether it holds a JSON object with a step. A progress bar may share the line."""
        if b'"step"' not in line:
            return False
        taken = False
        for document in _json_objects(line.decode(errors="replace")):
            numbers = dict(_numbers(document))
            step = numbers.pop("step", None)
            if step is not None and math.isfinite(step):
                self._printed.extend([(tag, step, value, None) for tag, value in numbers.items()])
                taken = True
                if self._printed_to:
                    with suppress(OSError), self._printed_to.open("a") as file:  # The disk may be full.
                        file.write(json.dumps({"step": step, **numbers}) + "\n")
        return taken

    def files(self) -> list[str]:
        """Those that have been read, by their paths in the folder."""
        return [str(path.relative_to(self._folder)) for path in (*self._files, *self.file_logs.files)]

    def read(self, *, last: bool) -> Iterator[Logged]:
        """What is new. `last` says that the script has ended.

        A script may log its metric in several ways. It is taken from one: a file log if nothing else has it.
        """
        file_logs = self.file_logs
        for point in self._events_and_lines(last):
            if not (file_logs.following and point[0] in file_logs.names):
                self._tags.add(point[0])
                yield point
        if self._metric not in self._tags:
            yield from file_logs.read(last=last, rivalled=bool(self._files or self._tags))

    def _events_and_lines(self, last: bool) -> Iterator[Logged]:
        if last or time.monotonic() >= self._next_search:
            self._search()
        for _ in range(len(self._printed)):
            yield self._printed.popleft()
        for path, file in self._files.items():
            name, folder = path.relative_to(self._folder), path.parent
            prefix = f"{folder.name}/"
            for tag, step, value in scalars(file.events()):
                yield tag, step, value, name
                writers = self._writers.setdefault(tag, set())
                writers.add(folder)
                # Writers such as train/ and eval/ may share a tag, so each is also given a name of its own.
                if len(writers) > 1 or prefix + tag == self._metric:
                    yield prefix + tag, step, value, name

    def _search(self) -> None:
        """A folder of many files is searched less often, so that this takes at most 0.5% of the time."""
        began = time.thread_time()
        for path in event_files(self._folder):
            if path not in self._files and path.relative_to(self._folder).parts[0] not in OURS:
                self._files[path] = EventFile(path)
        self._next_search = time.monotonic() + 200 * (time.thread_time() - began)


def set_aside_earlier_attempt(folder: Path) -> None:
    """So that neither the script nor its reader takes the files from before a crash for this attempt's."""
    if found := [path for path in folder.iterdir() if path.name != EARLIER]:
        target = folder / EARLIER / str(len(list(folder.glob(f"{EARLIER}/*"))) + 1)
        target.mkdir(parents=True, exist_ok=True)
        for path in found:
            path.rename(target / path.name)


def _json_objects(text: str) -> Iterator[dict[str, object]]:
    """The outermost ones, wherever they stand in the text."""
    position = 0
    while (start := text.find("{", position)) >= 0:
        try:
            document, position = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            position = max(error.pos, start + 1)
        except RecursionError:
            return
        else:
            yield document


def _numbers(document: dict[str, object], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    """With None for a null, which is how many libraries write NaN."""
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}/")
        elif isinstance(value, float | bool):
            yield f"{prefix}{name}", float(value)
        elif value is None:
            yield f"{prefix}{name}", None
