"""Stands in for NVML where there is no GPU: two 24 GiB cards, with as many GiB taken as a file says."""

import os
from pathlib import Path
from types import SimpleNamespace

GIB = 2**30


class NVMLError(Exception):
    pass


def _taken():
    return int(Path(os.environ["FAKE_GIB_TAKEN"]).read_text() or 0) * GIB


def nvmlInit():
    pass


def nvmlDeviceGetCount():
    return 2


def nvmlDeviceGetHandleByIndex(index):
    return index


def nvmlDeviceGetMemoryInfo(card):
    return SimpleNamespace(total=24 * GIB, used=_taken(), free=24 * GIB - _taken())


def nvmlDeviceGetUtilizationRates(card):
    return SimpleNamespace(gpu=55)


def nvmlDeviceGetComputeRunningProcesses(card):
    return [
        SimpleNamespace(pid=1, usedGpuMemory=_taken()),
        SimpleNamespace(pid=os.getpid(), usedGpuMemory=GIB),
    ]
