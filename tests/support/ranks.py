"""Runs a function on two gloo ranks with no Ray, for the trainers' data-parallel tests."""

import os

import torch
import torch.distributed as dist
import torch.multiprocessing


def _rank(rank, function, folder):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    torch.save(function(rank, folder), folder / f"rank-{rank}.pt")
    dist.destroy_process_group()


def on_two_ranks(function, folder):
    """What `function(rank, folder)`, a module-level function, returns on each rank."""
    # Ranks are forked from one server, so that these slow imports are made once for all tests.
    torch.multiprocessing.set_forkserver_preload(["torch", "torch._dynamo", "pytest"])
    torch.multiprocessing.start_processes(_rank, args=(function, folder), nprocs=2, start_method="forkserver")
    return [torch.load(folder / f"rank-{rank}.pt") for rank in range(2)]
