"""An all-reduce between ranks, as data-parallel runs make at every update."""

import os
from dataclasses import dataclass
from datetime import timedelta

from seedrace.doctor.checks import Check, attempt
from seedrace.errors import SeedraceError

SECONDS = 90
NAME = "all-reduce"
FIX = (
    "Open all TCP ports between the nodes, and name their network in GLOO_SOCKET_IFNAME and "
    "NCCL_SOCKET_IFNAME. In a container, enlarge /dev/shm. NCCL_DEBUG=INFO says more."
)


@dataclass(frozen=True)
class Group:
    size: int
    rendezvous: str
    """tcp://HOST:PORT, or file://PATH for ranks that must stay on loopback."""


def check_all_reduce(node: str, group: Group, rank: int, gpu_id: str | None) -> Check:
    """Every rank calls it at once, in a process of its own. With GPUs it goes through NCCL."""
    return attempt(NAME, node, FIX, lambda: _all_reduce(group, rank, gpu_id))


def _all_reduce(group: Group, rank: int, gpu_id: str | None) -> str:
    if group.rendezvous.startswith("file:"):
        loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    if gpu_id:
        os.environ.update(CUDA_VISIBLE_DEVICES=gpu_id, CUDA_DEVICE_ORDER="PCI_BUS_ID")
    import torch
    import torch.distributed as dist

    backend = "nccl" if gpu_id else "gloo"
    dist.init_process_group(backend, group.rendezvous, timedelta(seconds=SECONDS), group.size, rank)
    try:
        values = torch.full((1 << 18,), rank + 1.0, device="cuda:0" if gpu_id else "cpu")
        dist.all_reduce(values)
        if not (values == group.size * (group.size + 1) / 2).all():
            raise SeedraceError("The ranks' sum came out wrong.")
    finally:
        dist.destroy_process_group()
    return f"summed a MiB over {group.size} ranks with {backend}"
