"""Where a sweep file differs from the `Sweep` that it is read into."""

from typing import Any

SEARCHES = {
    "grid": ("[a, b]", "Every value."),
    "choice": ("[a, b]", "One of the values in each draw."),
    "uniform": ("[low, high]", "A number, rounded to four digits of the range."),
    "loguniform": ("[1e-4, 1e-2]", "A number that is spread evenly in its logarithm."),
    "quniform": ("[0, 1, 0.05]", "A multiple of the step, from 0 to 1. Both ends must be multiples too."),
    "logit": ("[0.9, 0.999]", "A number that is spread evenly in log(p / (1 - p)), as suits a discount."),
    "randint": ("[2, 6]", "A whole number from 2 to 5."),
    "lograndint": ("[16, 257]", "A whole number from 16 to 256, spread evenly in its logarithm."),
    "qrandint": ("[4, 32, 4]", "One of 4, 8, ..., 32. With a step of 1 it is `randint`."),
    "cases": ("[{a: 1, b: 2}, {a: 2}]", "Every case. A case sets keys that change together."),
}
"""An example and a line of help for each kind of search."""

NOT_REQUIRED = ("name", "trainer", "iterations")
"""A `Sweep` always has these. A file may leave them out, as their help says."""

_SWITCH = {"type": "boolean"}
_TEXT = {"type": "string"}
_NUMBER = {"type": "number"}
_WORDS = {"type": "array", "items": {"type": ["string", "number", "boolean"]}}
_MAPPING = {"type": "object"}

OTHER_FORMS: dict[str, list[dict[str, Any]]] = {
    "name": [_NUMBER],
    "command": [_WORDS],
    "resume": [_SWITCH, _WORDS],
    "switches": [_MAPPING],
    "mode": [{"enum": [f"{mode}{end}" for mode in ("max", "min") for end in ("imize", "imise", "imum")]}],
    "seeds": [{"type": "integer", "minimum": 1}],
    "asha": [_SWITCH, {"enum": ["on", "off", "yes", "no"]}],
    "asha.rungs": [_NUMBER],
    "across": [_MAPPING],
    "learn_from": [_TEXT, _MAPPING, {"type": "array", "items": {"type": ["string", "object"]}}],
    "learn_from.by": [_TEXT],
    "timeout": [_TEXT],
    "checkpoint_every": [_TEXT],
    "stop.grace": [_TEXT],
    "stop.signal": [{"type": "string", "pattern": "^SIG(TERM|INT|HUP|QUIT|USR1|USR2)$"}],
    "resources.labels": [_MAPPING],
    "tracking": [_SWITCH],
}
"""By dotted key, as JSON Schema: what a validator accepts besides the key's own type."""
