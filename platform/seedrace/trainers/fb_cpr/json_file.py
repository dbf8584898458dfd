"""Reading a JSON config as people save it, with the line of every key."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedrace.errors import InputError
from seedrace.textfiles import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 32

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")
_TOKEN = re.compile(rf"({_STRING})(\s*+:)?|[{{}}\[\],\n]")


@dataclass(frozen=True, eq=False)
class JsonFile:
    path: Path
    values: dict[str, Any]
    lines: dict[str, int]
    """By dotted key, with list entries by index."""

    def place(self, key: str) -> str | None:
        """`file:line` of the key, or of the list that holds it. None if the file does not set it."""
        line = self.lines.get(key) or self.lines.get(re.sub(r"\.\d+$", "", key))
        return f"{self.path}:{line}" if line else None


def read_json(path: Path) -> JsonFile:
    """Comments and trailing commas are allowed."""
    text = read_text(path, limit_bytes=MAX_BYTES)
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0], text)
    lines, repeated = _key_lines(text, path)
    try:
        values = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: this is not valid JSON ({error.msg}, column {error.colno}). "
            "JSON has straight double quotes, commas between entries, and true, false and null in lower case."
        ) from None
    except ValueError:
        raise InputError(f"{path} holds a number with thousands of digits. Is it the right file?") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold one JSON object, {{...}}, with the config's keys.")
    if repeated:
        key, line = repeated[0]
        raise InputError(f"{path}:{line}: '{key}' is already set on line {lines[key]}. Remove one of them.")
    return JsonFile(path, values, lines)


def _key_lines(text: str, path: Path) -> tuple[dict[str, int], list[tuple[str, int]]]:
    lines: dict[str, int] = {}
    repeated = []
    trail: list[str | int] = []  # the key or index reached in each open object or list
    line = 1
    for token in _TOKEN.finditer(text):
        if token[0] in ("{", "["):
            trail.append("" if token[0] == "{" else 0)
            if len(trail) > MAX_DEPTH:
                raise InputError(f"{path}:{line}: nested over {MAX_DEPTH} levels deep. Is it the right file?")
        elif token[0] in ("}", "]"):
            del trail[-1:]
        elif token[0] == "," and trail and isinstance(trail[-1], int):
            trail[-1] += 1
        elif token[2] and trail:
            trail[-1] = token[1][1:-1][:100]
            key = ".".join(map(str, trail))
            if key in lines:
                repeated.append((key, line))
            lines.setdefault(key, line)
        line += token[0].count("\n")
    return lines, repeated
