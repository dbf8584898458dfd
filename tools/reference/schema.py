"""The JSON Schema by which an editor completes and checks a sweep file. `seedrace check` checks more."""

from typing import Any

from pydantic import BaseModel

from seedrace.config.axis import KINDS, RANGES
from seedrace.config.sweep import Sweep
from tools.reference.keys import keys_of
from tools.reference.pages import TRAINERS
from tools.reference.written import OTHER_FORMS, SEARCHES

Schema = dict[str, Any]


def sweep_schema() -> Schema:
    schema = Sweep.model_json_schema(ref_template="#/definitions/{model}")
    definitions = schema.pop("$defs")
    _as_written(Sweep, schema, definitions, prefix="")
    properties = schema["properties"]
    properties["trainer"]["examples"] = list(TRAINERS)
    properties["search"]["anyOf"] = [
        {"type": "object", "additionalProperties": {"$ref": "#/definitions/Search"}},
        {"type": "null"},
    ]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A seedrace sweep file",
        "type": "object",
        "properties": properties,
        "patternProperties": {
            "^(x-|[._$])": {"description": "This key is ignored. It may hold an anchor."},
            rf"^({'|'.join(properties)})\.": {"description": "A dotted key, which means the nested one."},
        },
        "additionalProperties": False,
        "anyOf": [{"required": ["trainer", "iterations"]}, {"required": ["command", "steps"]}],
        "allOf": [_params_of(name, params) for name, params in TRAINERS.items()],
        "definitions": definitions | {"Search": _search()},
    }


def _as_written(owner: type[BaseModel], schema: Schema, definitions: Schema, prefix: str) -> None:
    """Gives each key its help and its other forms. A top-level key that is null counts as left out."""
    for key in keys_of(owner):
        own = schema["properties"][key.name]
        own.pop("title", None)
        written = {"description": key.help}
        if "default" in own:
            written["default"] = own.pop("default")
        forms = [*own.get("anyOf", [own]), *OTHER_FORMS.get(prefix + key.name, [])]
        if not prefix and {"type": "null"} not in forms:
            forms.append({"type": "null"})
        schema["properties"][key.name] = written | {"anyOf": forms}
        if key.block:
            _as_written(key.block, definitions[key.block.__name__], definitions, f"{prefix}{key.name}.")


def _search() -> Schema:
    """One kind of search, or more keys with searches below them."""
    kinds = {}
    for kind in KINDS:
        values: Schema = {"type": "array", "minItems": 1}
        if kind in RANGES:
            count = 3 if kind.startswith("q") else 2
            values = {"type": "array", "items": {"type": "number"}, "minItems": count, "maxItems": count}
        # A param may have the name of a kind, and then holds a search of its own.
        kinds[kind] = {"description": SEARCHES[kind][1], "anyOf": [values, {"$ref": "#/definitions/Search"}]}
    return {"type": "object", "properties": kinds, "additionalProperties": {"$ref": "#/definitions/Search"}}


def _params_of(trainer: str, params: type) -> Schema:
    return {
        "if": {"properties": {"trainer": {"const": trainer}}, "required": ["trainer"]},
        "then": {"properties": {"params": {"properties": _completions(params)}}},
    }


def _completions(owner: type) -> Schema:
    """Names and help only. A param may be dotted, so its trainer is the one that checks it."""
    completions = {}
    for key in keys_of(owner):
        completion: Schema = {"description": key.help} if key.help else {}
        if key.block and key.annotation is key.block:
            completion["properties"] = _completions(key.block)
        if completion:
            completions[key.name] = completion
    return completions
