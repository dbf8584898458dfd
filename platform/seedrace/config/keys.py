"""Nested and dotted keys, which mean the same."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_PATH = re.compile(r"[\w/ -]+(\.[\w/ -]+)*")
_DECIMAL = re.compile(r"-?\d+\.\d")


def is_path(key: str) -> bool:
    """Whether its dots part names. They do not in a pattern such as `joint.*`, or a number such as `0.5`."""
    return bool(_PATH.fullmatch(key)) and not is_decimal(key)


def is_decimal(key: str) -> bool:
    return bool(_DECIMAL.match(key))


def leaves(
    nested: Mapping[str, Any], is_leaf: Callable[[Any], bool] = lambda value: False
) -> Iterator[tuple[str, Any]]:
    """(dotted key, value) pairs. A mapping with a key that is no path is one value."""
    for key, value in nested.items():
        if isinstance(value, dict) and value and not is_leaf(value) and all(map(is_path, value)):
            yield from ((f"{key}.{below}", leaf) for below, leaf in leaves(value, is_leaf))
        else:
            yield key, value


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """A key inside one that has a value of its own, as a Hydra group does, stays dotted and follows it."""
    nested: dict[str, Any] = {}
    inside_groups = {}
    for key, value in dotted.items():
        if any(not isinstance(dotted.get(path, {}), dict) for path in parents(key)):
            inside_groups[key] = value
            continue
        *above, name = key.split(".")
        branch = nested
        for parent in above:
            branch[parent] = dict(branch.get(parent, {}))
            branch = branch[parent]
        branch[name] = value
    return nested | inside_groups


def parents(key: str) -> list[str]:
    """`a` and `a.b`, for `a.b.c`."""
    return [key[:end] for end, character in enumerate(key) if character == "."]


def overlap(first: str, second: str) -> bool:
    """Whether the keys are the same, or one lies inside the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def texts_in(value: Any) -> Iterator[str]:
    """Every string among the values of nested mappings and lists."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
