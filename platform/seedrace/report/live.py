"""Progress while a sweep runs: a live table on a terminal, and plain lines anywhere else."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from seedrace.report import terminal
from seedrace.results.model import Result

LINE_SECONDS = (10, 300)
"""Lines come more slowly as the sweep gets older, within these."""


def console_on(stream: TextIO) -> Console:
    return Console(
        file=stream, highlight=False, markup=False, emoji=False, width=None if stream.isatty() else 160
    )


def show(console: Console, parts: Iterable[RenderableType]) -> None:
    """Text is not wrapped, so that paths and links can be copied."""
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, Text))


class Display:
    """For the length of a `with` block. A stream that has gone away does not end the sweep."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._live: Live | None = None
        if stream and stream.isatty():
            self._live = Live(
                console=console_on(stream),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
        self._began, self._printed = time.monotonic(), -math.inf
        self._said: set[str] = set()

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Takes the live table away."""
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def say(self, text: str) -> None:
        self._print(terminal.plain(text))

    def update(self, result: Result) -> None:
        def is_new(text: str) -> bool:
            return result.topics.get(text, text) not in self._said

        warnings, notes = list(filter(is_new, result.warnings)), list(filter(is_new, result.notes))
        self._said.update(result.topics.get(text, text) for text in (*warnings, *notes))
        for remark in terminal.remarks(warnings, notes):
            self._print(remark)
        if self._live:
            with suppress(OSError):
                self._live.start()
                rows = max(3, self._live.console.height - 10)
                self._live.update(terminal.progress_view(result, rows), refresh=True)
            return
        now = time.monotonic()
        shortest, longest = LINE_SECONDS
        if now - self._printed >= min(longest, max(shortest, (now - self._began) / 20)):
            self._printed = now
            self.say(" | ".join([terminal.progress_line(result), *terminal.activities(result)]))

    def _print(self, text: Text) -> None:
        with suppress(OSError):
            if self._live:
                self._live.console.print(text)
            elif self._stream:
                print(text.plain, file=self._stream, flush=True)
