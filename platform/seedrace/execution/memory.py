"""Telling the run that exhausts a node's memory from those that Ray's memory monitor kills beside it."""

import math

from seedrace.race.state import Run


class MemoryPressure:
    """Each kill halves the number of runs at once, until one is killed alone on its node."""

    def __init__(self) -> None:
        self.limit = math.inf
        """How many runs may train at once."""
        self._nodes: dict[Run, str] = {}
        self._crowded: set[Run] = set()
        self._killed: set[Run] = set()

    def place(self, run: Run, node: str) -> None:
        self._nodes[run] = node
        if len(neighbours := [other for other, where in self._nodes.items() if where == node]) > 1:
            self._crowded.update(neighbours)

    def forget(self, run: Run) -> None:
        self._nodes.pop(run, None)
        self._crowded.discard(run)

    def killed(self, run: Run, running: int) -> bool:
        """Whether the run is to blame. A first kill never is, as another program may have been the cause."""
        if run in self._crowded:
            self.limit = min(self.limit, max(1, running // 2))
        elif run in self._killed:
            self.limit = math.inf
            return True
        self._killed.add(run)
        return False
