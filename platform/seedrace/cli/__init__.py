"""The command line: parse, call, print. Commands import what they need, so that `--help` is quick."""

import sys

import typer

from seedrace.cli import policies, results, rollouts, sweeps
from seedrace.cli.output import complain, paths_as_input
from seedrace.errors import InputError, SeedraceError

_PANELS = {
    "Race": (sweeps.init, sweeps.check, sweeps.run, sweeps.status, sweeps.stop, sweeps.extend),
    "Compare": (results.report, results.ui, results.sync, results.compare),
    "Use": (policies.eval_, policies.play, policies.export, policies.leader, rollouts.rollouts),
}

app = typer.Typer(
    help="Race RL configs across seeds, and name a winner only when the seeds support one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        with paths_as_input():
            app(prog_name="seedrace")
    except SeedraceError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
