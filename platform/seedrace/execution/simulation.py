"""A race over curves that are known already. It is steered by the same controller as a live sweep."""

import math
from collections.abc import Callable

from seedrace.execution.controller import Controller
from seedrace.execution.local import LocalLauncher
from seedrace.execution.messages import Message, StopSignal, Task
from seedrace.race.events import Event, Released, Reported, RunState, Saved, Started
from seedrace.race.runs import Run
from seedrace.race.state import SweepState

Curves = Callable[[Run, int], float]
"""A run's metric at an iteration. One that is not finite makes the run diverge."""


class Simulation:
    """It is also its own journal, which it keeps nowhere. The clock counts a second for each round."""

    flush_seconds = math.inf

    def __init__(
        self,
        state: SweepState,
        curves: Curves,
        workers: int,
        most_rounds: float = math.inf,
        pace: Callable[[], bool] | None = None,
    ) -> None:
        """`pace` is asked before each iteration, and False makes it a round late."""
        self.state, self.curves, self.pace = state, curves, pace
        self.launcher = LocalLauncher(self.open_stretch, workers, most_rounds)

    def run(self) -> None:
        self.launcher.run(Controller(self.state.sweep, self))

    def open_stretch(self, task: Task, send: Callable[[Message], None]) -> "CurveStretch":
        return CurveStretch(self, task, send)

    def now(self) -> float:
        return self.launcher.rounds

    def add(self, event: Event) -> None:
        self.state.apply(event)

    def flush(self) -> None:
        pass


class CurveStretch:
    """Plays one run's curve in place of a trainer."""

    error: str | None = None

    def __init__(self, simulation: Simulation, task: Task, send: Callable[[Message], None]) -> None:
        self._simulation, self._task, self._send = simulation, task, send
        self._run = simulation.state.run(*task.run)
        self._last = simulation.state.rules.iterations
        self.paused = False
        self.iteration = task.checkpoints[-1].iteration if task.checkpoints else 0
        send(Started(task.run, self.iteration, simulation.now(), "simulated"))

    def step(self) -> None:
        if self.iteration == self._last:  # Its last checkpoint was recorded, and its end was not.
            self._release("finished")
            return
        if self._simulation.pace and not self._simulation.pace():
            return
        self.iteration += 1
        value = self._simulation.curves(self._run, self.iteration)
        metrics = {self._simulation.state.metric: value}
        self._send(Reported(self._task.run, self.iteration, self._simulation.now(), metrics))
        if not math.isfinite(value):
            self._release("diverged")
        elif self.iteration == self._last:
            self._save_and_release("finished")
        elif self.iteration == self._task.until and self._run.can_pause:
            self._save_and_release("pending")

    def stop(self, signal: StopSignal) -> None:
        if signal == "drop":
            self._release("cut")
        else:
            self._save_and_release("pending")

    def close(self) -> None:
        pass

    def _save_and_release(self, state: RunState) -> None:
        if self._run.can_pause:
            self._send(Saved(self._task.run, self.iteration, f"runs/{self._run.id}/{self.iteration}", 0))
        self._release(state)

    def _release(self, state: RunState) -> None:
        self.paused = True
        self._send(Released(self._task.run, state, self._simulation.now()))
