"""The scalars of TensorBoard event files, also of files that are still being written."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat import tf
from tensorboard.compat.proto import event_pb2, types_pb2
from tensorboard.util.tensor_util import make_ndarray

Point = tuple[str, float, float]
"""(tag, step, value)."""


class EventFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loader: RawEventFileLoader | None = None

    def events(self) -> Iterator[event_pb2.Event]:
        """Those written since the last call. A record that is still incomplete waits for the next."""
        with suppress(FileNotFoundError, tf.errors.NotFoundError):  # A script may delete its old logs.
            self._loader = self._loader or RawEventFileLoader(str(self._path))
            for record in self._loader.Load():
                with suppress(DecodeError):
                    yield event_pb2.Event.FromString(record)


def scalars(events: Iterable[event_pb2.Event]) -> Iterator[Point]:
    for event in events:
        for value in event.summary.value:
            if value.HasField("simple_value"):
                yield value.tag, event.step, value.simple_value
            elif (  # As TensorFlow 2 writes them, and torch with new_style=True.
                value.HasField("tensor")
                and value.metadata.plugin_data.plugin_name in ("scalars", "")
                and value.tensor.dtype != types_pb2.DT_STRING
                and (array := make_ndarray(value.tensor)).size == 1
            ):
                yield value.tag, event.step, float(array.item())


def event_files(folder: Path) -> Iterator[Path]:
    """At any depth, oldest first within a folder. Links are left out: W&B makes one to each file."""
    for parent, folders, names in os.walk(folder):
        folders.sort()
        files = (Path(parent, name) for name in sorted(names) if "tfevents" in name)
        yield from (file for file in files if not file.is_symlink())
