"""A checkpoint is rsl_rl's own file, so Isaac Lab's scripts load it. Ours is the `infos` entry."""

import pickle
from pathlib import Path
from typing import Any

import torch

from seedrace.errors import SeedraceError
from seedrace.trainers.isaaclab_ppo.curriculum import Progress

FILE = "model.pt"
FORMAT = 1


def write(folder: Path, algorithm: Any, iterations_done: int, progress: Progress) -> None:
    infos = {"seedrace_format": FORMAT, "curriculum": progress}
    # Through a Python file, a full disk raises OSError. rsl_rl's `iter` is the last index, counted from 0.
    with (folder / FILE).open("wb") as file:
        torch.save(algorithm.save() | {"iter": iterations_done - 1, "infos": infos}, file)


def read(folder: Path, algorithm: Any) -> tuple[int, Progress]:
    """Load the networks, normalisers, optimiser and learning rate. Returns what `write` took besides."""
    path = folder / FILE
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        version = saved["infos"]["seedrace_format"]
    except (EOFError, LookupError, OSError, RuntimeError, TypeError, pickle.UnpicklingError) as error:
        raise SeedraceError(f"{path} is damaged, or is not a checkpoint of isaaclab_ppo.") from error
    if version > FORMAT:
        raise SeedraceError(
            f"{path} has format {version}, and this version reads {FORMAT}. Upgrade seedrace."
        )
    try:
        algorithm.load(saved, load_cfg=None, strict=True)
    except (KeyError, RuntimeError, ValueError) as error:
        raise SeedraceError(f"{path} was trained with another task or network: {error}") from error
    progress = saved["infos"]["curriculum"]
    if (
        algorithm.rnd
    ):  # The schedule of the curiosity reward counts steps, and rsl_rl does not save the count.
        algorithm.rnd.update_counter = progress["steps"]
    return saved["iter"] + 1, progress
