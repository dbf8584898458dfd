"""What one run starts: its words, its working directory and its environment."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from seedrace.config.secrets import Secrets
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.storage import migrate
from seedrace.trainers.command.copies import make_copies
from seedrace.trainers.command.paths import Named, named_paths, why_refused
from seedrace.trainers.command.template import ASSIGNMENT, Template


@dataclass(frozen=True)
class Resumed:
    checkpoint: Path
    step: float | None
    """On the script's own axis, as it counted in its first attempt. None where only the script knows it."""


@dataclass(frozen=True)
class Launch:
    words: list[str] = field(repr=False)
    assigned: dict[str, str] = field(repr=False)
    """The NAME=value words before the program."""
    cwd: Path
    base: Path
    folder: Path
    """The run's own."""
    paths: list[Named]
    secrets: Secrets

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        base: Path,
        params: Mapping[str, Any],
        seed: int,
        folder: Path,
        resumed: Resumed | None = None,
    ) -> Self:
        """`params` have their secrets filled in. Raises InputError for a path that could mean two things."""
        base, folder = base.absolute(), folder.absolute()
        cwd = start_folder(sweep, base)
        words = words_of(sweep, params, seed, folder, resumed)
        paths = paths_of(sweep, words, base)
        for named in paths:
            option = words[named.place].removesuffix(named.text)
            if named.kind == "own":
                words[named.place] = f"{option}{named.path}"
            elif named.kind == "copy" and cwd:  # There the bare name would be the user's own file.
                words[named.place] = f"{option}{folder / named.text}"
        count = len(list(takewhile(ASSIGNMENT.match, words)))
        assigned = dict(word.split("=", 1) for word in words[:count])
        launch = cls(words[count:], assigned, cwd or folder, base, folder, paths, sweep.secrets)
        launch.words[0] = launch._program(words[count]) or words[count]
        return launch

    def __str__(self) -> str:
        """As a shell would take it, without its secrets."""
        conceal = self.secrets.conceal
        assigned = (f"{name}={shlex.quote(conceal(value))}" for name, value in self.assigned.items())
        return " ".join([*assigned, shlex.join(conceal(self.words))])

    def copy_files(self) -> None:
        """Gives the run its own copy of each small file that the command names."""
        copied = {str(Path(named.text)): named.path for named in self.paths if named.kind == "copy"}
        make_copies(copied, self.folder)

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
        on_path = shutil.which(word, path=self.environment()["PATH"])
        beside = (folder / word for folder in (self.cwd, self.base, Path.cwd()))
        return on_path or next((str(file) for file in beside if file.is_file()), None)


def words_of(
    sweep: Sweep, params: Mapping[str, Any], seed: int, folder: Path, resumed: Resumed | None
) -> list[str]:
    template = Template.of(sweep)
    values: dict[str, Any] = {"seed": seed, "steps": sweep.steps, "folder": folder}
    if resumed is None:
        return template.fill(params, **values)
    own: dict[str, Any] = {"checkpoint": resumed.checkpoint}
    if resumed.step is not None:
        own["step"] = int(resumed.step)
        values["remaining"] = (sweep.first_step or 0) + (sweep.steps or 0) - own["step"]
    return [*template.fill(params, **values), *template.fill_resume(params, **values, **own)]


def start_folder(sweep: Sweep, base: Path) -> Path | None:
    """The sweep's `cwd`, if it has one."""
    return base / Path(sweep.cwd).expanduser() if sweep.cwd else None


def paths_of(sweep: Sweep, words: list[str], base: Path) -> list[Named]:
    """They are looked for in `cwd`, beside the sweep file, and in seedrace's working directory."""
    cwd = start_folder(sweep, base)
    paths = named_paths(words, [*([cwd] if cwd else []), base, Path.cwd()])
    if sweep.guesses:
        before = ["", *words]
        inputs = [
            each
            for each in paths
            if migrate.was_an_input(before[each.place], words[each.place], each.path, cwd)
        ]
        # A small input is still copied: the run reads the same, and cannot overwrite it.
        return [each if each.kind == "copy" else replace(each, kind="own") for each in inputs]
    for refusal in filter(None, map(why_refused, paths)):
        raise InputError(refusal)
    return paths
