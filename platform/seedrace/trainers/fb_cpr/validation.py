"""A params model's validation errors, in the sweep file's words."""

import dataclasses
import typing
from typing import Any

from pydantic import ValidationError

from seedrace.errors import ParamError, suggest


def explained(error: ValidationError, model: type) -> ParamError:
    """pydantic words the faults of dataclasses as if they were calls, and suggests no name."""
    fault = error.errors()[0]
    path = [str(part) for part in fault["loc"]]
    if "input_filter" in path and "key" in path:
        return ParamError(".".join(path[: path.index("key") + 1]), "Give a list of observation groups.")
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return ParamError(
            ".".join(path), f"There is no such key. {suggest(path[-1], _keys_at(model, path[:-1]))}"
        )
    found = repr(fault["input"])
    if fault["type"] in ("dataclass_type", "model_type"):
        return ParamError(".".join(path), f"This is a block of keys, but it is given {found[:60]}.")
    return ParamError(
        ".".join(path), f"{fault['msg'].removeprefix('Value error, ')}, but it is {found[:60]}."
    )


def _keys_at(block: Any, path: list[str]) -> list[str]:
    for part in path:
        inner = _fields(block)[part] if _fields(block) else typing.get_args(block)[-1]
        block = typing.get_args(inner)[0] if type(None) in typing.get_args(inner) else inner
    return list(_fields(block))


def _fields(block: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(block):
        return {field.name: field.type for field in dataclasses.fields(block)}
    return {name: field.annotation for name, field in getattr(block, "model_fields", {}).items()}
