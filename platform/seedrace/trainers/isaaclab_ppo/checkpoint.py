"""A checkpoint is rsl_rl's own file, so Isaac Lab's scripts load it. Ours is the `infos` entry."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from seedrace.errors import SeedraceError, refuse_newer_format
from seedrace.trainers.isaaclab_ppo.curriculum import Progress
from seedrace.trainers.isaaclab_ppo.joint_order import Names, names_in_checkpoint

if TYPE_CHECKING:
    from seedrace.trainers.isaaclab_ppo.learner import Learner

FILE = "model.pt"
FORMAT = 1
UNREADABLE = (EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, pickle.UnpicklingError)
"""What torch raises for a file that is not a checkpoint."""


def write(folder: Path, learner: "Learner", progress: Progress, names: Names) -> None:
    infos = {"seedrace_format": FORMAT, "curriculum": progress, "learning_rate": learner.configured_rate}
    # Through a Python file, a full disk raises OSError. rsl_rl's `iter` is the last index, counted from 0.
    with (folder / FILE).open("wb") as file:
        torch.save(learner.alg.save() | {"iter": learner.iterations_done - 1, "infos": infos | names}, file)


def read(folder: Path, learner: "Learner") -> tuple[Progress, Names]:
    """Load the networks, normalisers, optimisers and iteration into `learner`."""
    path = folder / FILE
    try:
        saved: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        infos = saved["infos"]
        version = infos["seedrace_format"]
    except UNREADABLE as error:
        raise SeedraceError(f"{path} is damaged, or is not a checkpoint of isaaclab_ppo.") from error
    refuse_newer_format(path, version, FORMAT)
    progress: Progress = infos["curriculum"]
    try:
        learner.restore(saved, infos.get("learning_rate"), progress["steps"])
    except (KeyError, RuntimeError, ValueError) as error:
        raise SeedraceError(f"{path} was trained with another task or network: {error}") from error
    return progress, names_in_checkpoint(infos)
