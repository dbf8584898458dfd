"""The real cards behind Ray's bookkeeping, through NVML. A GPU that is only declared has no card."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pynvml

GIB = 2**30


def card_sizes() -> list[int]:
    """In bytes. Empty where there is no driver."""
    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [int(pynvml.nvmlDeviceGetMemoryInfo(handle).total) for handle in handles]
    except pynvml.NVMLError:
        return []


@dataclass(frozen=True)
class Card:
    """A reading that the card does not offer, as on a MIG slice or under WSL, is left out."""

    handle: Any

    @classmethod
    def find(cls, gpu_id: str) -> "Card | None":
        """By its index or UUID, as in CUDA_VISIBLE_DEVICES."""
        try:
            pynvml.nvmlInit()
            if gpu_id.isdigit():
                return cls(pynvml.nvmlDeviceGetHandleByIndex(int(gpu_id)))
            return cls(pynvml.nvmlDeviceGetHandleByUUID(gpu_id))
        except pynvml.NVMLError:
            return None

    def shortage(self, wanted: int | None, share: float) -> str | None:
        """Why a run cannot start yet. One that names no size needs half of its `share` of the card."""
        with suppress(pynvml.NVMLError):
            memory = pynvml.nvmlDeviceGetMemoryInfo(self.handle)
            needed, free = wanted or memory.total * min(share, 1) / 2, memory.free + self._own_bytes()
            if free < needed:
                return (
                    f"waiting for GPU memory: {needed / GIB:.1f} GiB needed, {free / GIB:.1f} GiB free; "
                    "other processes hold the rest"
                )
        return None

    def metrics(self) -> dict[str, float]:
        readings = {}
        with suppress(pynvml.NVMLError):
            readings["gpu/card_memory_gib"] = pynvml.nvmlDeviceGetMemoryInfo(self.handle).used / GIB
            readings["gpu/memory_gib"] = self._own_bytes() / GIB
            readings["gpu/utilization"] = float(pynvml.nvmlDeviceGetUtilizationRates(self.handle).gpu)
        return readings

    def is_shared(self) -> bool:
        return len(self._processes()) > 1

    def _processes(self) -> list[Any]:
        with suppress(pynvml.NVMLError):
            return list(pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle))
        return []

    def _own_bytes(self) -> int:
        """In a container NVML lists the host's process ids, and only torch knows what is ours."""
        listed = sum(each.usedGpuMemory or 0 for each in self._processes() if each.pid == os.getpid())
        torch = sys.modules.get("torch")
        return int(listed or (torch.cuda.memory_reserved() if torch and torch.cuda.is_initialized() else 0))
