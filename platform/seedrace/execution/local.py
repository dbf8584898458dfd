"""Runs a race in this process, with no Ray. Replay, the tests and the benchmarks use it."""

import math
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Protocol

from seedrace.execution.controller import Controller
from seedrace.execution.messages import Message, StopSignal, Task


class Steppable(Protocol):
    """The part of a `Stretch` that a launcher drives."""

    paused: bool
    error: str | None

    def step(self) -> object: ...

    def stop(self, signal: StopSignal) -> None: ...

    def close(self) -> None: ...


OpenStretch = Callable[[Task, Callable[[Message], None]], Steppable]


class LocalLauncher:
    """The workers take turns. In a round, each trains one iteration of its run."""

    def __init__(self, open_stretch: OpenStretch, workers: int = 1, most_rounds: float = math.inf) -> None:
        """After `most_rounds` it returns with its runs still in training, as a killed driver leaves them."""
        self._open_stretch, self._workers, self._most_rounds = open_stretch, workers, most_rounds
        self._trials = map(str, count())
        self._stretches: dict[str, Steppable] = {}
        self.rounds = 0
        self.steps = 0
        """The busy workers, summed over the rounds."""

    def run(self, controller: Controller) -> None:
        while not controller.is_done and self.rounds < self._most_rounds:
            self._fill(controller)
            if controller.state.rules.ahead:
                self._signal(controller, has_room=len(self._stretches) < self._workers)
                self._fill(controller)
            assert self._stretches or controller.is_done, "the race is not over, and wants no run"
            self.rounds += 1
            self.steps += len(self._stretches)
            for trial in list(self._stretches):
                if trial in self._stretches:  # A sibling's result may just have ended it.
                    self._stretches[trial].step()
                    self._signal(controller, has_room=True)
            controller.tick()

    def _fill(self, controller: Controller) -> None:
        while len(self._stretches) < self._workers:
            trial = next(self._trials)
            task = controller.next_task(trial)
            if task is None:
                return
            controller.flush_decisions()
            self._stretches[trial] = self._open_stretch(task, partial(controller.receive, trial))

    def _signal(self, controller: Controller, *, has_room: bool) -> None:
        """Send the stop signals that are due, and free the workers whose runs have paused."""
        for trial, signal in list(controller.signals(has_room=has_room)):
            if not self._stretches[trial].paused:
                self._stretches[trial].stop(signal)
        for trial in [trial for trial, stretch in self._stretches.items() if stretch.paused]:
            stretch = self._stretches.pop(trial)
            stretch.close()
            controller.end(trial, stretch.error)
