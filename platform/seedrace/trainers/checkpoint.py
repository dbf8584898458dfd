"""Nested state to and from safetensors. Reading it runs no code.

An array is stored under its path in the state, such as `optimiser/0/mean`. There are two layouts:

- One file, for a state of arrays alone, with the format's version in its metadata (`write_file`).
- A JSON manifest beside shards, for a state that is large or holds other values too (`write_parts`). The
  manifest has the version, the shards' names, and the state with every array replaced by `{"tensor": name}`.
"""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from seedrace.errors import InputError, refuse_newer_format

FORMAT = 1
SHARD_BYTES = 2**30
"""About the most main memory that `write_parts` needs."""


def write_file(path: Path, state: Mapping[str, Any], trainer: str) -> None:
    """`state` is nested mappings of tensors or numpy arrays. An empty mapping is not stored."""
    tensors: dict[str, Tensor] = {}
    for name, part in state.items():
        _outline(part, name, tensors)
    _save(path, tensors, {f"seedrace.{trainer}": str(FORMAT)})


def read_file(path: Path, trainer: str) -> dict[str, Any]:
    """What `write_file` was given, as CPU tensors that own their memory."""
    state: dict[str, Any] = {}
    try:
        with safe_open(path, "pt") as file:
            version = (file.metadata() or {}).get(f"seedrace.{trainer}", "")
            if not version.isdecimal():
                raise InputError(f"{path} was not written by the {trainer} trainer.")
            refuse_newer_format(path, int(version), FORMAT)
            for key in file.keys():  # noqa: SIM118 (not a dict)
                *parents, name = key.split("/")
                block = state
                for parent in parents:
                    block = block.setdefault(parent, {})
                block[name] = file.get_tensor(key).clone()
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing, damaged or not a safetensors file: {error}") from error
    return state


def write_parts(manifest: Path, parts: Mapping[str, Any]) -> None:
    """Each part gets shards of its own, so that it can be read without the rest."""
    listed = {}
    for part, state in parts.items():
        tensors: dict[str, Tensor] = {}
        outline = _outline(state, part, tensors)
        shards = {f"{part}-{index:03}.safetensors": shard for index, shard in enumerate(_shards(tensors))}
        for name, shard in shards.items():
            _save(manifest.with_name(name), shard)
        listed[part] = {"files": list(shards), "state": outline}
    manifest.write_text(json.dumps({"format": FORMAT, "parts": listed}), encoding="utf-8")


def read_parts(manifest: Path, *wanted: str, mapped: Collection[str] = ()) -> list[Any]:
    """The `wanted` parts, whose arrays are CPU tensors.

    Those of the `mapped` parts are views of the files, for a state too large to hold twice. Copy from them
    and keep none: on NFS, a folder with a mapped file cannot be removed.
    """
    try:
        stored = json.loads(manifest.read_text(encoding="utf-8"))
        refuse_newer_format(manifest.parent, stored["format"], FORMAT)
        states = []
        for name in wanted:
            part = stored["parts"][name]
            tensors: dict[str, Tensor] = {}
            for file in part["files"]:
                views = load_file(manifest.with_name(Path(file).name))
                tensors |= views if name in mapped else {key: view.clone() for key, view in views.items()}
            states.append(_filled(part["state"], tensors))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"The checkpoint in {manifest.parent} is damaged ({error!r}). Use an earlier one."
        ) from error
    return states


def _save(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    # safetensors makes its files private to their owner, whatever the umask.
    path.touch()
    ordinary = path.stat().st_mode
    try:
        save_file(copies, path, metadata)
    except SafetensorError as error:
        # A full disk's errno is only in the message.
        if number := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from error
        raise OSError(str(error)) from error
    if path.stat().st_mode != ordinary:
        path.chmod(ordinary)


def _outline(state: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """`state` with its arrays moved to `tensors`."""
    if isinstance(state, Tensor | np.ndarray):
        tensors[name] = torch.as_tensor(state)
        return {"tensor": name}
    if isinstance(state, Mapping):
        return {key: _outline(value, f"{name}/{key}", tensors) for key, value in state.items()}
    return state


def _filled(outline: Any, tensors: Mapping[str, Tensor]) -> Any:
    if not isinstance(outline, dict):
        return outline
    if list(outline) == ["tensor"]:
        return tensors[outline["tensor"]]
    return {key: _filled(value, tensors) for key, value in outline.items()}


def _shards(tensors: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    shards: list[dict[str, Tensor]] = []
    room = 0
    for name, tensor in tensors.items():
        if not shards or tensor.nbytes > room:
            shards.append({})
            room = SHARD_BYTES
        shards[-1][name] = tensor
        room -= tensor.nbytes
    return shards
