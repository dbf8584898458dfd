"""The public surface of the seedrace that is imported, as a sorted list of facts.

Run it on a release to record that release: `python -m tests.compatibility.surface > FILE`.
"""

import inspect
import json
from dataclasses import is_dataclass
from importlib import import_module

import typer
from pydantic import TypeAdapter

import seedrace
from seedrace.cli import app
from seedrace.config.sweep import Sweep
from seedrace.trainers.registry import BUILT_IN, find_trainer

DOCUMENTED = [
    "seedrace.testing:TrainerContract",
    "seedrace.trainers.fb_cpr.prompting:PromptableModel",
    "seedrace.envs.stacking.observation:LAYOUT",
]
"""The import paths that the manual shows, besides `seedrace.__all__`."""


def arguments(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name}({parameter.name}=)"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name}) is argument {position}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def python_names(name, thing):
    yield name
    if inspect.isfunction(thing) or is_dataclass(thing):
        yield from arguments(name, thing)
    for owner in getattr(thing, "__mro__", ()):
        if owner.__module__.startswith("seedrace"):
            for member in {*vars(owner), *inspect.get_annotations(owner)}:
                if not member.startswith(("_", "model_")):
                    yield f"{name}.{member}"
                    if inspect.isfunction(method := getattr(thing, member, None)):
                        yield from arguments(f"{name}.{member}", method)


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"seedrace {name}"
        positional = [each for each in command.params if each.param_type_name == "argument"]
        yield from (f"seedrace {name} takes argument {position}" for position in range(len(positional)))
        yield from (
            f"seedrace {name} {flag}"
            for each in command.params
            if each not in positional
            for flag in each.opts
        )


def keys(name, model):
    """Every dotted key of a pydantic model, and every word that a key may hold."""
    schema = TypeAdapter(model).json_schema()

    def walk(path, node):
        if "$ref" in node:
            yield from walk(path, schema["$defs"][node["$ref"].rpartition("/")[2]])
        yield from (
            f"{path} may be {word}" for word in node.get("enum", [node["const"]] if "const" in node else [])
        )
        for inner in (*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items")):
            if isinstance(inner, dict):
                yield from walk(path, inner)
        for key, inner in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from walk(f"{path}.{key}", inner)

    return walk(name, schema)


def surface():
    facts = {*flags(), *keys("sweep file", Sweep), *keys("JSON result", seedrace.Result)}
    for path in (*(f"seedrace:{name}" for name in seedrace.__all__), *DOCUMENTED):
        module, _, name = path.partition(":")
        facts.update(python_names(path, getattr(import_module(module), name)))
    for trainer in BUILT_IN:
        facts.update(keys(f"{trainer} params", find_trainer(trainer).Params))
    return sorted(facts)


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
