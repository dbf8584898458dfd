"""Which words of a command name the user's files, and what a run gets for each.

Nothing says whether a script reads or writes a file. So a run gets the user's own file only where the command
spells its path as `./NAME`, and otherwise a copy that it cannot damage.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

COPY_LIMIT_BYTES = 64 << 20
_SCRIPT_SUFFIXES = (".py", ".pyz", ".sh", ".bash", ".zsh", ".jl", ".R", ".lua", ".ipynb")
_INTERPRETER = re.compile(r"python[\d.]*|(ba|z)?sh")

Kind = Literal["own", "copy", "too large", "folder", "outside", "namesake", "new"]
"""
own        the run gets the user's file or folder
copy       the run gets a copy of the file
too large, folder, outside
           it cannot be copied into the run's folder, so the command has to say which it means
namesake   a word such as `ppo`, which a folder also has as its name. It stays as it is
new        a path such as `./runs` that does not exist. It stays as it is, and so is in the run's folder
"""


@dataclass(frozen=True)
class Named:
    """A word, or the value in `option=value`, that is a path."""

    place: int
    """Among the command's words."""
    text: str
    kind: Kind
    path: Path


def named_paths(words: Sequence[str], folders: Sequence[Path]) -> list[Named]:
    """`words` may begin with NAME=value, and `folders` are where to look, in order.

    A program that is named without a slash is left out, since it is looked for on PATH.
    """
    found: list[Named] = []
    has_script = False
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        text = word.partition("=")[2] if "=" in word else word
        is_program = "=" not in word and all("=" in each for each in words[:place])
        if not text or text.startswith("/") or before == "-m" or (is_program and "/" not in word):
            continue
        if text.startswith("~/"):
            found.append(Named(place, text, "own", Path(text).expanduser()))
            continue
        # os.path answers False, where Path raises, for a word that is too long to be a name.
        path = next(filter(os.path.exists, (folder / text for folder in folders)), None)
        if path is None:
            if text.startswith(("./", "../")):
                found.append(Named(place, text, "new", folders[0] / text))
            continue
        # A launcher's option may be followed by the script. After the script, it is followed by its value.
        is_a_value = text != word or (has_script and before.startswith("-"))
        is_script = not is_a_value and _is_script(path, before)
        has_script |= is_script and not is_program
        found.append(Named(place, text, "own" if is_script or is_program else _kind(text, path), path))
    return found


def why_refused(named: Named) -> str | None:
    reason = {
        "too large": f"is over {COPY_LIMIT_BYTES >> 20} MiB, too large to copy for each run",
        "folder": "is one of your folders",
        "outside": "leads out of a run's folder",
    }.get(named.kind)
    if reason is None:
        return None
    return (
        f"'{named.text}' {reason}. Write ./{named.text} to read it, or {{folder}}/{named.text} to write it."
    )


def _is_script(path: Path, before: str) -> bool:
    after_an_interpreter = bool(_INTERPRETER.fullmatch(Path(before).name))
    return after_an_interpreter or (path.is_file() and path.suffix in _SCRIPT_SUFFIXES)


def _kind(text: str, path: Path) -> Kind:
    if text.startswith(("./", "../")):
        return "own"
    if not path.is_file():
        return "folder" if "/" in text else "namesake"
    if ".." in Path(text).parts:
        return "outside"
    return "copy" if path.stat().st_size <= COPY_LIMIT_BYTES else "too large"
