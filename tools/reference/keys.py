"""The keys of a pydantic model or a dataclass, each with its default and the docstring below it."""

import ast
import dataclasses
import inspect
import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel

REQUIRED = object()


@dataclasses.dataclass(frozen=True)
class Key:
    name: str
    annotation: Any
    default: Any
    help: str

    @property
    def block(self) -> type | None:
        """The class whose keys lie below this one, if there is one."""
        return next((each for each in _members(self.annotation) if _has_keys(each)), None)

    @property
    def index(self) -> str:
        """What stands between this key and its block's keys, if it holds several blocks."""
        for container in _members(self.annotation):
            if self.block in get_args(container) and get_origin(container) in (list, dict):
                return "N." if get_origin(container) is list else "NAME."
        return ""

    @property
    def choices(self) -> tuple[Any, ...]:
        """The values that it may have, if its type is a list of them."""
        return get_args(self.annotation) if get_origin(self.annotation) is Literal else ()


def keys_of(owner: type) -> Iterator[Key]:
    helps = _helps(owner)
    if issubclass(owner, BaseModel):
        for name, info in owner.model_fields.items():
            if not info.exclude:
                default = REQUIRED if info.is_required() else info.get_default(call_default_factory=True)
                yield Key(name, info.annotation, default, helps.get(name, ""))
        return
    annotations = get_type_hints(owner)
    for field in dataclasses.fields(owner):
        yield Key(field.name, annotations[field.name], _default(field), helps.get(field.name, ""))


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return REQUIRED if field.default is dataclasses.MISSING else field.default


def _members(annotation: Any) -> Iterator[Any]:
    """The type, and every type inside it."""
    yield annotation
    for inner in get_args(annotation):
        yield from _members(inner)


def _has_keys(annotation: Any) -> bool:
    if not isinstance(annotation, type):
        return False
    return issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)


@cache
def _helps(owner: type) -> dict[str, str]:
    """Python discards a string below an attribute, so these are read from the source."""
    helps: dict[str, str] = {}
    for base in reversed(owner.__mro__):
        if not base.__module__.startswith("seedrace."):
            continue
        (definition,) = ast.parse(inspect.getsource(base)).body
        for above, below in itertools.pairwise(definition.body):
            match above, below:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    helps[name] = " ".join(text.split())
    return helps
