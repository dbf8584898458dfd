"""A kernel on each of a node's GPUs, and what NVML says of them."""

import os
from collections.abc import Sequence
from functools import partial

from seedrace.cluster.gpu import Card, open_device
from seedrace.doctor.checks import Check, attempt
from seedrace.errors import SeedraceError
from seedrace.results.formatting import size

KERNEL_FIX = (
    "Check that nvidia-smi lists the card on this node, and that torch is a CUDA build for its driver. "
    "If there is no such card, lower Ray's --num-gpus. To stay on the CPU, write 'resources: {gpu: 0}'."
)
_NVML_FIX = (
    "Make nvidia-smi work on this node; a container needs NVIDIA_DRIVER_CAPABILITIES to include utility. "
    "Or label the node with its cards' GiB, as in seedrace/gpu-memory=24."
)


def check_kernels(node: str, gpu_ids: Sequence[str]) -> list[Check]:
    """In a process that has not started CUDA."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpu_ids)
    return [attempt(f"gpu {each}", node, KERNEL_FIX, partial(_multiply, each)) for each in gpu_ids]


def check_nvml(node: str, gpu_ids: Sequence[str]) -> Check:
    return attempt("nvml", node, _NVML_FIX, lambda: "; ".join(map(_memory, gpu_ids)))


def _multiply(gpu_id: str) -> str:
    device, _ = open_device(gpu_id)
    import torch

    ones = torch.ones(64, 64, device=device)
    if (total := (ones @ ones).sum().item()) != 64**3:
        raise SeedraceError(f"A matrix product gave {total}, and should give {64**3}.")
    return f"multiplied matrices on {torch.cuda.get_device_name(device)}"


def _memory(gpu_id: str) -> str:
    card = Card.find(gpu_id)
    if card is None or (usable := card.usable_bytes()) is None:
        raise SeedraceError(f"NVML {'gives no size for' if card else 'does not find'} GPU {gpu_id}.")
    return f"GPU {gpu_id} has {size(usable)}, with {size(sum(card.processes().values()))} held by processes"
