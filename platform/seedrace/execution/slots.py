"""How many trials the cluster has room for, and which resources the next one asks for."""

import time
from collections import Counter
from dataclasses import dataclass, field

from seedrace.cluster.resources import ResourceRequest

MAX_PENDING = 256
PATIENCE_SECONDS = 15
"""A request that is older may never be met."""
IDLE_SECONDS = 60
"""Idle workers are kept this long, since the finalists' next round usually needs them."""


@dataclass
class Slot:
    request: ResourceRequest
    asked: float = field(default_factory=time.monotonic)
    placed: bool = False
    """Ray has granted its resources."""
    filled: bool = False
    """Its worker is up."""

    @property
    def age(self) -> float:
        return time.monotonic() - self.asked


class Slots:
    def __init__(self) -> None:
        self.capacity: dict[ResourceRequest, int] = {}
        self.taken: dict[str, Slot] = {}
        """By trial, oldest first."""
        self._unmet: Counter[ResourceRequest] = Counter()
        """How often each was given up, since it was last met."""
        self._freed: dict[ResourceRequest, float] = {}

    def free_request(self, other_than: ResourceRequest | None = None) -> ResourceRequest | None:
        """One with room: preferably one that Ray has been meeting, and whose worker has just become idle."""
        used = Counter(slot.request for slot in self.taken.values())
        free = [each for each, room in self.capacity.items() if used[each] < room and each != other_than]
        if not free or len(self.pending) >= MAX_PENDING:
            return None
        return min(free, key=lambda request: (self._unmet[request], -self._freed.get(request, 0)))

    def fill(self, trial: str) -> None:
        self.taken[trial].placed = self.taken[trial].filled = True
        del self._unmet[self.taken[trial].request]

    def free(self, trial: str) -> None:
        if (slot := self.taken.pop(trial)).filled:
            self._freed[slot.request] = time.monotonic()
        elif slot.age > PATIENCE_SECONDS:
            self._unmet[slot.request] += 1

    @property
    def pending(self) -> list[str]:
        return [trial for trial, slot in self.taken.items() if not slot.filled]

    def longest_waiting(self) -> str | None:
        """The trial that should get the next idle worker, because its own may never come."""
        unplaced = (trial for trial, slot in self.taken.items() if not slot.placed)
        return next((trial for trial in unplaced if self.taken[trial].age > PATIENCE_SECONDS), None)

    def should_ask_again(self, trial: str) -> bool:
        """Whether a pending trial would do better with another request. Patience doubles with each try."""
        slot = self.taken[trial]
        waited = not slot.placed and slot.age > PATIENCE_SECONDS * 2 ** self._unmet[slot.request]
        return slot.request not in self.capacity or (waited and bool(self.free_request(slot.request)))

    def warm(self) -> dict[ResourceRequest, int]:
        """How many idle workers to keep."""
        recent = time.monotonic() - IDLE_SECONDS
        return {each: room for each, room in self.capacity.items() if self._freed.get(each, recent) >= recent}

    def waiting(self, *, has_ready_run: bool) -> str | None:
        if has_ready_run and not self.capacity:
            return "No live node can run this sweep. Waiting for one to join."
        if trial := self.longest_waiting():
            slot = self.taken[trial]
            return (
                f"Waiting {slot.age:.0f} s for a worker with {slot.request}: "
                "other jobs hold the resources, or a node has yet to come up."
            )
        return None
