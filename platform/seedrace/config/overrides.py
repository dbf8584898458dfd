"""`--set KEY=VALUE`."""

from typing import Any

from seedrace.config.axis import distinct
from seedrace.config.document import Document, parse
from seedrace.config.keys import overlap
from seedrace.config.searching import has_cases, names_a_group, searches_blocks
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError

_GPU_REQUESTS = {"gpu": "gpu_memory", "gpu_memory": "gpu"}


def apply_override(document: Document, setting: str) -> None:
    """`params` and `search` are by dotted key already. A key set in one of them leaves the other."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not all(key.split(".")):
        raise InputError(f"--set {setting}: write KEY=VALUE, as in --set params.learning_rate=3e-4.")
    value = parse(text, f"--set {key}").data
    data = document.data
    document.places = {known: at for known, at in document.places.items() if not known.startswith(f"{key}.")}
    document.places[key] = "--set"
    section, _, rest = key.partition(".")
    if section not in Sweep.model_fields and (key in data["params"] or key in data["search"]):
        raise InputError(f"--set {key}: this is a trainer's param. Write --set params.{setting}")
    if section in ("params", "search") and rest:
        if not (section == "search" and (has_cases(value) or has_cases(data["search"].get(rest)))):
            for part in ("params", "search"):
                data[part] = _without(data[part], rest, value, groups=data.get("command") is not None)
        if section == "search":
            data["search"].pop(rest, None)  # The label of some cases.
        if value is not None or section == "params":
            data[section][rest] = value
        return
    *parents, name = key.split(".")
    branch: dict[str, Any] = data
    for parent in parents:
        branch[parent] = dict(branch[parent]) if isinstance(branch.get(parent), dict) else {}
        branch = branch[parent]
    if section == "resources" and rest in _GPU_REQUESTS and value is not None:
        branch.pop(_GPU_REQUESTS[rest], None)
    branch[name] = value


def _without(section: dict[str, Any], key: str, value: Any, *, groups: bool) -> dict[str, Any]:
    """The entries that setting `key` leaves. A Hydra group and a key inside it leave each other alone."""
    kept: dict[str, Any] = {}
    for old, written in section.items():
        if has_cases(written):
            cases = distinct(_without(case, key, value, groups=groups) for case in written["cases"])
            kept |= {old: {"cases": cases}} if any(cases) else {}
        elif key.startswith(f"{old}.") and searches_blocks(written):
            kept[old] = written  # Dropping it would end the search of its other keys. `check` refuses both.
        elif not overlap(old, key) or (
            groups and old != key and names_a_group(value if key < old else written)
        ):
            kept[old] = written
    return kept
