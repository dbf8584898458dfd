"""The race as Tune's scheduler: it journals each result, and says whether the run goes on."""

from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from seedrace.cluster import ray_internals
from seedrace.cluster.resources import NODE_LABEL, ResourceRequest
from seedrace.execution.controller import Controller
from seedrace.execution.messages import Job
from seedrace.execution.slots import Slots
from seedrace.tune.channel import DRIVER, Channel
from seedrace.tune.race_trainable import EVENTS, Assignment, Events


class RaceScheduler(FIFOScheduler):
    """At a rung the last seed to arrive goes on in its trial. The others stop, and return as new trials."""

    def __init__(self, job: Job, controller: Controller, slots: Slots, channel: Channel) -> None:
        super().__init__()
        self._job, self._controller, self._slots, self._channel = job, controller, slots, channel
        self._controls: ray_internals.TuneControls | None = None
        self._trials: dict[str, Trial] = {}
        self._groups: dict[ResourceRequest, tune.PlacementGroupFactory] = {}
        self._closing: list[ray.ObjectRef] = []

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._controls = self._controls or ray_internals.TuneControls(tune_controller)
        self._trials[trial.trial_id] = trial
        trial.update_resources(self._group(self._slots.taken[trial.trial_id].request))
        ray_internals.rename(trial, self._controller.attempts[trial.trial_id].run.id)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts every pending trial. The one chosen here gets the next idle actor."""
        return self._trials.get(self._slots.longest_waiting() or "")

    def on_trial_start(self, trial: Trial) -> None:
        self._slots.fill(trial.trial_id)
        self._assign(trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        events: Events | None = result.get(EVENTS)
        if events is None:  # They come with the last result of a batch.
            return self.CONTINUE
        if events.after_channel:
            self._read_channel()
        for message in events.messages:
            self._controller.receive(trial.trial_id, message)
        if not events.paused:
            return self.CONTINUE
        if not self._controller.goes_on(trial.trial_id):
            return self.STOP
        self._assign(trial)
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        # Close after the result is journalled, so that a crash in close() cannot fail the run.
        self._closing.append(ray_internals.actor_of(trial).close_run.remote())
        if not self._controller.attempts[trial.trial_id].released:
            self._read_channel()
        self._end(trial)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._read_channel()
        self._end(trial, ray_internals.error_of(trial))

    def drop_refused(self) -> None:
        """Tune fails a trial without a word when the actor that it was handed is not reusable."""
        for trial in (self._trials[each] for each in self._slots.pending):
            if trial.status == Trial.ERROR:
                self._withdraw(trial)

    def poll(self, *, abort: bool) -> None:
        """Reads the channel, sends the stop signals that are due, and ends the trials that must end."""
        if not self._controls:
            return
        controller, slots = self._controller, self._slots
        self._read_channel()
        for trial_id, signal in controller.signals(has_room=bool(slots.free_request())):
            self._channel.signal(trial_id, signal)
        for trial_id in slots.pending:
            slots.taken[trial_id].placed = self._controls.is_placed(self._trials[trial_id])
            if controller.attempts[trial_id].signal or slots.should_ask_again(trial_id):
                self._withdraw(self._trials[trial_id])
        for trial_id in list(self._trials) if abort else controller.overdue():
            self._controls.kill(self._trials[trial_id], "The driver ended it, as it did not stop in time.")
        self._controls.keep_warm({self._group(request): count for request, count in slots.warm().items()})
        self.wait_for_closing(0)

    def wait_for_closing(self, seconds: float) -> bool:
        """Whether every trainer has closed. Tune itself would give the last ones only 5 seconds."""
        if self._closing:
            self._closing = ray.wait(self._closing, num_returns=len(self._closing), timeout=seconds)[1]
        return not self._closing

    def _assign(self, trial: Trial) -> None:
        self._controller.flush_decisions()
        task, request = self._controller.task(trial.trial_id), self._slots.taken[trial.trial_id].request
        ray_internals.actor_of(trial).assign.remote(Assignment(self._job, task, request, self._channel))

    def _read_channel(self) -> None:
        for trial_id, message in self._channel.collect(DRIVER):
            self._controller.receive(trial_id, message)

    def _withdraw(self, trial: Trial) -> None:
        assert self._controls
        self._controls.withdraw(trial)
        self._end(trial)

    def _end(self, trial: Trial, reason: str | None = None) -> None:
        self._controller.end(trial.trial_id, reason)
        self._slots.free(trial.trial_id)
        del self._trials[trial.trial_id]

    def _group(self, request: ResourceRequest) -> tune.PlacementGroupFactory:
        if request not in self._groups:
            bundle, labels = request.bundle, dict(request.labels)
            if self._job.sweep.resources.engine == "train":
                # Train makes a placement group of its own. A CPU held here could be one that its ranks need.
                bundle = {f"node:{ray.util.get_node_ip_address()}": 0.001}
                labels = {NODE_LABEL: ray.get_runtime_context().get_node_id()}
            self._groups[request] = tune.PlacementGroupFactory([bundle], bundle_label_selector=[labels])
        return self._groups[request]

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts for `Tuner.restore`, which a sweep never uses."""
        return {}


class RaceCallback(tune.Callback):
    """Gives the launcher its turn, starts each trial's run, and hides our events from other callbacks."""

    def __init__(self, scheduler: RaceScheduler, turn: Callable[[], None]) -> None:
        self._scheduler, self._turn = scheduler, turn

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._turn()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._scheduler.on_trial_start(trial)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        result.pop(EVENTS, None)
