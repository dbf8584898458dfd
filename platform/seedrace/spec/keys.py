"""Nested and dotted keys, which mean the same."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_PATH = re.compile(r"[\w/ -]+(\.[\w/ -]+)*")


def leaves(
    nested: Mapping[str, Any], is_leaf: Callable[[Any], bool] = lambda value: False
) -> Iterator[tuple[str, Any]]:
    """(dotted key, value) pairs. A mapping keyed by patterns, such as `joint.*`, is one value."""
    for key, value in nested.items():
        if isinstance(value, dict) and value and not is_leaf(value) and all(map(_PATH.fullmatch, value)):
            yield from ((f"{key}.{below}", leaf) for below, leaf in leaves(value, is_leaf))
        else:
            yield key, value


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        *parents, name = key.split(".")
        branch = nested
        for parent in parents:
            branch[parent] = dict(branch.get(parent, {}))
            branch = branch[parent]
        branch[name] = value
    return nested


def overlap(first: str, second: str) -> bool:
    """Whether the keys are the same, or one lies inside the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")
