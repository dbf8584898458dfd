"""The reasons to end a session early: a signal, `seedrace stop`, or a lease that was lost."""

import signal
import threading
from typing import Any

from seedrace.storage.lease import Lease

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupts:
    """Listens for the length of a `with` block."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._previous: dict[int, Any] = {}
        self.signals: list[int] = []

    @property
    def stop(self) -> bool:
        """Checkpoint, then end."""
        return bool(self.signals) or self._lease.stop_requested or self._lease.lost

    @property
    def abort(self) -> bool:
        """End now."""
        return self.signals.count(signal.SIGINT) > 1 or self._lease.lost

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
        for number in _SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                self._previous.setdefault(number, signal.signal(number, self._receive))

    def _receive(self, number: int, frame: object) -> None:
        self.signals.append(number)
