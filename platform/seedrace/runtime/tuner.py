"""The race as Tune's searcher and scheduler.

A trial is a worker, and gets its runs only once it is up. A run bound to a pending trial could not be
overtaken by a more urgent one, and would wait for a node that may never come while other workers idle.
"""

import tempfile
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from seedrace import offline
from seedrace.runtime.dispatcher import MAX_DEMAND

if TYPE_CHECKING:
    from seedrace.runtime.driver import Driver

_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # A resume reads the record, never Tune's state.
    "TUNE_MAX_PENDING_TRIALS_PG": str(MAX_DEMAND),
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Adapter:
    def __init__(self, driver: "Driver") -> None:
        super().__init__()
        self._driver = driver

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts for `Tuner.restore`, which the driver has no place in."""
        return {}


class RaceSearcher(_Adapter, Searcher):
    """Suggests a trial whenever the race has a run for one more worker."""

    def suggest(self, trial_id: str) -> Any:
        return self._driver.new_trial(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Scores come through the mailbox."""

    def save(self, checkpoint_path: str) -> None:
        """The record holds all the state there is."""


class RaceScheduler(_Adapter, FIFOScheduler):
    """When a worker reaches a rung or the end of a run, the race is judged and its next run is chosen."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._driver.keeps(trial.trial_id) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self._driver.lose(trial.trial_id, str(trial.get_error()))


class RaceStopper(_Adapter, tune.Stopper):
    """Tune asks this several times a second, which is the driver's pulse."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._driver.pulse()


def fit(driver: "Driver", worker: type[tune.Trainable]) -> None:
    with tempfile.TemporaryDirectory(prefix="seedrace-") as folder, offline.variables(_SETTINGS):
        tune.Tuner(
            worker,
            tune_config=tune.TuneConfig(
                num_samples=-1,
                search_alg=RaceSearcher(driver),
                scheduler=RaceScheduler(driver),
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=folder,
                stop=RaceStopper(driver),
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
