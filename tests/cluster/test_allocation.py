import os

import psutil
import pytest

from seedrace.cluster import slurm
from seedrace.cluster.allocation import Allocation, allocation
from seedrace.errors import InputError

GIB = 1 << 30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """The root of one with 64 CPUs and 256 GiB. Call it with the text of its files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    memory = psutil.virtual_memory()._replace(total=256 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    def with_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return with_files


def test_with_no_limit_it_is_the_cpus_of_the_affinity_and_all_the_memory(machine):
    assert allocation({}, machine({})) == Allocation(64, 256 * GIB, None)


def test_a_limit_on_a_cgroup_above_this_one_holds(machine):
    root = machine(
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/cpu.max": "250000 100000",
            "sys/fs/cgroup/job/memory.max": 8 * GIB,
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/step/memory.max": "max",
        }
    )
    assert allocation({}, root) == Allocation(2, 8 * GIB, None)


def test_cgroups_of_version_1_and_half_a_cpu(machine):
    root = machine(
        {
            "proc/self/cgroup": "4:memory:/pod\n3:cpuset:/\n2:cpu,cpuacct:/pod",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": -1,
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
            "sys/fs/cgroup/cpu/pod/cpu.cfs_quota_us": 50000,
            "sys/fs/cgroup/cpu/pod/cpu.cfs_period_us": 100000,
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 2**63 - 4096,
            "sys/fs/cgroup/memory/pod/memory.limit_in_bytes": GIB,
        }
    )
    assert allocation({}, root) == Allocation(1, GIB, None)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, Allocation(4, 256 * GIB, 0)),
        ({"SLURM_MEM_PER_NODE": "0"}, Allocation(4, 256 * GIB, 0)),
        ({"SLURM_MEM_PER_NODE": "2048", "SLURM_GPUS_ON_NODE": "2"}, Allocation(4, 2 * GIB, 2)),
        ({"SLURM_MEM_PER_CPU": "1024", "CUDA_VISIBLE_DEVICES": "3"}, Allocation(4, 4 * GIB, None)),
    ],
)
def test_a_slurm_that_enforces_nothing_is_obeyed_too(machine, variables, expected):
    assert allocation({"SLURM_CPUS_ON_NODE": "4"} | variables, machine({})) == expected


def test_the_address_slurm_is_refused_outside_a_job(monkeypatch):
    monkeypatch.delenv("SLURMD_NODENAME", raising=False)
    with pytest.raises(InputError, match="seedrace init slurm"):
        slurm.other_nodes()
