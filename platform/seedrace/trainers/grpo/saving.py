"""A policy and an optimiser in files. A LeRobot policy is stored as a LeRobot folder."""

import filecmp
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from seedrace.errors import InputError, ParamError
from seedrace.trainers import checkpoint
from seedrace.trainers.grpo.lerobot import folder as lerobot
from seedrace.trainers.grpo.lerobot.policy import LeRobotPolicy
from seedrace.trainers.grpo.policy import Policy

POLICY_FILE = "policy.safetensors"
TRAINING_FILE = lerobot.TRAINING_FILE
_FROM_THE_ENVIRONMENT = ("action_low", "action_high")


def find_policy(path: Path) -> Path:
    """The policy file or the LeRobot folder that `path` is or holds."""
    found = [path]
    if path.is_dir():
        found = sorted(file for name in (POLICY_FILE, lerobot.WEIGHTS) for file in path.rglob(name))
    # The ranks of one run hold the same policy.
    if not found or not all(filecmp.cmp(found[0], other, shallow=False) for other in found[1:]):
        raise ParamError(
            "checkpoint",
            f"{path} holds {len(found)} files named {POLICY_FILE} or {lerobot.WEIGHTS}. "
            "Give the folder of one checkpoint or export, or LeRobot's pretrained_model.",
        )
    return found[0].parent if found[0].name == lerobot.WEIGHTS else found[0]


def save_policy(policy: Policy, folder: Path) -> None:
    if isinstance(policy, LeRobotPolicy):
        lerobot.write(policy, folder / lerobot.FOLDER)
    else:
        write_weights(policy, folder / POLICY_FILE)


def stored_in(folder: Path) -> Path:
    """Where `save_policy` put it."""
    return folder / (lerobot.FOLDER if (folder / lerobot.FOLDER).is_dir() else POLICY_FILE)


def write_weights(policy: Policy, path: Path) -> None:
    checkpoint.write_file(path, {"policy": policy.state_dict()}, "grpo")


def has_cameras(path: Path) -> bool:
    return any(name.startswith("cameras.") for name in checkpoint.read_file(path, "grpo").get("policy", {}))


def load_policy(policy: Policy, path: Path) -> None:
    """From a policy file or a LeRobot folder."""
    module = policy.network if path.is_dir() else policy
    stored = (
        lerobot.read_weights(path) if path.is_dir() else checkpoint.read_file(path, "grpo").get("policy", {})
    )
    own = module.state_dict()
    for name in own | stored:
        shapes = [list(side[name].shape) if name in side else "absent" for side in (stored, own)]
        if shapes[0] != shapes[1]:
            advice = "Use the env, policy, network and chunk that it was trained with."
            raise InputError(
                f"{path} holds another kind of policy: {name} is {shapes[0]} there and {shapes[1]} here. "
                + (f"Its {lerobot.CONFIG} does not describe its weights." if path.is_dir() else advice)
            )
    module.load_state_dict(stored | {name: own[name] for name in _FROM_THE_ENVIRONMENT if name in own})


def start_from(policy: Policy, stored: Path) -> None:
    """`stored` is what the `checkpoint` param leads to."""
    try:
        load_policy(policy, stored)
    except InputError as error:
        raise ParamError("checkpoint", str(error)) from error


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{index}.{name}": value for index, moments in state.items() for name, value in moments.items()}


def load_optimiser(optimiser: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    """The moments alone: the learning rate stays that of the params."""
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, _, name = key.partition(".")
        # Encoders come last, so the other indices hold when a clone freezes them.
        if int(index) < len(optimiser.param_groups[0]["params"]):
            state.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
