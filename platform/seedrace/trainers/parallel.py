"""Keeping data-parallel ranks in step. Outside a process group every function does nothing."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist


def _size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def broadcast(module: torch.nn.Module) -> None:
    """Give every rank the parameters and buffers of rank 0."""
    if _size() > 1:
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, src=0)


@torch.no_grad()
def average(tensors: Iterable[torch.Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one collective call. They share a dtype."""
    if _size() == 1:
        return
    parts = list(tensors)
    flat = torch.cat([part.reshape(-1) for part in parts])
    dist.all_reduce(flat)
    flat /= _size()
    for part, mean in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
        part.copy_(mean.view_as(part))


def gather(value: Any) -> list[Any]:
    """Every rank's value, on every rank."""
    values = [value] * _size()
    if _size() > 1:
        dist.all_gather_object(values, value)
    return values
