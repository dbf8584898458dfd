"""The commands that trainers bring with them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from seedrace.cli.output import Json, output
from seedrace.errors import SeedraceError
from seedrace.trainers import subcommands


def _printing(function: Callable[..., subcommands.Printout]) -> Callable[..., None]:
    """`function` as a command, with `--json`."""

    @functools.wraps(function)
    def command(as_json: bool, **arguments: Any) -> None:
        with output(as_json) as out:
            printout = function(**arguments)
            out.print(printout.document, [printout.text])
        if printout.failure:
            raise SeedraceError(printout.failure)

    flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    parameters = [*inspect.signature(function).parameters.values(), flag]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


COMMANDS = [_printing(function) for module in subcommands.modules() for function in module.COMMANDS]
