"""The real cards behind Ray's bookkeeping, through NVML. A GPU that is only declared has no card."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import pynvml

from seedrace.errors import SeedraceError

GIB = 2**30
CONTEXT_BYTES = GIB // 2
"""What a process holds on a card besides its tensors."""


def card_sizes(gpu_ids: Sequence[str]) -> list[int | None]:
    """The bytes that processes can use on each of these GPUs that has a card. None where NVML won't say."""
    return [card.usable_bytes() for card in map(Card.find, gpu_ids) if card]


@dataclass
class Card:
    """A reading that the card does not offer, as on a MIG slice or under WSL, is left out."""

    handle: Any
    host_pid: int | None = None
    """This process's id as NVML lists it, which in a container is the host's."""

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

    def usable_bytes(self) -> int | None:
        memory = self._memory()
        return int(memory.total - getattr(memory, "reserved", 0)) if memory else None

    def shortage(self, wanted: int | None, share: float) -> str | None:
        """Why a run cannot start yet. One that names no size needs half of its `share` of the card."""
        if not (memory := self._memory()) or not (usable := self.usable_bytes()):
            return None
        needed = wanted + CONTEXT_BYTES if wanted else usable * min(share, 1) / 2
        if (free := memory.free + self._own_bytes()) >= needed:
            return None
        return f"waiting for GPU memory: {needed / GIB:.1f} GiB needed, {free / GIB:.1f} GiB free; " + (
            "other processes hold the rest" if needed <= usable else "this card is too small"
        )

    def metrics(self) -> dict[str, float]:
        readings = {}
        if memory := self._memory():
            readings["gpu/card_memory_gib"] = memory.used / GIB
        if own := self._own_bytes():  # In a container, NVML does not tell which processes are a command's.
            readings["gpu/memory_gib"] = own / GIB
        with suppress(pynvml.NVMLError):
            readings["gpu/utilization"] = float(pynvml.nvmlDeviceGetUtilizationRates(self.handle).gpu)
        return readings

    def is_shared(self) -> bool:
        return len(self.processes()) > 1

    def processes(self) -> dict[int, int]:
        """Bytes, by process id."""
        with suppress(pynvml.NVMLError):
            listed = pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle)
            return {each.pid: each.usedGpuMemory or 0 for each in listed}
        return {}

    def _memory(self) -> Any:
        """Only the second version of the call tells what the driver reserves."""
        for version in ((pynvml.nvmlMemory_v2,), ()):
            with suppress(pynvml.NVMLError):
                return pynvml.nvmlDeviceGetMemoryInfo(self.handle, *version)
        return None

    def _own_bytes(self) -> int:
        """With this process's children. If NVML's ids do not tell which are ours, torch's own count."""
        own = {
            self.host_pid,
            os.getpid(),
            *(child.pid for child in psutil.Process().children(recursive=True)),
        }
        if listed := sum(used for pid, used in self.processes().items() if pid in own):
            return listed
        torch = sys.modules.get("torch")
        return torch.cuda.memory_reserved() + CONTEXT_BYTES if torch and torch.cuda.is_initialized() else 0


def set_gpu_variables(gpu_ids: Sequence[str], *, shared: bool) -> None:
    """For a worker and its children. Call it before the trainer is imported, which may start CUDA."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    if not gpu_ids:  # Ray leaves every card visible to a worker that asked for none.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif shared:  # By default JAX takes three quarters of the card at once, and TensorFlow all of it.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def open_device(gpu_id: str, cap_bytes: int | None = None) -> tuple[str, Card | None]:
    """(torch's name for the GPU that Ray assigned, its card). Raises SeedraceError if torch cannot use it."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # NVML's order.
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    index, card = visible.index(gpu_id) if gpu_id in visible else 0, Card.find(gpu_id)
    if index >= torch.cuda.device_count():
        raise SeedraceError(_unseen(gpu_id, card))
    before = card.processes() if card else {}
    try:
        # device_count() asks NVML, which sees the card under any driver. Only a kernel shows that it works.
        torch.cuda.set_device(index)
        torch.ones(1, device=f"cuda:{index}").sum().item()
    except RuntimeError as error:
        if "out of memory" not in str(error):  # A full card is waited for.
            raise SeedraceError(_unusable(gpu_id, error)) from None
    properties = torch.cuda.get_device_properties(index)
    if cap_bytes:
        torch.cuda.set_per_process_memory_fraction(min(1.0, cap_bytes / properties.total_memory), index)
    # Ray Train starts CUDA before its order can be set, so an index may name another card to NVML.
    if card := Card.find(f"GPU-{properties.uuid}") or card:
        now = card.processes().keys()
        candidates = now - before.keys() or now
        card.host_pid = next(iter(candidates)) if len(candidates) == 1 and os.getpid() not in now else None
    return f"cuda:{index}", card


def _unseen(gpu_id: str, card: Card | None) -> str:
    import torch

    if card:
        cause = (
            f"torch {torch.__version__} does not see it. Install a CUDA build of torch, "
            "or set own_process = True on a trainer that does not use torch"
        )
    else:
        cause = (
            "neither torch nor NVML finds a card behind it. Make nvidia-smi work, or lower Ray's --num-gpus"
        )
    return (
        f"Ray assigned GPU {gpu_id} on {socket.gethostname()}, and {cause}. "
        "To stay on the CPU, write 'resources: {gpu: 0}'."
    )


def _unusable(gpu_id: str, error: RuntimeError) -> str:
    import torch

    driver, cause = "unknown", str(error).partition("\n")[0].rstrip(".")
    with suppress(pynvml.NVMLError):
        driver = pynvml.nvmlSystemGetDriverVersion()
    return (
        f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use GPU {gpu_id} under "
        f"driver {driver}: {cause}. CUDA 13 needs driver 580 or later, "
        "and a Turing card or newer. Update the driver, install a build of torch that suits it, or write "
        "'resources: {gpu: 0}' to stay on the CPU."
    )
