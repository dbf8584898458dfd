"""The share of its machine that this process was given. Ray by itself would count the whole machine."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

MIB = 1 << 20


@dataclass(frozen=True)
class Allocation:
    cpus: int
    memory: int
    """In bytes."""
    gpus: int | None
    """None leaves the count to Ray, which obeys CUDA_VISIBLE_DEVICES."""


def allocation(environment: Mapping[str, str] = os.environ, root: Path = Path("/")) -> Allocation:
    """The least that the CPU affinity, the cgroups and Slurm each allow. `root` holds /proc and /sys."""
    cpus = min([_affinity(), *_cgroup_cpus(root), *_slurm_cpus(environment)])
    memory = min([psutil.virtual_memory().total, *_cgroup_memory(root), *_slurm_memory(environment)])
    return Allocation(max(1, int(cpus)), memory, _slurm_gpus(environment))


def _affinity() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cgroup_cpus(root: Path) -> Iterator[float]:
    for folder in _cgroups(root, "cpu"):
        version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        match _words(folder / "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():  # No limit is written as max, or as -1.
                yield int(quota) / int(period)


def _cgroup_memory(root: Path) -> Iterator[int]:
    for folder in _cgroups(root, "memory"):
        limits = _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        yield from (int(limit) for limit in limits if limit.isdigit())


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, since a limit on any of them holds."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2 has one tree for all controllers.
            tree = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            tree = root / "sys/fs/cgroup" / controller
        else:
            continue
        own = Path(name.lstrip("/"))
        yield from (tree / group for group in (own, *own.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def _slurm_cpus(environment: Mapping[str, str]) -> Iterator[int]:
    if "SLURM_CPUS_ON_NODE" in environment:
        yield int(environment["SLURM_CPUS_ON_NODE"])


def _slurm_memory(environment: Mapping[str, str]) -> Iterator[int]:
    """Slurm counts in MiB, and 0 stands for the whole node."""
    for cpus in _slurm_cpus(environment):
        per_node = int(environment.get("SLURM_MEM_PER_NODE", 0))
        per_cpu = int(environment.get("SLURM_MEM_PER_CPU", 0))
        if per_node or per_cpu:
            yield (per_node or per_cpu * cpus) * MIB


def _slurm_gpus(environment: Mapping[str, str]) -> int | None:
    """Slurm sets no CUDA_VISIBLE_DEVICES in a job without GPUs, so Ray would take those of other jobs."""
    if "SLURM_CPUS_ON_NODE" not in environment or "CUDA_VISIBLE_DEVICES" in environment:
        return None
    return int(environment.get("SLURM_GPUS_ON_NODE", 0))
