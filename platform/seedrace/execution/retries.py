"""Whether a run that lost its worker is tried again, or its config is to blame."""

import math
from collections import Counter

from seedrace.execution import failures
from seedrace.race.events import Failure
from seedrace.race.runs import Run


class Retries:
    """Ray's memory monitor also kills innocent runs. So each kill halves the number of runs at once, until
    one is killed alone on its node.
    """

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._losses: Counter[Run] = Counter()
        """Since its last checkpoint."""
        self._nodes: dict[Run, str] = {}
        self._crowded: set[Run] = set()
        self._killed: set[Run] = set()
        self.limit = math.inf
        """How many runs may train at once."""

    def started(self, run: Run, node: str) -> None:
        self._nodes[run] = node
        if len(neighbours := [other for other, where in self._nodes.items() if where == node]) > 1:
            self._crowded.update(neighbours)

    def saved(self, run: Run) -> None:
        del self._losses[run]

    def ended(self, run: Run) -> None:
        self._nodes.pop(run, None)
        self._crowded.discard(run)

    def after_death(self, run: Run, reason: str) -> Failure | None:
        """None while the run deserves another try."""
        self._losses[run] += 1
        return failures.worker_died(self._losses[run], reason) if self._losses[run] > self._allowed else None

    def after_memory_kill(self, run: Run, running: int) -> Failure | None:
        """A first kill is never blamed, as another program may have been the cause."""
        if run in self._crowded:
            self.limit = min(self.limit, max(1, running // 2))
        elif run in self._killed:
            self.limit = math.inf
            return failures.out_of_memory()
        self._killed.add(run)
        return None

    def may_restore_again(self, run: Run) -> bool:
        self._losses[run] += 1
        return self._losses[run] <= min(1, self._allowed)
