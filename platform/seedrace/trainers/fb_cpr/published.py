"""A published `TrainConfig`, read as JSON5: people leave comments and trailing commas in it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5

from seedrace.config.document import MAX_BYTES, Document, parse
from seedrace.errors import InputError
from seedrace.textfiles import read_text


@dataclass(frozen=True, eq=False)
class Published:
    values: dict[str, Any]
    document: Document
    """Knows the line of each key, unless the file has comments."""


def read_published(path: Path) -> Published:
    text = read_text(path, limit_bytes=MAX_BYTES)
    try:
        values = json5.loads(text, allow_duplicate_keys=False)
    except ValueError as error:
        problem = str(error).removeprefix("<string>:")
        raise InputError(f"{path}:{problem}. It must be valid JSON, in which // starts a comment.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Is it the right file?") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold one JSON object, {{...}}, with the config's keys.")
    document = Document(values, str(path))
    with suppress(InputError):  # json5 gives no lines, and YAML does not know its comments.
        document.places = parse(text, str(path)).places
    if "agent" not in values and values.keys() & {"model", "train"}:  # A published checkpoint's config.json.
        values = {"agent": values}
        document.places = {f"agent.{key}": place for key, place in document.places.items()}
    return Published(values, document)
