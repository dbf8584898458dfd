"""What one run starts: its words, its working directory and its environment."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, Self

from seedrace.config.sweep import Sweep
from seedrace.trainers.command.template import ASSIGNMENT, Template

_OUTPUT = re.compile(
    r"(?i)(^|[-_.])(out(put)?|log|save|result|run|work|exp|tensorboard|tb)s?[-_.]?(dir|folder|path|file|root|to)?$"
)
"""An option or a folder with such a name is for output, which stays in the run's own folder."""
_PATH_OPTION = re.compile(r"(?i)(dir|directory|folder|path|root|data|dataset)s?$")
"""After any other option a bare word is no folder: `--algo ppo` does not mean a package `ppo/`."""


@dataclass(frozen=True)
class Launch:
    words: list[str]
    assigned: dict[str, str]
    """The NAME=value words before the program."""
    cwd: Path
    base: Path

    @classmethod
    def of(cls, sweep: Sweep, base: Path, params: Mapping[str, Any], seed: int, folder: Path) -> Self:
        base, folder = base.absolute(), folder.absolute()
        cwd = base / Path(sweep.cwd).expanduser() if sweep.cwd else None
        filled = Template(sweep.command or ()).fill(params, seed=seed, steps=sweep.steps, folder=folder)
        count = len(list(takewhile(ASSIGNMENT.match, filled)))
        found = [_located(word, before, base, cwd) for before, word in pairwise(["", *filled])]
        assigned = dict(word.split("=", 1) for word in found[:count])
        launch = cls(found[count:], assigned, cwd or folder, base)
        launch.words[0] = launch._program(filled[count]) or launch.words[0]
        return launch

    def __str__(self) -> str:
        """As a shell would take it."""
        assigned = (f"{name}={shlex.quote(value)}" for name, value in self.assigned.items())
        return " ".join([*assigned, shlex.join(self.words)])

    def environment(self, **variables: str) -> dict[str, str]:
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        modules = [
            *([self.base] if "-m" in self.words else []),
            *(Path(each).absolute() for each in inherited),
        ]
        # Where no environment is activated, as in a notebook, `python` means the one that seedrace is in.
        path = [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
        activated = os.environ.keys() & {"VIRTUAL_ENV", "CONDA_PREFIX"}
        return {
            **os.environ,
            "PATH": os.pathsep.join(path if activated else reversed(path)),
            "PYTHONPATH": os.pathsep.join(map(str, modules)),
            "PYTHONUNBUFFERED": "1",
            **variables,
            **self.assigned,
        }

    def _program(self, word: str) -> str | None:
        if "/" in word:
            return str(self.cwd / word) if (self.cwd / word).is_file() else None
        return shutil.which(word, path=os.pathsep.join([self.environment()["PATH"], str(self.cwd)]))


def _located(word: str, before: str, base: Path, cwd: Path | None) -> str:
    """`word` or the value of `option=value`, made absolute if it names an input.

    As with `run.locate`, that lies beside the sweep file, or else in seedrace's working directory.
    """
    name, equals, value = word.partition("=")
    prefix, option = (f"{name}=", name) if equals else ("", before if re.fullmatch(r"-[^=]+", before) else "")
    value = value if equals else word
    if value.startswith("~/"):
        return f"{prefix}{Path(value).expanduser()}"
    if not value or value.startswith("/") or option == "-m" or _OUTPUT.search(option):
        return word
    # os.path answers False, where Path raises, for a word that is too long to be a name.
    exists = os.path.exists
    found = next(filter(exists, (base / value, Path(value).absolute())), None)
    if found is None or (cwd and exists(cwd / value)):
        return word
    if found.is_dir() and (
        _OUTPUT.search(Path(value).name) or not ("/" in value or _PATH_OPTION.search(option))
    ):
        return word
    return f"{prefix}{found}"
