"""Watching a run's GPU: for room before it starts, and for its readings while it trains."""

import math
import threading
import time
from collections.abc import Callable

from seedrace.execution.worker import WorkerContext

PATIENCE_SECONDS = 30
"""After this the run is handed back, in case another worker's GPU has room."""
READING_SECONDS = 1


class GpuWatch:
    def __init__(self, worker: WorkerContext, on_shared: Callable[[], None]) -> None:
        """`on_shared` is called once, when another process is first seen on the card."""
        self._worker, self._on_shared = worker, on_shared
        self._read_at, self._shared = -math.inf, False

    def wait_for_memory(self, status: Callable[[str], None], ending: threading.Event) -> bool:
        """Whether there is room on every rank's card. Ray cannot see other people's processes."""
        worker, deadline = self._worker, time.monotonic() + PATIENCE_SECONDS
        while shortages := list(filter(None, worker.gather(self._shortage()))):
            status(shortages[0])
            if worker.gather(ending.is_set() or time.monotonic() > deadline)[0]:
                return False
            time.sleep(1)
        return True

    def readings(self) -> dict[str, float]:
        card = self._worker.card
        if card is None or time.monotonic() - self._read_at < READING_SECONDS:
            return {}
        self._read_at = time.monotonic()
        if not self._shared and card.is_shared():
            self._shared = True
            self._on_shared()
        return card.metrics()

    def _shortage(self) -> str | None:
        worker = self._worker
        reason = worker.card and worker.card.shortage(worker.sweep.resources.gpu_bytes, worker.gpu_share)
        return f"{reason} ({worker.label})" if reason else None
