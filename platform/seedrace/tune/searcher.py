"""The race as Tune's searcher: each trial that it suggests is the run that the race wants most."""

import json
from typing import Any

from ray.tune.search import Searcher

from seedrace.execution.controller import Controller
from seedrace.execution.slots import Slot, Slots
from seedrace.redaction import redact


class RaceSearcher(Searcher):
    """It suggests a run only when there is room, so that a more urgent one never queues behind it."""

    def __init__(self, controller: Controller, slots: Slots) -> None:
        super().__init__()
        self._controller, self._slots = controller, slots

    def suggest(self, trial_id: str) -> Any:
        if self._controller.is_done:
            return Searcher.FINISHED
        request = self._slots.free_request()
        task = self._controller.next_task(trial_id) if request else None
        if not request or not task:
            return None
        self._slots.taken[trial_id] = Slot(request)
        # Callbacks log the config, so passwords stay out of it. The worker gets them with its task.
        return json.loads(redact(json.dumps(task.params))) | {"seed": task.seed}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has recorded it."""

    def save(self, checkpoint_path: str) -> None:
        """The journal holds all the state there is."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts for `Tuner.restore`, which a sweep never uses."""
        return {}
