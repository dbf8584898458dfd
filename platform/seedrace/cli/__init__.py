"""The command line: parse, call, print. Commands import what they need, so that `--help` is quick."""

import signal
import sys
from collections.abc import Callable

import typer

from seedrace.cli import doctor, policies, repair, results, steering, sweeps, trainers
from seedrace.cli.output import complain, paths_as_input
from seedrace.cli.streams import lost_output, open_stream
from seedrace.errors import InputError, SeedraceError
from seedrace.scratch import remove_abandoned

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Prepare": (sweeps.init, sweeps.check, doctor.doctor),
    "Race": (sweeps.run, sweeps.extend, repair.repair),
    "Steer": (steering.status, steering.drop, steering.add, steering.stop),
    "Compare": (results.report, results.ui, results.sync, results.compare),
    "Use": (policies.eval_, policies.play, policies.export, policies.leader, *trainers.COMMANDS),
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
    sys.stdout = open_stream(1, sys.stdout.encoding, is_output=True)
    sys.stderr = open_stream(2, sys.stderr.encoding, is_output=False)
    remove_abandoned()
    try:
        with paths_as_input():
            app(prog_name="seedrace")
    except SeedraceError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as done:
        sys.stdout.flush()
        if done.code or not lost_output:
            raise
        if isinstance(lost_output[0], BrokenPipeError):  # As in `seedrace report | head`.
            sys.exit(128 + signal.SIGPIPE)
        complain(f"Cannot write to standard output: {lost_output[0].strerror}. Send it somewhere else.")
        sys.exit(1)
