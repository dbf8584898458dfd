"""The race as Tune's searcher: each trial that it suggests is the run that the race wants most."""

import json
from collections.abc import Callable
from typing import Any

from ray.tune.search import Searcher

from seedrace.execution.coordinator import Coordinator
from seedrace.execution.slots import Slot, Slots
from seedrace.redaction import redact


class RaceSearcher(Searcher):
    """It suggests a run only when there is room, so that a more urgent one never queues behind it."""

    def __init__(self, coordinator: Coordinator, slots: Slots, poll: Callable[[], bool]) -> None:
        """Tune calls `suggest` on every turn of its loop, and nothing else while no trial is live. So this
        calls `poll`, which does the driver's periodic work and says whether the session is done.
        """
        super().__init__()
        self._coordinator, self._slots, self._poll = coordinator, slots, poll

    def suggest(self, trial_id: str) -> Any:
        if self._poll():
            return Searcher.FINISHED
        if not (request := self._slots.free_request()) or not (run := self._coordinator.next_run()):
            return None
        self._coordinator.begin(trial_id, run)
        self._slots.taken[trial_id] = Slot(request)
        task = self._coordinator.task(trial_id)
        # Callbacks log the config, so passwords stay out of it. The worker gets them with its task.
        return json.loads(redact(json.dumps(task.params))) | {"seed": task.seed}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has recorded it."""

    def save(self, checkpoint_path: str) -> None:
        """The journal holds all the state there is."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts for `Tuner.restore`, which a sweep never uses."""
        return {}
