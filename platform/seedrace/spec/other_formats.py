"""Recognises what was written for other sweep tools, and says how it is written here."""

import re
from collections.abc import Iterator
from typing import Any

from seedrace.spec.document import Document

_DIFFERENCES = {
    "Weights & Biases (W&B)": (
        ("parameters", "program", "method", "early_terminate"),
        "'program' is 'trainer', and 'metric: {name, goal}' is 'metric' and 'mode'. 'parameters' splits into "
        "'params' for constants and 'search', where {values: [...]} is {grid: [...]} and {min, max} is "
        "{uniform: [min, max]}. 'method' is 'sampler', and 'early_terminate' is 'asha'",
    ),
    "Ray Tune": (
        ("param_space", "tune_config", "run_config", "num_samples", "search_alg", "resources_per_trial"),
        "'param_space' splits into 'params' for constants and 'search', where grid_search is {grid: [...]}. "
        "'num_samples' is 'samples', 'search_alg' is 'sampler', 'scheduler' is 'asha', and a run's length "
        "is 'iterations'",
    ),
    "Hydra": (
        ("hydra", "defaults"),
        "'hydra.sweeper.params' is 'search', where choice(a, b) is {grid: [a, b]} and interval(a, b) is "
        "{uniform: [a, b]}. Constants go under 'params', and there is no 'defaults' list or ${...}",
    ),
}
_KEYS = {
    "values": "W&B's {values: [...]} is {grid: [...]} here.",
    "value": "W&B's {value: x} is a constant: put it under params.",
    "distribution": "W&B's distribution is written {uniform: [min, max]} or {loguniform: [min, max]} here.",
    "min": "W&B's {min, max} is {uniform: [min, max]} here.",
    "grid_search": "Tune's grid_search is {grid: [...]} here.",
}
_CALL = re.compile(
    r"\s*(?:[\w.]+\.)?(range|arange|linspace|logspace|interval|tag|choice|grid_search|q?(?:log)?uniform|randint)\("
)


def refuse_foreign_sweep(document: Document) -> None:
    keys = document.data.keys() - document.anchored
    for tool, (telling, differences) in _DIFFERENCES.items():
        found = [key for key in telling if key in keys]
        if found and not ("trainer" in keys and found == ["parameters"]):
            raise document.error(found[0], f"this looks like a {tool} sweep. In seedrace {differences}.")


def foreign_axis(written: Any) -> str | None:
    """How to spell a search that was written for another tool."""
    if isinstance(written, dict):
        return next((advice for key, advice in _KEYS.items() if key in written), None)
    return None


def refuse_expressions(document: Document) -> None:
    for key, text in _texts(document.data, ""):
        if "${" in text:
            raise document.error(
                key, "${...} is not expanded. Write the value itself, or pass it with --set KEY=VALUE."
            )
        if call := _CALL.match(text):
            raise document.error(
                key,
                f"{call[1]}(...) is not evaluated. Under search, write {{grid: [1, 2, 3]}}, "
                "{randint: [low, high]}, {uniform: [low, high]} or {loguniform: [low, high]}.",
            )


def _texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, f"{key}.{name}" if key else name)
