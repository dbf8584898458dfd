"""The paths of a stored sweep that began when they were told apart by their options' names.

Its new runs must get what its earlier runs got. No new sweep comes here.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from seedrace.trainers.command.paths import Named

_WRITTEN = re.compile(
    r"(?i)(^|[-_.])(out(put)?|log|save|result|run|work|exp|tensorboard|tb)s?[-_.]?(dir|folder|path|file|root|to)?$"
)
_TAKES_A_FOLDER = re.compile(r"(?i)(dir|directory|folder|path|root|data|dataset)s?$")


def as_first_read(found: Iterable[Named], words: Sequence[str], cwd: Path | None) -> Iterator[Named]:
    """A small input is still copied: the run reads the same, and cannot overwrite it."""
    for named in found:
        if named.text.startswith("~/"):
            yield named
        elif _was_an_input(named, _option(words, named.place), cwd):
            yield named if named.kind == "copy" else replace(named, kind="own")


def _option(words: Sequence[str], place: int) -> str:
    if "=" in words[place]:
        return words[place].partition("=")[0]
    return words[place - 1] if place and re.fullmatch(r"-[^=]+", words[place - 1]) else ""


def _was_an_input(named: Named, option: str, cwd: Path | None) -> bool:
    if named.kind == "new" or _WRITTEN.search(option) or (cwd and (cwd / named.text).exists()):
        return False
    if not named.path.is_dir():
        return True
    return not _WRITTEN.search(Path(named.text).name) and bool(
        "/" in named.text or _TAKES_A_FOLDER.search(option)
    )
