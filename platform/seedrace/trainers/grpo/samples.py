"""Rows of observations in main memory, and their way to a device and back."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from seedrace.envs.batch import Parts


def by_reference(parts: Parts) -> Parts:
    """Images and feature maps as arrays of views, which are joined and reordered without being copied."""
    return {
        name: np.fromiter(part, object, len(part)) if part.ndim > 2 else part for name, part in parts.items()
    }


def join(pieces: Sequence[Parts]) -> Parts:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def take(parts: Parts, rows: np.ndarray | slice) -> Parts:
    return {name: part[rows] for name, part in parts.items()}


def slices(count: int, size: int | None) -> Iterator[slice]:
    """Through `count` rows, at most `size` at a time."""
    size = size or max(count, 1)
    return (slice(first, first + size) for first in range(0, count, size))


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, a copy does not wait for the GPU's earlier work."""
    tensor = torch.from_numpy(np.stack(array.tolist()) if array.dtype == object else array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def upload_parts(parts: Parts, device: torch.device) -> dict[str, Tensor]:
    return {name: upload(part, device) for name, part in parts.items()}


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """As float32, in one copy, and so with one wait for the GPU."""
    flat = torch.cat([tensor.float().flatten() for tensor in tensors]).cpu().numpy()
    arrays, first = [], 0
    for tensor in tensors:
        arrays.append(flat[first : first + tensor.numel()].reshape(tensor.shape))
        first += tensor.numel()
    return arrays
