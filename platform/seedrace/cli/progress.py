"""Standard error while a trainer works in this process."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.live import Live
from rich.spinner import Spinner

from seedrace.errors import SeedraceError
from seedrace.report.live import console_on, show
from seedrace.report.terminal import plain, remarks
from seedrace.trainers.interface import Notice

LINE_SECONDS = 10


@contextmanager
def notices_shown(*, animated: bool) -> Iterator[Callable[[Notice], None]]:
    """A listener that prints each warning once, and the status as a spinner or as an occasional line."""
    with (
        os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace") as stream,
        ExitStack() as stack,
    ):
        console, warned, last_line = console_on(stream), set(), time.monotonic()
        spinner = None
        if animated and stream.isatty():
            spinner = Spinner("dots")
            live = Live(
                spinner, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            stack.enter_context(live)

        def listen(notice: Notice) -> None:
            nonlocal last_line
            if notice.kind == "warning" and notice.text not in warned:
                warned.add(notice.text)
                show(console, remarks([notice.text], ()))
            elif notice.kind == "status" and spinner:
                spinner.update(text=plain(notice.text))
            elif notice.kind == "status" and time.monotonic() - last_line > LINE_SECONDS:
                last_line = time.monotonic()
                show(console, [plain(notice.text)])

        yield listen


@contextmanager
def printing_hidden() -> Iterator[None]:
    """What Python or C prints meanwhile is shown only before a traceback, which it may explain."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            with _redirected(1, log.fileno()), _redirected(2, log.fileno()):
                yield
        except Exception as error:
            if not isinstance(error, SeedraceError | OSError):
                log.seek(0)
                shutil.copyfileobj(log, sys.stderr)
            raise


@contextmanager
def _redirected(descriptor: int, target: int) -> Iterator[None]:
    original = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(original, descriptor)
        os.close(original)
