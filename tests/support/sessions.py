"""A live race with no Ray: the real controller, record and stretches, in the test's own process."""

from itertools import count
from pathlib import Path

from seedrace.config.loading import load_sweep
from seedrace.execution.controller import Controller
from seedrace.execution.stretch import Stretch
from seedrace.execution.worker import WorkerContext
from seedrace.race.events import Session
from seedrace.results.summary import summarise
from seedrace.storage.recorder import Recorder
from seedrace.storage.store import Store
from seedrace.sweeps.edits import watch_for_edits
from seedrace.sweeps.folders import open_record, sweep_to_train
from seedrace.sweeps.planning import plan_sweep
from seedrace.trainers.registry import trainer_of, with_named_trainer


class InProcess:
    """Making another for the same folder resumes the sweep from what `recorder.flush` wrote."""

    def __init__(self, folder, opening=(), same_code=False, **keys):
        file = load_sweep(with_named_trainer({"trainer": "toys:Toy", "iterations": 10} | keys))
        planned = plan_sweep(file, starting=True)
        self.store = Store(folder)
        self.store.create()
        record = open_record(self.store, planned, same_code=same_code)
        self.sweep, self.recorder = sweep_to_train(record, planned), Recorder(self.store, record)
        for event in (Session("running", 0), *opening):
            self.recorder.add(event)
        self.controller = Controller(
            self.sweep, self.recorder, watch=watch_for_edits(self.store, planned.code)
        )
        self._trials = map(str, count())

    def suggest(self):
        """The id of a new trial, as the searcher would make it. None if no run is ready."""
        trial = next(self._trials)
        return trial if self.controller.next_task(trial) else None

    def stretch(self, trial):
        worker = WorkerContext(
            self.sweep, trainer_of(self.sweep), Path(), self.store, "cpu", "here CPU", None, 0
        )
        return Stretch(
            worker, self.controller.task(trial), lambda event: self.controller.receive(trial, event)
        )

    def train(self, trial, after_step=lambda: None):
        """One trial from its start to its end, as the scheduler and a worker would run it."""
        stretch = self.stretch(trial)
        while not stretch.paused:
            stretch.step()
            after_step()
            for _, signal in self.controller.signals(has_room=True):
                stretch.stop(signal)
            if stretch.paused and not stretch.error and self.controller.goes_on(trial):
                stretch.go_on(self.controller.task(trial))
        stretch.close()
        self.controller.end(trial, stretch.error)
        self.recorder.flush()
        return stretch

    def run(self, **how):
        while trial := self.suggest():
            self.train(trial, **how)
        return self.result()

    def result(self):
        state = (
            "failed" if self.controller.error else "finished" if self.controller.race.is_over else "stopped"
        )
        self.recorder.add(Session(state, 0))
        self.recorder.flush()
        return summarise(self.recorder.state, self.store)
