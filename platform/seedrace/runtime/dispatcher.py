"""The driver's side of a live race: records what workers say, and gives each idle one the run most wanted."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from seedrace.errors import InputError, SeedraceError, suggest
from seedrace.race import scheduling
from seedrace.race.state import Run
from seedrace.record.events import Failure, Noted, Proposed, Released, Reported, RunKey, Saved, Started
from seedrace.record.recorder import Recorder
from seedrace.record.state import key_of
from seedrace.runtime import failures
from seedrace.runtime.messages import Fatal, Halt, Idle, Lost, Message, Order
from seedrace.spec.sweep import Sweep

MAX_DEMAND = 256
RUNG_PATIENCE_SECONDS = (0.5, 30)
"""A worker at a rung waits for the siblings as long as rebuilding its trainer would take, within these."""


@dataclass
class WorkerState:
    idle: Idle | None = None
    run: Run | None = None
    since: float = field(default_factory=time.monotonic)
    """When it last became idle, or started a run."""
    heard: float = 0
    pace: float = 0
    """Seconds an iteration."""
    budget_used: float = 0
    halt: Halt | None = None


class Dispatcher:
    def __init__(self, sweep: Sweep, recorder: Recorder) -> None:
        """`sweep` still has its credentials, which the record's copy has not."""
        self._sweep, self._recorder = sweep, recorder
        self._record, self._board = recorder.record, recorder.record.race
        self._deaths: Counter[RunKey] = Counter()
        self._first_runs: dict[Run, None] = {}
        self._failed: dict[int, Failure] = {}
        self._has_trained = False
        self.workers: dict[str, WorkerState] = {}
        self.demand = 0
        """How many runs are ready and have no worker."""
        self.stopping = False
        self.error: SeedraceError | None = None
        for config in self._board.configs:
            if config.index not in self._board.unstarted:
                self._decide(config.index)

    @property
    def is_over(self) -> bool:
        return scheduling.is_over(self._board)

    @property
    def busy(self) -> list[WorkerState]:
        return [worker for worker in self.workers.values() if worker.run]

    def fail(self, error: SeedraceError) -> None:
        self.error, self.stopping = self.error or error, True

    def hear(self, worker_id: str, message: Message) -> None:
        if isinstance(message, Fatal):
            self.fail(SeedraceError(message.message))
            return
        if isinstance(message, Idle):
            # Taken out and put back, so that the worker that has been idle longest is served first.
            previous = self.workers.pop(worker_id, WorkerState())
            self.workers[worker_id] = WorkerState(idle=message, pace=previous.pace)
            return
        worker = self.workers.get(worker_id)
        if worker is None or (run := worker.run) is None:
            return  # Another rank's account of a failure that is recorded already.
        match message:
            case Lost():
                self._lose(worker, run, message.reason)
            case Released():
                self._release(worker, run, message)
            case Started():
                self._start(worker, run, message)
            case Reported():
                worker.pace, worker.heard = message.time - worker.heard, message.time
                self._has_trained = True
                self._recorder.add(message)
            case Saved():
                del self._deaths[message.run]
                self._recorder.add(message)
            case Noted():
                self._recorder.add(message)

    def instruct(self) -> Iterator[tuple[str, Order | Halt]]:
        """The orders and halts that are due."""
        taken = {worker.run for worker in self.busy}
        free = []
        for worker_id, worker in self.workers.items():
            if not worker.idle or self.stopping:
                continue
            warm = self._board.run(*worker.idle.warm) if worker.idle.warm else None
            if (
                warm
                and warm not in taken
                and not self._board.is_speculative(warm)
                and scheduling.is_ready(self._board, warm)
            ):
                taken.add(warm)
                yield worker_id, self._order(worker, warm)
            elif worker.idle.reusable and not self.awaits_siblings(worker):
                free.append((worker_id, worker))

        speculative = (self._board.run(*key) for key in scheduling.speculative(self._board))
        candidates = (run for run in chain(scheduling.wanted(self._board), speculative) if run not in taken)
        ready = [] if self.stopping else list(islice(candidates, len(free) + MAX_DEMAND))
        for (worker_id, worker), run in zip(free, ready, strict=False):
            yield worker_id, self._order(worker, run)
        self.demand = len(ready[len(free) :])
        yield from self._halts(sum(not self._board.is_speculative(run) for run in ready[len(free) :]))

    def awaits_siblings(self, worker: WorkerState) -> bool:
        """Whether the worker's run is at a rung that the rest of its config will reach in a moment."""
        if not worker.idle or not worker.idle.warm:
            return False
        run = self._board.run(*worker.idle.warm)
        if run.state != "pending" or scheduling.is_ready(self._board, run):
            return False
        shortest, longest = RUNG_PATIENCE_SECONDS
        patience = min(longest, max(shortest, worker.idle.rebuild_seconds)) - (
            time.monotonic() - worker.since
        )
        training = {other.run for other in self.busy}
        behind = [each for each in self._board.configs[run.config].runs if each.iteration < run.iteration]
        return patience > 0 and all(
            each in training and (run.iteration - each.iteration - 1) * worker.pace < patience
            for each in behind
        )

    def _halts(self, urgent: int) -> Iterator[tuple[str, Halt]]:
        """A speculative run gives its worker up while `urgent` runs have none."""
        urgent -= sum(worker.halt is not None for worker in self.busy)
        for worker_id, worker in self.workers.items():
            if worker.run is None or worker.halt:
                continue
            if worker.run.state == "cut":
                worker.halt = "drop"
            elif self.stopping or self.is_over or (urgent > 0 and self._board.is_speculative(worker.run)):
                worker.halt, urgent = "checkpoint", urgent - 1
            if worker.halt:
                yield worker_id, worker.halt

    def _order(self, worker: WorkerState, run: Run) -> Order:
        record = self._record
        if self._sweep.sampler == "tpe" and run.config not in record.proposed:
            from seedrace.spec.tpe import propose

            point = propose(
                self._sweep.axes, self._board, record.points, run.config, self._sweep.sampler_seed
            )
            self._recorder.add(Proposed(run.config, point))
        worker.idle, worker.run = None, run
        return Order(
            run=key_of(run),
            run_id=record.run_id(run),
            seed=run.seed,
            params=self._sweep.params_at(record.points[run.config]),
            checkpoints=record.logs[key_of(run)].checkpoints,
            until=scheduling.target(self._board, run),
        )

    def _start(self, worker: WorkerState, run: Run, started: Started) -> None:
        self._recorder.add(started)
        saved = self._record.logs[started.run].checkpoints
        worker.since, worker.heard = time.monotonic(), started.time
        worker.budget_used = saved[-1].seconds if saved else 0
        # A config on its second try is not watched, so that bad configs cannot stop the sweep for ever.
        if len(self._first_runs) < failures.WATCHED_RUNS and run.config not in self._record.reopened:
            self._first_runs[run] = None
        if "GPU" in started.device:
            self._note_sharing(started)

    def _note_sharing(self, started: Started) -> None:
        logs = {key_of(each.run): self._record.logs[key_of(each.run)] for each in self.busy if each.run}
        together = [key for key, log in logs.items() if log.held and log.spans[-1].device == started.device]
        for key in together:
            if len(together) > 1 and not logs[key].shared_gpu:
                self._recorder.add(Noted(key, started.iteration, "shared_gpu", started.device))

    def _ensure_started(self, worker: WorkerState, run: Run) -> None:
        """A worker may die, or another rank fail, before rank 0 has said that it started."""
        if not self._record.logs[key_of(run)].held:
            self._start(worker, run, Started(key_of(run), run.iteration, time.time(), "unknown"))

    def _lose(self, worker: WorkerState, run: Run, reason: str) -> None:
        key = key_of(run)
        self._ensure_started(worker, run)
        self._deaths[key] += 1
        seconds = worker.budget_used + time.monotonic() - worker.since
        failure = (
            None if self.stopping else failures.of_death(self._sweep, reason, seconds, self._deaths[key])
        )
        self._release(worker, run, Released(key, "failed" if failure else "pending", time.time(), failure))

    def _release(self, worker: WorkerState, run: Run, released: Released) -> None:
        self._ensure_started(worker, run)
        worker.run, metric = None, self._record.metric
        if released.state == "finished" and not run.has_values:
            failure = Failure("no score", f"it never reported {metric}", "Check 'metric', or train longer.")
            released = Released(released.run, "failed", released.time, failure)
            if metric not in (reported := self._record.metrics):
                nearest = suggest(metric, reported)
                self.fail(
                    InputError(
                        f"The trainer never reports the metric '{metric}'. "
                        f"It reports: {', '.join(reported) or 'nothing'}. "
                        f"{nearest if nearest.startswith('Did') else 'Set metric to one of them.'}"
                    )
                )
        self._recorder.add(released)
        self._decide(run.config)
        if released.failure:
            self._failed.setdefault(run.config, released.failure)
            if common := failures.in_common(self._record, list(self._first_runs)):
                self.fail(common)
        if (
            self.is_over
            and not self._has_trained
            and (error := failures.of_resume(self._record, self._failed))
        ):
            self.fail(error)

    def _decide(self, config: int) -> None:
        for decision in scheduling.decisions(self._board, self._board.configs[config]):
            self._recorder.add(decision)
