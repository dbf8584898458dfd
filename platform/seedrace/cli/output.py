"""Standard output, which with `--json` holds one JSON document and nothing else."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, TextIO

import typer

from seedrace.cli.streams import open_stream
from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")
]
Folder = Annotated[
    str, typer.Argument(metavar="DIR", help="The sweep folder: a path, or s3://bucket/folder.")
]


@dataclass
class Output:
    stream: TextIO
    as_json: bool
    printed: bool = False

    @property
    def for_people(self) -> TextIO:
        return sys.stderr if self.as_json else self.stream

    def print(self, document: Any, view: Iterable[Any]) -> None:
        """`document`, a model or plain data, with `--json`; else `view`, of rich renderables and text."""
        self.printed = True
        if not self.as_json:
            from seedrace.report.live import console_on, show
            from seedrace.report.terminal import plain

            show(console_on(self.stream), (plain(part) if isinstance(part, str) else part for part in view))
        else:
            text = (
                document.model_dump_json() if hasattr(document, "model_dump_json") else json.dumps(document)
            )
            print(redact(text), file=self.stream, flush=True)


@contextmanager
def output(as_json: bool) -> Iterator[Output]:
    """Whatever trainers and simulators print meanwhile, from Python or from C, goes to standard error."""
    sys.stdout.flush()
    with open_stream(os.dup(1), "utf-8", is_output=True, owned=True) as stream:
        os.dup2(2, 1)
        printer = Output(stream, as_json)
        try:
            with paths_as_input():
                yield printer
        except SeedraceError as error:
            if as_json and not printer.printed:
                printer.print({"error": str(error)}, ())
            raise


@contextmanager
def paths_as_input() -> Iterator[None]:
    """A path that the system refuses is the user's to mend, and needs no traceback."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise InputError(
            f"{error.filename}: {error.strerror}. Check the path and its permissions."
        ) from error


def complain(text: str) -> None:
    from seedrace.report.live import console_on, show
    from seedrace.report.terminal import plain

    show(console_on(sys.stderr), [plain(f"Error: {text}", "red")])
