"""The `command` key: a line or a list, as the words that a process is given."""

import re
import shlex
from typing import Any

TRAINER = "command"
"""The `trainer` of a sweep that has a `command`."""
ITERATIONS = 50
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|[12&]?>>?(&[12])?")


def words(written: Any) -> list[str]:
    if isinstance(written, str):
        try:
            # A backslash that continues a line: YAML keeps its line break, or folds that to a space.
            split = shlex.split(re.sub(r"(?<=\s)\\\s", " ", written))
        except ValueError:
            raise ValueError("a quotation mark is not closed. Close it, or write a list of words.") from None
        if operator := next(filter(_SHELL_OPERATOR.fullmatch, shlex.split(written, posix=False)), None):
            raise ValueError(
                f"'{operator}' needs a shell, and none is used. Output goes to the run's log. "
                "Put anything more in a script, and write 'bash train.sh {seed} {flags}'."
            )
    elif isinstance(written, list):
        split = [_word(item) for item in written]
    else:
        raise ValueError("write one line, as 'python train.py --seed {seed} {flags}', or a list of words.")
    if not split:
        raise ValueError("it is empty. Write it as 'python train.py --seed {seed} {flags}'.")
    return split


def _word(item: Any) -> str:
    if isinstance(item, dict) and list(item.values()) == [None]:  # YAML reads a bare {seed} as a mapping.
        return f"{{{next(iter(item))}}}"
    if isinstance(item, dict | list) or item is None:
        raise ValueError(f"{item} is not one word. Put it in quotation marks.")
    return str(item).lower() if isinstance(item, bool) else str(item)
