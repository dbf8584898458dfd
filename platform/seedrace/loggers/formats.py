"""The formats that hold curves. To add one, write a reader and list it here."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from seedrace.loggers.log import Log, Request
from seedrace.loggers.progress import read_dreamer, read_progress
from seedrace.loggers.stable_baselines3 import read_evaluations, read_monitors
from seedrace.loggers.tensorboard import read_event_files

Reader = Callable[[Sequence[Path], Request], Iterator[Log]]
"""Given the files of one folder, it yields the logs in those that are of its format."""

OWN_NAMES: tuple[Reader, ...] = (read_monitors, read_evaluations)
"""No other logger uses the names of their metrics, such as `r` and `results`."""
READERS: tuple[Reader, ...] = (*OWN_NAMES, read_dreamer, read_event_files, read_progress)
"""Where two hold the same metric, the earlier counts. A resume overwrites `progress.csv`, so that is last."""
