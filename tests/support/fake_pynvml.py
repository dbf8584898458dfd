"""Stands in for NVML where there is no GPU, and behaves as its reference says.

It lists a 4 GiB display card and two of 24 GiB, whatever CUDA_VISIBLE_DEVICES hides. The driver reserves part
of each. Another process holds as many GiB as the file FAKE_GIB_TAKEN says. With FAKE_HOST_PID, this
process is listed under that id, as in a container.
"""

import os
from pathlib import Path
from types import SimpleNamespace

GIB = 2**30
SIZES = (4 * GIB, 24 * GIB, 24 * GIB)
RESERVED = GIB // 2
nvmlMemory_v2 = 0x02000028
has_context = True
"""Whether this process has started CUDA, which takes 1 GiB."""


class NVMLError(Exception):
    pass


def _taken():
    return int(Path(os.environ["FAKE_GIB_TAKEN"]).read_text() or 0) * GIB


def nvmlInit():
    pass


def nvmlSystemGetDriverVersion():
    return "535.104"


def nvmlDeviceGetHandleByIndex(index):
    if index >= len(SIZES):
        raise NVMLError("Invalid Argument")
    return index


def nvmlDeviceGetHandleByUUID(uuid):
    return nvmlDeviceGetHandleByIndex(int(uuid.removeprefix("GPU-")))


def nvmlDeviceGetMemoryInfo(card, version=None):
    used = _taken() + has_context * GIB
    memory = {"total": SIZES[card], "free": SIZES[card] - RESERVED - used}
    if version == nvmlMemory_v2:
        return SimpleNamespace(**memory, used=used, reserved=RESERVED)
    return SimpleNamespace(**memory, used=used + RESERVED)


def nvmlDeviceGetUtilizationRates(card):
    return SimpleNamespace(gpu=55)


def nvmlDeviceGetComputeRunningProcesses(card):
    own = SimpleNamespace(pid=int(os.environ.get("FAKE_HOST_PID", os.getpid())), usedGpuMemory=GIB)
    return [SimpleNamespace(pid=1, usedGpuMemory=_taken()), *[own] * has_context]
