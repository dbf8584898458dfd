"""GRPO's files in a checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from seedrace.errors import InputError, ParamError
from seedrace.trainers import checkpoint

POLICY_FILE = "policy.safetensors"
TRAINING_FILE = "training.safetensors"


def save_policy(policy: torch.nn.Module, path: Path) -> None:
    checkpoint.write_file(path, {"policy": policy.state_dict()}, "grpo")


def load_policy(policy: torch.nn.Module, path: Path) -> None:
    stored, own = checkpoint.read_file(path, "grpo").get("policy", {}), policy.state_dict()
    for name in own | stored:
        shapes = [list(side[name].shape) if name in side else "absent" for side in (stored, own)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"{path} holds another kind of policy: {name} is {shapes[0]} there and {shapes[1]} here. "
                "Use the env, policy, network and chunk that it was trained with."
            )
    policy.load_state_dict(stored)


def start_from(policy: torch.nn.Module, path: Path) -> None:
    """`path` is the `checkpoint` param: a policy file, or a folder with one in it."""
    found = sorted(path.rglob(POLICY_FILE)) if path.is_dir() else [path]
    # The ranks of one run hold the same policy.
    if not found or any(other.read_bytes() != found[0].read_bytes() for other in found[1:]):
        problem = f"{path} holds {len(found)} files named {POLICY_FILE}."
        raise ParamError("checkpoint", f"{problem} Give the folder of one checkpoint or export.")
    try:
        load_policy(policy, found[0])
    except InputError as error:
        raise ParamError("checkpoint", str(error)) from error


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{index}.{name}": value for index, moments in state.items() for name, value in moments.items()}


def load_optimiser(optimiser: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, _, name = key.partition(".")
        state.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
