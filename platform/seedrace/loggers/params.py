"""The files in which a script leaves its params beside its logs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from seedrace.errors import InputError
from seedrace.textfiles import read_text

PREFIXES = {
    "params.json": "",  # Tune.
    "config.json": "",  # Spinning Up.
    "args.json": "",
    "args.yml": "",
    "config.yaml": "",  # Dreamer.
    "config.yml": "",
    "hparams.yaml": "",  # Lightning.
    ".hydra/config.yaml": "",
    "params/agent.yaml": "",  # Isaac Lab.
    "params/env.yaml": "env.",
}
"""By file, the prefix that its keys get."""
_OF_RL_ZOO = ("args.yml", "config.yml")
MAX_BYTES = 4 * 2**20


def param_files(folder: Path) -> dict[Path, str]:
    """With each file's prefix. Later files win."""
    # RL Zoo keeps ALGO/ENV_N/ENV/args.yml, and the hyperparameters in config.yml beside it.
    zoo = {f"{env}/{name}": "" for env in _zoo_environments(folder.absolute().name) for name in _OF_RL_ZOO}
    entries = {entry.name for entry in folder.iterdir()}
    listed = {name: prefix for name, prefix in (PREFIXES | zoo).items() if name.partition("/")[0] in entries}
    return {folder / name: prefix for name, prefix in listed.items() if (folder / name).is_file()}


def _zoo_environments(run: str) -> set[str]:
    """The folder is ENV_N, or with `--uuid` ENV_N_UUID."""
    return {run.rsplit("_", parts)[0] for parts in (1, 2)} - {run, ""}


def read_params(folder: Path) -> dict[str, Any]:
    """Nested keys are joined with dots."""
    params: dict[str, Any] = {}
    for file, prefix in param_files(folder).items():
        stored = _load(file)
        if file.name == "args.yml":
            stored.pop("hyperparams", None)  # RL Zoo's overrides, which config.yml has too.
        params.update(_flattened(stored, prefix))
    return params


class _PlainData(SafeConstructor):
    """Reads Python's tags as the data that they hold, and never builds an object."""

    def python_tag(self, tag: str, node: Node) -> Any:
        if isinstance(node, ScalarNode):
            return node.value or tag.partition(":")[2]  # A class is all tag: `!!python/name:torch.nn.ELU ''`.
        if isinstance(node, MappingNode):
            return self.construct_mapping(node, deep=True)
        items = self.construct_sequence(node, deep=True)
        return dict(*items) if tag.endswith("OrderedDict") else items


_PlainData.add_multi_constructor("tag:yaml.org,2002:python/", _PlainData.python_tag)


def _load(file: Path) -> dict[str, Any]:
    text = read_text(file, limit_bytes=MAX_BYTES)
    try:
        if file.suffix == ".json":
            stored = json.loads(text or "{}")
        else:
            yaml = YAML(typ="safe")
            yaml.Constructor = _PlainData
            stored = json.loads(json.dumps(yaml.load(text), default=str, skipkeys=True))
    except (ValueError, TypeError, YAMLError, RecursionError):
        raise InputError(
            f"{file} cannot be parsed, so the run's params are unknown. Mend or remove it."
        ) from None
    return stored if isinstance(stored, dict) else {}


def _flattened(mapping: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
