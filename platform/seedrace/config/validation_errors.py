"""Pydantic's errors in a user's words."""

import typing
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from seedrace.errors import suggest
from seedrace.redaction import redact


def first_problem(error: ValidationError, model: type[BaseModel]) -> tuple[str, str]:
    """(dotted key, what is wrong). An unknown key comes first, since it often explains a missing one."""
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    names = [part for part in problem["loc"] if isinstance(part, str)]
    key = ".".join(names)
    given = problem["input"]
    shown = redact(repr(given))[:60]
    match problem["type"]:
        case "extra_forbidden":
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
        case "model_type" | "dict_type":
            return key, f"should be a mapping of keys to values, not {shown}."
    return key, f"{problem['msg'].removeprefix('Input ')}, not {shown}."


def _nearest_key(model: type[BaseModel], names: list[str]) -> str:
    *parents, unknown = names
    models = [model]
    for parent in parents:
        fields = [each.model_fields[parent] for each in models if parent in each.model_fields]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    siblings = {field.alias or name for each in models for name, field in each.model_fields.items()}
    elsewhere = [key for key in _all_keys(model) if key.rpartition(".")[2] == unknown]
    if elsewhere:
        return f"Did you mean '{elsewhere[0]}'?"
    return suggest(unknown, siblings)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _all_keys(model: type[BaseModel], depth: int = 4) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        for inner in _models_in(field.annotation) if depth else ():
            yield from (f"{name}.{key}" for key in _all_keys(inner, depth - 1))
