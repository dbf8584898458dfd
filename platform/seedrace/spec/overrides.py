"""`--set KEY=VALUE`."""

from typing import Any

from seedrace.errors import InputError
from seedrace.spec.document import Document, parse
from seedrace.spec.keys import overlap
from seedrace.spec.sweep import Sweep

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
        for part in ("params", "search"):
            data[part] = {old: kept for old, kept in (data[part] or {}).items() if not overlap(old, rest)}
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
