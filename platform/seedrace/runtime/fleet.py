"""How many workers to ask Ray for, of which shape, and when to let one go."""

import time
from collections import Counter
from dataclasses import dataclass, field

from seedrace.runtime.dispatcher import Dispatcher
from seedrace.runtime.resources import Shape

PATIENCE_SECONDS = 15
"""A request that is older may never be met, so it no longer holds back requests of other shapes."""
IDLE_SECONDS = 60
"""An idle worker is kept this long, since the finalists' next round usually needs it."""


@dataclass(frozen=True)
class Request:
    shape: Shape
    made: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.made


class Fleet:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.capacity: dict[Shape, int] = {}
        self.requests: dict[str, Request] = {}
        """By trial, from the asking until the trial ends."""

    @property
    def _unmet(self) -> list[Request]:
        return [request for trial, request in self.requests.items() if trial not in self._dispatcher.workers]

    def request(self, trial: str) -> Shape | None:
        """The shape of one more worker, if a run is waiting for one and the cluster has room."""
        demand, unmet = self._dispatcher.demand, self._unmet
        if sum(request.age < PATIENCE_SECONDS for request in unmet) >= demand:
            return None
        asked = Counter(request.shape for request in self.requests.values())
        waiting = Counter(request.shape for request in unmet)
        for shape, room in self.capacity.items():
            if asked[shape] < room and waiting[shape] < demand:
                self.requests[trial] = Request(shape)
                return shape
        return None

    def release(self, trial: str) -> bool:
        """Forget the worker, if it is idle and of no more use."""
        worker = self._dispatcher.workers.get(trial)
        if worker is None or worker.idle is None:
            return False
        spent = not worker.idle.reusable and not self._dispatcher.awaits_siblings(worker)
        unused = time.monotonic() - worker.since > IDLE_SECONDS
        if spent or unused or self.requests[trial].shape not in self.capacity:
            self.forget(trial)
            return True
        return False

    def forget(self, trial: str) -> None:
        self.requests.pop(trial, None)
        self._dispatcher.workers.pop(trial, None)

    @property
    def waiting(self) -> str | None:
        if not self._dispatcher.demand:
            return None
        if not self.capacity:
            return "No live node can run this sweep. Waiting for one to join."
        unmet = [request for request in self._unmet if request.shape in self.capacity]
        if (
            oldest := max(unmet, key=lambda request: request.age, default=None)
        ) and oldest.age > PATIENCE_SECONDS:
            return (
                f"Waiting {oldest.age:.0f} s for a worker with {oldest.shape}: "
                "it is still starting, other jobs hold the resources, or a node has yet to come up."
            )
        return None
