"""The side channel, for what cannot wait until a call into a trial returns.

That is a run's status text while its trainer is busy, the signal to stop, and everything from Ray Train's
ranks, which Train itself polls only every two seconds. It lives in the head's key-value store, where Ray's
memory monitor cannot kill it as it could an actor.
"""

import pickle
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from seedrace.cluster import ray_internals
from seedrace.execution.messages import Message, StopSignal

POLL_SECONDS = 0.2
DRIVER = "driver"

_sequence = count()


@dataclass(frozen=True)
class Channel:
    """One session's. A reader is `DRIVER`, or the trial whose ranks are posting."""

    name: str = field(default_factory=lambda: f"seedrace/{uuid.uuid4().hex}")

    def post(self, reader: str, trial: str, messages: list[Message], rank: int = 0) -> None:
        key = f"{self.name}/to/{reader}/{trial}/{rank:06d}/{next(_sequence):012d}"
        ray_internals.kv_put(key, pickle.dumps([(trial, message) for message in messages]))

    def collect(self, reader: str) -> list[tuple[str, Message]]:
        """(trial, message), in the order in which each process posted them."""
        collected = []
        for key in sorted(ray_internals.kv_keys(f"{self.name}/to/{reader}/")):
            collected += pickle.loads(ray_internals.kv_get(key) or b"")
            ray_internals.kv_delete(key)
        return collected

    def signal(self, trial: str, signal: StopSignal) -> None:
        ray_internals.kv_put(f"{self.name}/signal/{trial}", pickle.dumps(signal))

    def listen(self, trial: str, receive: Callable[[StopSignal], None]) -> threading.Event:
        """Calls `receive` from a thread of its own, unless the event that is returned is set first."""
        done = threading.Event()

        def poll() -> None:
            while not done.wait(POLL_SECONDS):
                if signal := ray_internals.kv_get(f"{self.name}/signal/{trial}"):
                    receive(pickle.loads(signal))
                    return

        threading.Thread(target=poll, daemon=True).start()
        return done

    def clear(self) -> None:
        ray_internals.kv_delete(f"{self.name}/", prefix=True)
