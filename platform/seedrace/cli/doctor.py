"""The command that tries a machine or a cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seedrace.cli.output import Json, output
from seedrace.cli.sweeps import Address, Overrides

if TYPE_CHECKING:
    from rich.text import Text

    from seedrace.doctor.checks import Check


def doctor(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A sweep file, whose trainer is then tried too.")
    ] = None,
    folder: Annotated[
        str | None,
        typer.Option("--out", metavar="DIR", help="Where the sweep will be written, as for `run`."),
    ] = None,
    overrides: Overrides = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Try what a sweep needs on every node, and say how to fix what fails."""
    from seedrace.doctor.examination import Doctor
    from seedrace.report.live import console_on, show
    from seedrace.results.formatting import plural

    with output(as_json) as out:
        examination, console = Doctor(file, overrides or (), folder, address), console_on(out.for_people)
        found = examination.examine(lambda check: show(console, _lines(check)))
        failed = sum(not check["ok"] for check in found["checks"])
        out.print(found, ["", f"{plural(failed, 'check')} failed." if failed else "Every check passed."])
    if failed:
        raise typer.Exit(1)


def _lines(check: "Check") -> list["Text"]:
    from seedrace.report.terminal import plain

    word, colour = ("FAIL", "red") if not check.ok else ("note", "yellow") if check.fix else ("ok", "green")
    line = plain(f"{word:<4}  {check.node}  {check.name:<10}  {check.detail}")
    line.stylize(colour, 0, 4)
    return [line, *([plain(f"      fix: {check.fix}")] if check.fix else [])]
