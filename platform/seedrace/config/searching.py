"""`params` and `search` as written: put by dotted key, and refused where they cannot mean what they say."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from seedrace.config import other_formats
from seedrace.config.axis import KINDS, LISTED, RANGES, Axis, distinct
from seedrace.config.document import Document
from seedrace.config.keys import is_decimal, leaves, parents
from seedrace.config.space import is_search
from seedrace.config.writing import inline
from seedrace.errors import InputError

CASES_EXAMPLE = "NAME: {cases: [{groups: 16, group_size: 4}, {groups: 4, group_size: 16}]}"
_WHOLE_LISTS = "a list is one value. Search among whole lists, as in {grid: [[64, 64], [128, 64]]}."


@dataclass(frozen=True)
class Entry:
    """One param, where it is given a value or a search."""

    key: str
    path: str
    """In the document."""
    written: Any
    in_a_case: bool = False


def has_cases(written: Any) -> bool:
    cases = written["cases"] if is_search(written) and "cases" in written else None
    return isinstance(cases, list) and bool(cases) and all(isinstance(case, dict) for case in cases)


def entries(section: dict[str, Any], path: str, *, in_a_case: bool = False) -> Iterator[Entry]:
    for key, written in section.items():
        if has_cases(written):
            for index, case in enumerate(written["cases"]):
                yield from entries(case, f"{path}.{key}.cases.{index}", in_a_case=True)
        else:
            yield Entry(key, f"{path}.{key}", written, in_a_case)


def names_a_group(written: Any) -> bool:
    """Whether it could choose among the options of a Hydra group, which are names."""
    listed = is_search(written) and next(iter(written)) in LISTED
    options = next(iter(written.values())) if listed else [written]
    return isinstance(options, list) and all(isinstance(option, str | list | None) for option in options)


def searches_blocks(written: Any) -> bool:
    """Whether it is a grid or a choice among mappings, each of which replaces all that is below its key."""
    if not is_search(written):
        return False
    ((kind, options),) = written.items()
    return kind in LISTED and isinstance(options, list) and any(isinstance(one, dict) for one in options)


def flatten(document: Document) -> None:
    for section, is_leaf in (("params", lambda value: False), ("search", _means_a_search)):
        written = document.data.get(section) or {}
        if not isinstance(written, dict):
            cases = f" Keys that change together are written {CASES_EXAMPLE}." if section == "search" else ""
            raise document.error(
                section, f"should be a mapping of keys to values, with no leading '- '.{cases}"
            )
        if section == "params":
            _refuse_searches_in_params(written, document)
        document.data[section] = _dotted(written, section, is_leaf, document)
    if document.data.get("baseline") is not None:
        document.data["baseline"] = _baseline(document)


def _baseline(document: Document) -> Any:
    """A searched block is one value, so the baseline gives it whole."""
    written, search = document.data["baseline"], document.data["search"]
    if not isinstance(written, dict):
        example = "{learning_rate: 3e-4}, or {} for 'params' and the trainer's defaults"
        raise document.error("baseline", f"write the settings that you use today, as in {example}.")
    for key, value in written.items():
        if is_search(value):
            raise document.error(
                f"baseline.{key}", "a baseline is one config. Give one value, and no search."
            )
    blocks = {key: value for key, value in written.items() if key in search}
    others = {key: value for key, value in written.items() if key not in blocks}
    return blocks | _dotted(others, "baseline", lambda value: False, document)


def _refuse_searches_in_params(written: dict[str, Any], document: Document) -> None:
    """`env: {grid: [8, 8]}` looks like a search. The dotted `env.grid: [8, 8]` is always a constant."""
    for path, kind in _hidden(written, "params"):
        key = f"{path}.{kind}".removeprefix("params.")
        constants = dict(leaves(written))
        if key not in constants:
            raise document.error(path, f"{kind} searches, and {_WHOLE_LISTS}")
        raise document.error(
            path,
            f"{kind} searches, and params are constant. Move it under search. "
            f"For a constant named {kind}, write '{key}: {inline(constants[key])}' under params.",
        )


def _dotted(written: dict[str, Any], path: str, is_leaf: Callable[[Any], bool], document: Document) -> Any:
    dotted = {}
    for key, value in leaves(written, is_leaf):
        here = f"{path}.{key}"
        if not all(key.split(".")):
            raise document.error(here, "a dotted key needs a name on each side of every dot.")
        if is_decimal(key):
            raise document.error(here, f"its dot would split it. Put it below a name: NAME: {{{key}: ...}}.")
        if key in dotted:
            raise document.error(here, "this path is given twice, as a nested and a dotted key. Keep one.")
        dotted[key] = value
        if has_cases(value):
            cases = enumerate(value["cases"])
            dotted[key] = {
                "cases": [_dotted(case, f"{here}.cases.{n}", _in_a_case, document) for n, case in cases]
            }
    return dotted


def _means_a_search(value: dict[str, Any]) -> bool:
    """Also a misspelt one, which `Axis.parse` then names."""
    if any(isinstance(inner, dict) for inner in value.values()):
        return False
    near_a_kind = any(get_close_matches(key, KINDS, cutoff=0.6) for key in value)
    return near_a_kind or other_formats.foreign_axis(value) is not None


def _in_a_case(value: Any) -> bool:
    """A case holds constants too, so a search in one must look more like a search."""
    if not isinstance(value, dict) or len(value) != 1:
        return False
    ((key, inner),) = value.items()
    near = get_close_matches(key, (*KINDS, "grid_search", "values"), cutoff=0.85)
    return is_search(value) or (bool(near) and isinstance(inner, list))


def check(document: Document) -> None:
    params, search = document.data["params"], document.data["search"]
    _check_overlaps(search, "search", [Entry(key, f"params.{key}", params[key]) for key in params], document)
    for entry in entries(search, "search"):
        try:
            _check_entry(entry)
        except ValueError as error:
            raise document.error(entry.path, str(error)) from None


def _check_overlaps(section: dict[str, Any], path: str, constants: list[Entry], document: Document) -> None:
    """Cases may share keys with each other, and with `params` if one of them leaves the key out."""
    given = {entry.key: entry for entry in constants}
    labels: dict[str, str] = {}
    for key, written in section.items():
        cases = written["cases"] if has_cases(written) else []
        if len(distinct(cases)) < len(cases):
            raise document.error(
                f"{path}.{key}", "a case is listed twice, which would race a config against itself. Keep one."
            )
        for index, case in enumerate(cases):
            _check_overlaps(case, f"{path}.{key}.cases.{index}", [], document)
        own = {entry.key: entry for entry in entries({key: written}, path)}
        for name, entry in own.items():
            other = given.get(name)
            if other and not (other.path.startswith("params.") and any(name not in case for case in cases)):
                raise _given_twice(entry, other, document)
        given |= own
        labels |= dict.fromkeys(own, key)
    for entry in given.values():
        for outer in (given[above] for above in parents(entry.key) if above in given):
            same_label = entry.key in labels and labels[entry.key] == labels.get(outer.key)
            is_group = names_a_group(outer.written)
            if not same_label and searches_blocks(outer.written):
                raise _inside_a_block(entry, outer, document)
            if not same_label and not (is_group and document.data.get("command") is not None):
                hint = " A Hydra group and its keys can both be set for a 'command'." if is_group else ""
                raise _given_twice(entry, outer, document, hint)


def _given_twice(entry: Entry, other: Entry, document: Document, hint: str = "") -> InputError:
    also = f"{other.path} ({document.place(other.path)})"
    return document.error(entry.path, f"this path is given twice, also as {also}. Keep one.{hint}")


def _inside_a_block(entry: Entry, block: Entry, document: Document) -> InputError:
    (options,) = block.written.values()
    cases = [dict(leaves({block.key: option})) for option in options]
    return document.error(
        entry.path,
        f"each option of {block.path} ({document.place(block.path)}) is the whole of {block.key}. "
        f"To search only some of its keys, write {block.key}: {inline({'cases': cases})}",
    )


def _hidden(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """(path, kind) of every search inside a value, where it would reach the trainer as it is written."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if path != "params" and isinstance(inner, list) and _is_kind(key, value):
                yield path, key
            yield from _hidden(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _hidden(inner, f"{path}.{index}")


def _is_kind(key: str, mapping: dict[str, Any]) -> bool:
    """A trainer may well have a `grid` of its own, a `logit` or some `cases`."""
    if key == "cases":
        return has_cases(mapping)
    if key == "logit":
        return len(mapping) == 1 and all(isinstance(end, float) and 0 < end < 1 for end in mapping[key])
    return key in (*KINDS, "grid_search") and (len(mapping) == 1 or key not in LISTED)


def _check_entry(entry: Entry) -> None:
    """Raises ValueError."""
    key, written = entry.key, entry.written
    name = key.rpartition(".")[2]
    if name in ("seed", "seeds", "random_seed"):
        raise ValueError("a seed is not a setting. Remove it, and write 'seeds: [0, 1, 2]' at the top level.")
    if entry.in_a_case and not _in_a_case(written):
        if name in RANGES and name != "logit" and isinstance(written, list):
            raise ValueError(f"{name} stands alone under the key that it searches: KEY: {{{name}: [...]}}.")
        _refuse_searches_in_lists([written])
    elif advice := other_formats.foreign_axis(written):
        raise ValueError(advice)
    elif (is_search(written) and "cases" in written) or (".cases." in key and not is_search(written)):
        raise ValueError(f"cases needs a list of mappings, as in {CASES_EXAMPLE}.")
    elif has_cases({"cases": written}) and (name in KINDS or not any(_hidden(written, key))):
        whole = "" if name in KINDS else f". For whole values of {key}, write {inline({'grid': written})}"
        raise ValueError(
            f"keys that change together are cases. Write NAME: {inline({'cases': written})}{whole}"
        )
    else:
        _refuse_searches_in_lists([written] if isinstance(written, list) else [])
        options = Axis.parse(written).values
        if any(_hidden(options, key)):
            cases = [dict(leaves({key: option}, is_search)) for option in options]
            _refuse_searches_in_lists(
                [each for case in cases for each in case.values() if not is_search(each)]
            )
            raise ValueError(
                f"an option is used as it is. To search inside one, write {inline({'cases': cases})}"
            )


def _refuse_searches_in_lists(values: list[Any]) -> None:
    for _, kind in _hidden(values, ""):
        raise ValueError(f"{kind} searches, and {_WHOLE_LISTS}")
