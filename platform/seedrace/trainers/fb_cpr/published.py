"""A published `TrainConfig`: JSON, in which people leave comments and trailing commas."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedrace.config.document import MAX_BYTES, parse
from seedrace.errors import InputError
from seedrace.textfiles import read_text

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")


@dataclass(frozen=True, eq=False)
class Published:
    path: Path
    values: dict[str, Any]
    places: dict[str, str]

    def place(self, key: str) -> str | None:
        """`file:line` of a dotted key, or of the list that holds it. None if the file does not set it."""
        return self.places.get(key) or self.places.get(re.sub(r"\.\d+$", "", key))


def read_published(path: Path) -> Published:
    text = read_text(path, limit_bytes=MAX_BYTES)
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0], text)
    values = None
    try:
        with suppress(RecursionError):  # `parse` refuses it below, with its line
            values = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: this is not valid JSON ({error.msg}, column {error.colno}). "
            "JSON has straight double quotes, commas between entries, and true, false and null in lower case."
        ) from None
    except ValueError:
        raise InputError(f"{path} holds a number with thousands of digits. Is it the right file?") from None
    places = parse(text, str(path)).places
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold one JSON object, {{...}}, with the config's keys.")
    if "agent" not in values and values.keys() & {"model", "train"}:  # a published checkpoint's config.json
        return Published(path, {"agent": values}, {f"agent.{key}": place for key, place in places.items()})
    return Published(path, values, places)
