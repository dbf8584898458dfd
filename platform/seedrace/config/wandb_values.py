"""Values that reach a script as they did from W&B's agent, which writes `str(value)` with no quotes."""

import json
import re
from collections.abc import Iterator
from typing import Any

_HYDRA_WORDS = {"true": True, "false": False, "null": None}
_HYDRA_INTEGER = re.compile(r"[+-]?(0|[1-9](_?\d)*)")
_HYDRA_FLOAT = re.compile(r"(?i)[+-]?((\d+\.\d*|\.\d+)(e[+-]?\d+)?|\d+e[+-]?\d+|inf|nan)")


def for_flags(value: Any) -> Any:
    """`{flags}` spells a list as JSON and takes a mapping apart, so those become W&B's own text."""
    if isinstance(value, dict) or (isinstance(value, list) and json.dumps(value) != str(value)):
        return str(value)
    return value


def for_hydra(value: Any) -> Any:
    """Hydra parsed W&B's text, so `[64,64]` was a list. `{overrides}` would put such text in quotes."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.lower() in _HYDRA_WORDS:
        return _HYDRA_WORDS[text.lower()]
    if _HYDRA_INTEGER.fullmatch(text):
        return int(text)
    if _HYDRA_FLOAT.fullmatch(text):
        return float(text)
    ends, inside = text[:1] + text[1:][-1:], text[1:-1]
    if ends in ("''", '""'):
        return inside.replace("\\" + text[0], text[0])
    if ends == "[]":
        return [for_hydra(item) for item in _items(inside)]
    if ends == "{}":
        pairs = (item.partition(":") for item in _items(inside))
        return {key.strip(): for_hydra(inner) for key, _, inner in pairs}
    return text


def _items(text: str) -> Iterator[str]:
    """The parts between the commas that are in no brackets or quotes."""
    start, depth, quote = 0, 0, ""
    for place, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"":
            quote = character
        elif character in "[{":
            depth += 1
        elif character in "]}":
            depth -= 1
        elif character == "," and not depth:
            yield text[start:place]
            start = place + 1
    if text.strip():
        yield text[start:]
