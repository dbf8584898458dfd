"""Nested state as one JSON file and safetensors shards. Reading it runs no code.

`fb_cpr.json` has the format version, the shards' names, and the state with every array replaced by
`{"tensor": name}`.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from seedrace.errors import InputError, refuse_newer_format

FORMAT = 1
MANIFEST = "fb_cpr.json"
SHARD_BYTES = 2**30
"""About the most main memory that writing needs."""


def write(folder: Path, parts: Mapping[str, Any]) -> None:
    """Each part gets shards of its own, so that the policy can be read without the rest."""
    manifest: dict[str, Any] = {"format": FORMAT, "parts": {}}
    for part, state in parts.items():
        tensors: dict[str, torch.Tensor] = {}
        outline = _outline(state, part, tensors)
        files = []
        for index, shard in enumerate(_shards(tensors)):
            files.append(f"{part}-{index:03}.safetensors")
            copies = {name: tensors[name].detach().to("cpu", copy=True).contiguous() for name in shard}
            try:
                save_file(copies, folder / files[-1])
            except SafetensorError as error:
                raise _os_error(error, folder / files[-1]) from error
        manifest["parts"][part] = {"files": files, "state": outline}
    (folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def _os_error(error: SafetensorError, path: Path) -> OSError:
    """safetensors hides a full disk's errno in its message."""
    number = re.search(r"os error (\d+)", str(error))
    return OSError(int(number[1]), os.strerror(int(number[1])), str(path)) if number else OSError(str(error))


def _outline(state: Any, name: str, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(state, torch.Tensor | np.ndarray):
        tensors[name] = torch.as_tensor(state)
        return {"tensor": name}
    if isinstance(state, Mapping):
        return {key: _outline(value, f"{name}/{key}", tensors) for key, value in state.items()}
    return state


def _shards(tensors: Mapping[str, torch.Tensor]) -> list[list[str]]:
    shards: list[list[str]] = []
    room = 0
    for name, tensor in tensors.items():
        if not shards or tensor.nbytes > room:
            shards.append([])
            room = SHARD_BYTES
        shards[-1].append(name)
        room -= tensor.nbytes
    return shards


def read(folder: Path, *wanted: str) -> list[Any]:
    """The `wanted` parts. Their arrays are CPU tensors mapped from the files: free until they are used."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not an FB-CPR checkpoint or export: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        refuse_newer_format(folder, manifest["format"], FORMAT)
        states = []
        for part in (manifest["parts"][name] for name in wanted):
            tensors: dict[str, torch.Tensor] = {}
            for file in part["files"]:
                tensors |= load_file(folder / Path(file).name)
            states.append(_filled(part["state"], tensors))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"The checkpoint in {folder} is damaged ({error!r}). Use an earlier one.") from error
    return states


def _filled(outline: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    if not isinstance(outline, dict):
        return outline
    if list(outline) == ["tensor"]:
        return tensors[outline["tensor"]]
    return {key: _filled(value, tensors) for key, value in outline.items()}
