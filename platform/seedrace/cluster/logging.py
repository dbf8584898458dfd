"""Keeps what Ray prints and logs in the driver off the user's terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

_LOGGERS = ("ray", "ray.tune", "ray.train")


@contextmanager
def ray_output_to(log: TextIO, *, stdout: bool = True) -> Iterator[None]:
    import ray.tune  # noqa: F401  Importing it installs the handlers that are replaced here.

    loggers = [logger for logger in map(logging.getLogger, _LOGGERS) if logger.handlers]
    before = [logger.handlers for logger in loggers]
    for logger in loggers:
        logger.handlers = [logging.StreamHandler(log)]
    try:
        with redirect_stdout(log if stdout else sys.stdout), redirect_stderr(log):
            yield
    finally:
        for logger, handlers in zip(loggers, before, strict=True):
            logger.handlers = handlers
