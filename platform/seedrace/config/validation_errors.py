"""Pydantic's errors in a user's words."""

import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from seedrace.errors import suggest
from seedrace.redaction import redact

_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
"""In a model, and in a dataclass."""


def first_problem(error: ValidationError, model: type[BaseModel]) -> tuple[str, str]:
    """(dotted key, what is wrong). An unknown key comes first, since it often explains a missing one."""
    problem = min(error.errors(), key=lambda each: each["type"] not in _UNKNOWN_KEY)
    names = [str(part) for part in problem["loc"] if "[" not in str(part)]  # list[str] is a union's member.
    key = ".".join(names)
    given = problem["input"]
    shown = redact(repr(given))[:60]
    match problem["type"]:
        case kind if kind in _UNKNOWN_KEY:
            return key, f"unknown key. {_nearest_key(model, names)}"
        case "missing":
            return key, "this key is required. Add it."
        case "string_type":
            return key, f"should be text, not {shown}. Put it in quotes if it is meant as text."
        case "literal_error" if given is None and "'None'" in problem["ctx"]["expected"]:
            return key, "None is read as null. Write 'None' in quotes for the option of that name."
        case "literal_error":
            options = [
                option.strip("' ") for option in problem["ctx"]["expected"].replace(" or", ",").split(",")
            ]
            return key, f"unknown value {shown}. {suggest(str(given), options)}"
        case "value_error" | "assertion_error":
            return key, str(problem["ctx"]["error"])
        case "model_type" | "dataclass_type" | "dict_type":
            return key, f"should be a mapping of keys to values, not {shown}."
    return key, f"{problem['msg'].removeprefix('Input ')}, not {shown}."


def _nearest_key(model: type, names: list[str]) -> str:
    *parents, unknown = names
    for key in _all_keys(model):
        if key.rpartition(".")[2] == unknown:
            return f"Did you mean '{key}'?"
    models = [model]
    for parent in parents:
        models = [inner for each in models for inner in _models_in(_fields(each).get(parent))] or models
    return suggest(unknown, {name for each in models for name in _fields(each)})


def _fields(model: Any) -> dict[str, Any]:
    """The type of each key of a pydantic model or a dataclass. Any other type has no keys."""
    if dataclasses.is_dataclass(model):
        return {field.name: field.type for field in dataclasses.fields(model)}
    return {
        field.alias or name: field.annotation for name, field in getattr(model, "model_fields", {}).items()
    }


def _models_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and _fields(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _all_keys(model: type, depth: int = 4) -> Iterator[str]:
    for name, annotation in _fields(model).items():
        yield name
        for inner in _models_in(annotation) if depth else ():
            yield from (f"{name}.{key}" for key in _all_keys(inner, depth - 1))
