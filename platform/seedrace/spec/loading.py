"""Reads a sweep from a file or a dict, and refuses a mistake with its place and its fix."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seedrace.errors import InputError
from seedrace.redaction import redact
from seedrace.spec import other_formats, space
from seedrace.spec.document import MAX_BYTES, Document, parse
from seedrace.spec.keys import leaves, nest
from seedrace.spec.overrides import apply_override
from seedrace.spec.sweep import COMMAND, Sweep
from seedrace.spec.validation_errors import first_problem
from seedrace.textfiles import read_text

Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class SweepFile:
    sweep: Sweep
    document: Document
    base: Path
    """Where the user's modules and input files are looked for."""
    arguments: list[str]
    """Those of a `seedrace run` that loads it again. Empty for a dict."""

    def param_error(self, key: str, problem: str) -> InputError:
        written = {
            f"{section}.{name}" for section in ("params", "search") for name in self.document.data[section]
        }
        searched = any(f"{name}.".startswith(f"search.{key}.") for name in written)
        return self.document.error(f"{'search' if searched else 'params'}.{key}".rstrip("."), problem)


def load_sweep(source: Source, overrides: Iterable[str] = ()) -> SweepFile:
    overrides = list(overrides)
    if isinstance(source, Mapping):
        document, name, base = _from_mapping(source), "sweep", Path.cwd()
        arguments = []
    else:
        path = Path(source).expanduser()
        document = parse(read_text(path, limit_bytes=MAX_BYTES), str(path))
        name, base = path.stem, path.absolute().parent
        arguments = [str(path.absolute()), *(word for setting in overrides for word in ("--set", setting))]
    if not isinstance(document.data, dict):
        raise document.error("", "a sweep is a mapping with 'trainer' and 'iterations'. See `seedrace init`.")
    other_formats.refuse_foreign_sweep(document)
    document.data = _sections(document)
    _flatten(document)
    for setting in overrides:
        apply_override(document, setting)
        _flatten(document)
    other_formats.refuse_expressions(document)
    _check_search(document)
    given = {
        key: value
        for key, value in document.data.items()
        if value is not None or key not in Sweep.model_fields
    }
    try:
        sweep = Sweep.model_validate({"name": name} | given)
    except ValidationError as error:
        raise document.error(*first_problem(error, Sweep)) from None
    _check_command(sweep, document)
    if (configs := space.count(sweep.axes, sweep.samples)) > space.MAX_CONFIGS:
        raise document.error(
            "search",
            f"this makes {configs:,} configs, and the limit is {space.MAX_CONFIGS:,}. "
            "Lower 'samples', or turn a grid into a choice.",
        )
    return SweepFile(sweep, document, base, arguments)


def _check_command(sweep: Sweep, document: Document) -> None:
    if sweep.command is None:
        if sweep.trainer == COMMAND:
            raise document.error("trainer", "write the command in its place: 'command: python train.py'.")
        if sweep.steps is not None:
            raise document.error("steps", "this is for a 'command'. A trainer's length is 'iterations'.")
        if sweep.cwd is not None:
            raise document.error("cwd", "this is for a 'command'. A trainer has run.folder and run.base.")
    elif sweep.trainer != COMMAND:
        raise document.error("command", "give 'trainer' or 'command', not both.")
    elif sweep.steps is None:
        raise document.error("command", "add 'steps: N', the length of a full run on the script's step axis.")
    elif sweep.iterations > sweep.steps:
        raise document.error("iterations", f"these are slices of 'steps', so write at most {sweep.steps}.")


def _from_mapping(source: Mapping[str, Any]) -> Document:
    """Through text, so that a dict and a file mean exactly the same."""

    def plain(value: Any) -> Any:
        if isinstance(value, type) and value.__module__ != "__main__":
            return f"{value.__module__}:{value.__name__}"
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise ValueError(f"{value!r} is not plain data. Name code by its import path, as my_module:MyName")

    try:
        text = json.dumps(dict(source), default=plain, ensure_ascii=False, allow_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The sweep cannot be stored: {error}.") from None
    document = parse(text, "sweep")
    document.places.clear()
    return document


def _sections(document: Document) -> dict[str, Any]:
    """The top level, without the keys that only hold anchors, and with dotted keys put in their section."""
    data = {key: value for key, value in document.data.items() if key in Sweep.model_fields}
    for key, value in document.data.items():
        section, _, rest = key.partition(".")
        if key in data or key in document.anchored or key.startswith(("x-", ".", "_", "$")):
            continue
        if not rest or section not in Sweep.model_fields:
            data[key] = value
            continue
        inside = data.get(section) or {}
        if not isinstance(inside, dict) or rest in inside:
            raise document.error(key, f"this path is given twice, here and under '{section}'. Keep one.")
        data[section] = inside | ({rest: value} if section in ("params", "search") else nest({rest: value}))
    return data


def _is_axis(value: Any) -> bool:
    """Also a misspelt one, which `Axis.parse` then names."""
    if any(isinstance(inner, dict) for inner in value.values()):
        return False
    near_a_kind = any(get_close_matches(key, space.KINDS, cutoff=0.6) for key in value)
    return near_a_kind or other_formats.foreign_axis(value) is not None


def _flatten(document: Document) -> None:
    """Put `params` and `search` by dotted key, and refuse a path that is given twice."""
    taken: dict[str, str] = {}
    parents: dict[str, str] = {}
    for section in ("params", "search"):
        written = document.data.get(section) or {}
        if not isinstance(written, dict):
            raise document.error(section, "should be a mapping of keys to values, with no leading '- '.")
        document.data[section] = {}
        for key, value in leaves(written, _is_axis) if section == "search" else leaves(written):
            here, parts = f"{section}.{key}", key.split(".")
            if not all(parts):
                raise document.error(here, "a dotted key needs a name on each side of every dot.")
            above = [".".join(parts[:end]) for end in range(1, len(parts))]
            if other := parents.get(key) or next(
                (taken[path] for path in (key, *above) if path in taken), None
            ):
                also = (
                    "as a nested and a dotted key"
                    if other == here
                    else f"also as {other} ({document.place(other)})"
                )
                raise document.error(here, f"this path is given twice, {also}. Keep one.")
            taken[key] = here
            parents.update(dict.fromkeys(above, here))
            document.data[section][key] = value


def _check_search(document: Document) -> None:
    for key, value in document.data["params"].items():
        name, _, kind = key.rpartition(".")
        if name and kind in space.KINDS and isinstance(value, list):
            raise document.error(
                f"params.{name}", f"{kind} searches, and params are constant. Move it under search."
            )
    for key, written in document.data["search"].items():
        here = f"search.{key}"
        if key.rpartition(".")[2] in ("seed", "seeds", "random_seed"):
            raise document.error(
                here, "a seed is not a setting. Remove it, and write 'seeds: [0, 1, 2]' at the top level."
            )
        if advice := other_formats.foreign_axis(written):
            raise document.error(here, advice)
        if redact(repr(written)) != repr(written):
            raise document.error(
                here, "searched values are stored and shown. Leave the password or token out."
            )
        try:
            space.Axis.parse(written)
        except ValueError as error:
            raise document.error(here, str(error)) from None
