"""Replaying a function as one CUDA graph, so that the host no longer launches its thousands of kernels."""

from collections.abc import Callable
from typing import Any

import torch

WARM_UP_CALLS = 3
"""Compiling, autotuning and the libraries' first allocations must be over before a capture."""


class Graphed:
    """Calls `function(*tuples)`, whose arguments are named tuples of tensors that keep their shapes.

    Every call takes effect exactly once. The result is overwritten by the next call. The function must keep
    its state in tensors that it changes in place, and must never wait for the device.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream = torch.cuda.Stream(device)
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Any] = []
        self._result: Any = None

    def __call__(self, *arguments: Any) -> Any:
        # Warming up reads the same tensors as the graph, so that nothing is compiled anew during the capture.
        self._inputs = self._inputs or [group._make(map(torch.empty_like, group)) for group in arguments]
        self._calls += 1
        with torch.cuda.device(self._device):
            for kept, given in zip(self._inputs, arguments, strict=True):
                torch._foreach_copy_(list(kept), list(given))
            if self._calls <= WARM_UP_CALLS:
                self._warm_up()
            else:
                if self._calls == WARM_UP_CALLS + 1:
                    self._capture()
                self._graph.replay()
        return self._result

    def _warm_up(self) -> None:
        # Full waits, so that neither stream reuses memory which the other still reads.
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            self._result = self._function(*self._inputs)
        torch.cuda.synchronize()

    def _capture(self) -> None:
        """Records the kernels without running them."""
        # Other threads, such as NCCL's watchdog, may call CUDA meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._result = self._function(*self._inputs)
