"""What a built-in trainer adds to the command line, from a `cli.py` in its folder.

That module imports nothing heavy, since `--help` loads it. It holds:
  `COMMANDS`                    functions with typer's annotations, each of which returns a `Printout`
  `clip_of_file(path, episode)` optional: a `Clip` of an episode that the trainer stored, for `seedrace play`
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from seedrace.trainers.interface import Clip


@dataclass(frozen=True)
class Printout:
    document: dict[str, Any]
    """Printed with `--json`."""
    text: str
    failure: str | None = None
    """An error to give after printing, with exit status 1."""


def modules() -> list[ModuleType]:
    files = sorted(Path(__file__).parent.glob("*/cli.py"))
    return [import_module(f"{__package__}.{file.parent.name}.cli") for file in files]


def clip_of_file(path: Path, episode: int) -> Clip:
    # A second trainer that stores episodes would need a way to tell whose a file is.
    (reader,) = (module.clip_of_file for module in modules() if hasattr(module, "clip_of_file"))
    return reader(path, episode)
