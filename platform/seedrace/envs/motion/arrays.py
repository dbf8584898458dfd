"""One code for numpy arrays and torch tensors, so that a GPU simulator's states never leave the device."""

from typing import Any, TypeAlias

import numpy as np
import torch

Array: TypeAlias = Any
"""A numpy array or a torch tensor."""


def namespace(array: Array) -> Any:
    """`numpy` or `torch`. Callers use only the functions that the two share."""
    return torch if isinstance(array, torch.Tensor) else np


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """To `device`. A copy to a GPU from ordinary memory would first wait for all its queued work."""
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def like(values: Array, other: Array) -> Array:
    """`values`, which may be a list, as the kind of array that `other` is and on its device."""
    if not isinstance(other, torch.Tensor):
        return to_numpy(values)
    return send(
        values if isinstance(values, torch.Tensor) else torch.from_numpy(np.array(values)), other.device
    )


def to_numpy(array: Array) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, torch.Tensor) else np.asarray(array)


def float32(array: Array) -> Array:
    xp = namespace(array)
    return xp.asarray(array, dtype=xp.float32)
