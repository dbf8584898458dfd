"""The reasons to end a session early: a signal, `seedrace stop`, Slurm's warning, or a lost lease."""

import signal
import threading
import time
from functools import cached_property
from typing import Any

from seedrace.cluster import slurm
from seedrace.storage.lease import Lease

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SAVING_SHARE = 0.75
"""Of the time from Slurm's warning to its limit. The rest is for ending Ray and requeueing the job."""


class Interrupts:
    """Listens for the length of a `with` block."""

    def __init__(self, lease: Lease, *, on_slurm: bool = False) -> None:
        self._lease = lease
        self._heard = (*_SIGNALS, slurm.WARNING) if on_slurm else _SIGNALS
        self._previous: dict[int, Any] = {}
        self.signals: list[int] = []

    @property
    def stop(self) -> bool:
        """Checkpoint, then end."""
        return bool(self.signals) or self._lease.stop_requested or self._lease.lost

    @property
    def abort(self) -> bool:
        """End now."""
        is_out_of_time = self.was_warned and time.time() > self._last_moment
        return self.signals.count(signal.SIGINT) > 1 or self._lease.lost or is_out_of_time

    @property
    def was_warned(self) -> bool:
        """Of the job's time limit."""
        return slurm.WARNING in self.signals

    @cached_property
    def _last_moment(self) -> float:
        now = time.time()
        return now + SAVING_SHARE * (slurm.end_time() - now)

    @property
    def lost_folder(self) -> bool:
        """Nothing more may be written."""
        return self._lease.lost

    def __enter__(self) -> "Interrupts":
        self.listen()
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def listen(self) -> None:
        """Call again after `ray.init`, which takes SIGTERM for itself."""
        if threading.current_thread() is not threading.main_thread():
            return
        for number in self._heard:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                self._previous.setdefault(number, signal.signal(number, self._receive))

    def _receive(self, number: int, frame: object) -> None:
        self.signals.append(number)
