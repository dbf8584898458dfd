"""The driver's side of a race: which run is next, what its trial reports, and when it must stop.

A launcher gives it workers. It calls `tick` on every turn of its loop, `next_task` when a worker is free,
`receive` with each message from a trial, and `end` when a trial is over, until `is_done`.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from seedrace.config.sweep import Sweep
from seedrace.errors import InputError, SeedraceError, suggest
from seedrace.execution import failures
from seedrace.execution.interrupts import Interrupts
from seedrace.execution.messages import SAVING, Fatal, Message, Retry, StopSignal, Task
from seedrace.execution.retries import Retries
from seedrace.fingerprint.watch import CodeWatch
from seedrace.race.events import Chosen, Event, Failure, Noted, Released, Reported, RunState, Saved, Started
from seedrace.race.race import Race
from seedrace.race.runs import Run
from seedrace.race.state import SweepState
from seedrace.storage.store import StorageError

FALSE_STARTS = 5
GRACE_SECONDS = 30
"""How long a run that was told to stop is given, beyond three of its iterations."""
SAVE_SECONDS = 3600
"""The same, once it is saving."""
TIMEOUT_SLACK_SECONDS = 15
"""A worker ends itself soon after the timeout. The driver ends one that is still there this much later."""


class Journal(Protocol):
    state: SweepState
    flush_seconds: float

    def add(self, event: Event) -> None:
        """Applies it to `state` at once."""

    def flush(self) -> None: ...


class Inbox(Protocol):
    def answers(self) -> Iterator[Event]:
        """What to journal for the requests that are new. Apply each to the state before taking the next."""

    def clear(self) -> None:
        """The answers are on disk, so their requests may go."""


class Launcher(Protocol):
    def run(self, controller: "Controller") -> None: ...


@dataclass
class Attempt:
    """A run's time in one trial."""

    run: Run
    started: Started | None = None
    released: bool = False
    has_reported: bool = False
    is_discarded: bool = False
    """It may have read code that was edited, so nothing more that it sends is recorded."""
    signal: StopSignal | None = None
    signalled_at: float = math.inf
    clock_origin: float = field(default_factory=time.monotonic)
    """When the run would have begun, had it used its timeout in one piece."""
    reported_at: float = 0
    pace: float = 0
    """Seconds an iteration."""


class Controller:
    def __init__(
        self,
        sweep: Sweep,
        journal: Journal,
        interrupts: Interrupts | None = None,
        show_progress: Callable[["Controller"], None] = lambda controller: None,
        watch: CodeWatch | None = None,
        inbox: Inbox | None = None,
    ) -> None:
        """`sweep` still has its credentials, which the journal's copy has not."""
        self.sweep, self._journal, self.state = sweep, journal, journal.state
        self._interrupts, self._show_progress = interrupts, show_progress
        self.race = Race(self.state)
        self.attempts: dict[str, Attempt] = {}
        """By trial, from its first task to its end."""
        self.stopping = False
        self.error: SeedraceError | None = None
        self.waiting: str | None = None
        """Why runs that are ready have no worker. The launcher sets it."""
        self._retries = Retries(sweep.retries)
        self._watch = watch
        self._false_starts = 0
        self._first_runs: dict[Run, None] = {}
        self._failed: dict[int, Failure] = {}
        self._has_trained = False
        self._has_unwritten_decisions = False
        self._flushed_at = -math.inf
        self._inbox = inbox
        self._answer_requests()
        self._decide()

    @property
    def is_done(self) -> bool:
        return not self.attempts and (self.stopping or self.race.is_over or self._is_drained)

    @property
    def is_aborting(self) -> bool:
        """Whether the runs must be ended without waiting for their checkpoints."""
        return bool(self._interrupts and self._interrupts.abort)

    @property
    def has_work(self) -> bool:
        """Whether the race wants a run that has no trial."""
        has_candidates = not self._is_draining and self.race.allowance.room()
        return not self.stopping and bool(self._without_trial(self.race.ready_runs()) or has_candidates)

    def fail(self, error: SeedraceError) -> None:
        """Stop the sweep. The first error is the one that the user sees."""
        self.error = self.error or error
        self.stopping = True

    def warn(self, text: str) -> None:
        self._journal.add(Noted((0, 0), 0, "warning", text))

    def tick(self) -> None:
        self._code_was_edited()
        if self._interrupts and self._interrupts.stop:
            self.stopping = True
        self._answer_requests()
        if time.monotonic() - self._flushed_at > self._journal.flush_seconds:
            self._flushed_at = time.monotonic()
            self.flush()
            self._write(lambda: self._show_progress(self))

    def flush(self) -> None:
        self._has_unwritten_decisions = False
        self._write(self._journal.flush)

    def flush_decisions(self) -> None:
        """Call it before a worker acts on a task, so that the decisions behind it stand after a kill."""
        if self._has_unwritten_decisions:
            self.flush()

    def next_task(self, trial: str) -> Task | None:
        """Begin `trial` with the run that the race wants most. Started configs come before new ones."""
        if self.stopping or self._code_was_edited() or len(self.attempts) >= self._limit:
            return None
        run = self._without_trial(self.race.ready_runs())
        if run is None and self._is_draining:
            return None
        if run is None and (decisions := self.race.new_config()):
            for decision in decisions:
                self._record_decision(decision)
            run = self._without_trial(self.race.ready_runs())
        if run is None and self.state.open:
            run = self._without_trial(self.race.speculative_runs())
        if run is None:
            return None
        self.attempts[trial] = Attempt(run)
        return self.task(trial)

    def task(self, trial: str) -> Task:
        run = self.attempts[trial].run
        return Task(
            run=run.key,
            run_id=run.id,
            seed=run.seed,
            dotted_params=self.sweep.params | self.state.point_of(run),
            checkpoints=run.checkpoints,
            until=self.race.target(run),
            first_value=next(iter(run.curve.iterations), None),
            was_discarded=run.was_discarded,
        )

    def receive(self, trial: str, message: Message) -> None:
        if isinstance(message, Fatal):
            edited = self._code_was_edited(now=True)
            self.fail(self._watch.error() if self._watch and edited else SeedraceError(message.message))
            return
        attempt = self.attempts.get(trial)
        if attempt is None or attempt.released:
            return  # Another rank's account of a failure that is recorded already.
        # A score or a checkpoint is recorded only after a fresh look at the code.
        is_routine = isinstance(message, Reported) and message.iteration not in self.state.rules.rungs
        if self._code_was_edited(now=not (is_routine and attempt.has_reported)) and attempt.released:
            return
        match message:
            case Reported():
                self._report(attempt, message)
            case Started():
                self._start(attempt, message)
            case Released():
                self._release(attempt, message)
            case Retry():
                self._retry(attempt, message)
            case Saved():
                self._retries.saved(attempt.run)
                self._journal.add(message)
            case Noted():
                self._journal.add(message)

    def goes_on(self, trial: str) -> bool:
        """Whether a run that has paused at a rung passed it, and so keeps its trial."""
        attempt = self.attempts[trial]
        if attempt.signal or self.stopping or self.race.is_over or not self.race.is_ready(attempt.run):
            return False
        if self._code_was_edited() or not self._may_train(attempt.run):
            return False
        attempt.released = False
        attempt.clock_origin = math.inf  # Its timeout runs again once it has said that it started.
        return True

    def end(self, trial: str, reason: str | None = None) -> None:
        """The trial is over. With a `reason`, its process died or was killed."""
        attempt = self.attempts[trial]
        self._code_was_edited(now=not attempt.released)
        if not attempt.released and (reason is not None or attempt.started):
            self._retry(attempt, Retry(reason or "its trial was stopped"))
        self._retries.ended(attempt.run)
        del self.attempts[trial]

    def signals(self, *, has_room: bool) -> Iterator[tuple[str, StopSignal]]:
        """The stop signals that are due. A speculative run makes room for one that the race needs."""
        has_room = has_room and len(self.attempts) < self._limit
        wanted = 0 if has_room or not self.state.rules.ahead else self._workers_wanted()
        ending = self.stopping or self.race.is_over
        for trial, attempt in self.attempts.items():
            if attempt.signal:
                continue
            if attempt.run.state == "cut" or attempt.is_discarded:
                attempt.signal = "drop"
            elif not self._may_train(attempt.run):
                attempt.signal = "checkpoint"
            elif ending or (wanted > 0 and self.state.is_speculative(attempt.run)):
                attempt.signal = "checkpoint"
                wanted -= 1
            else:
                continue
            attempt.signalled_at = time.monotonic()
            yield trial, attempt.signal

    def overdue(self) -> list[str]:
        """The trials to kill: past the timeout, or deaf to a stop signal."""
        now, timeout, late = time.monotonic(), self.sweep.timeout or math.inf, []
        for trial, attempt in self.attempts.items():
            grace = SAVE_SECONDS if attempt.run.activity == SAVING else GRACE_SECONDS + 3 * attempt.pace
            timed_out = attempt.started and now - attempt.clock_origin > timeout + TIMEOUT_SLACK_SECONDS
            if now - attempt.signalled_at > grace or (timed_out and not attempt.released):
                late.append(trial)
        return late

    def _code_was_edited(self, *, now: bool = False) -> bool:
        """After an edit, gives up the runs that may read it. The sweep stops once the others have ended."""
        if not (self._watch and self._watch.check(now=now)):
            return False
        for attempt in self.attempts.values():
            if not attempt.released and (self._watch.reaches_running_runs or not attempt.has_reported):
                attempt.released = attempt.is_discarded = True
                if attempt.started:
                    self._journal.add(Noted(attempt.run.key, attempt.run.iteration, "discarded", ""))
                    self._journal.add(Released(attempt.run.key, "pending", time.time()))
        if all(attempt.released for attempt in self.attempts.values()) and not self.race.is_over:
            self.fail(self._watch.error())
        return True

    @property
    def _limit(self) -> float:
        """How many runs may train at once."""
        return min(self._retries.limit, self.sweep.resources.max_concurrent or math.inf)

    @property
    def _is_draining(self) -> bool:
        return self.state.last_runs is not None

    @property
    def _is_drained(self) -> bool:
        return self._is_draining and self._without_trial(self.race.ready_runs()) is None

    def _may_train(self, run: Run) -> bool:
        return self.state.last_runs is None or run in self.state.last_runs

    def _answer_requests(self) -> None:
        if not self._inbox or self.stopping:
            return
        answered = False
        for event in self._inbox.answers():
            self._journal.add(event)
            answered = True
        if answered:
            self._decide()
            self.flush()
        if not self.error:
            self._write(self._inbox.clear)

    def _without_trial(self, runs: Iterator[Run]) -> Run | None:
        taken = {attempt.run for attempt in self.attempts.values()}
        return next((run for run in runs if run not in taken and self._may_train(run)), None)

    def _workers_wanted(self) -> int:
        """By ready runs, beyond the workers that have been told to let go."""
        taken = {attempt.run for attempt in self.attempts.values()}
        ready = sum(run not in taken for run in self.race.ready_runs())
        return ready - sum(attempt.signal is not None for attempt in self.attempts.values())

    def _write(self, write: Callable[[], None]) -> None:
        if self._interrupts and self._interrupts.lost_folder:
            return
        try:
            write()
        except StorageError as error:
            self.fail(error)

    def _start(self, attempt: Attempt, started: Started) -> None:
        run = attempt.run
        self._journal.add(started)
        self._false_starts = 0
        attempt.started, attempt.reported_at = started, started.time
        attempt.clock_origin = time.monotonic() - (run.checkpoints[-1].seconds if run.checkpoints else 0)
        self._retries.started(run, started.node)
        # A config on its second try is not watched, so that bad configs cannot stop the sweep for ever.
        if len(self._first_runs) < failures.WATCHED_RUNS and run.config not in self.state.reopened:
            self._first_runs[run] = None
        if started.gpus:
            self._note_sharing(started)

    def _note_sharing(self, started: Started) -> None:
        together = [
            attempt.run
            for attempt in self.attempts.values()
            # Ray Train frees a run's GPUs at a rung, even if the run keeps its trial.
            if attempt.started and attempt.run in self.state.held
            if attempt.started.node == started.node and set(attempt.started.gpus) & set(started.gpus)
        ]
        for run in together:
            if len(together) > 1 and not run.shared_gpu:
                self._journal.add(Noted(run.key, started.iteration, "shared_gpu", started.device))

    def _report(self, attempt: Attempt, report: Reported) -> None:
        attempt.pace = report.time - attempt.reported_at
        attempt.reported_at = report.time
        self._has_trained = True
        attempt.has_reported = True
        self._journal.add(report)
        # A run that can pause is judged when it is released, and so is one that has just diverged.
        passing = not attempt.run.can_pause and report.iteration in self.state.rules.rungs
        finite = math.isfinite(report.metrics.get(self.state.metric, 0))
        if (passing and finite) or self.race.allowance.has_run_out():
            self._decide()

    def _retry(self, attempt: Attempt, retry: Retry) -> None:
        if attempt.started:
            failure = None if attempt.signal or self.stopping else self._blame(attempt, retry)
            state: RunState = "failed" if failure else "pending"
            self._release(attempt, Released(attempt.run.key, state, time.time(), failure))
            return
        attempt.released = True
        if attempt.signal is None:  # It died without being told to stop.
            self._false_starts += 1
        if self._false_starts >= FALSE_STARTS:
            self.fail(SeedraceError(f"Workers die as they start: {failures.last_lines(retry.reason)}"))

    def _blame(self, attempt: Attempt, retry: Retry) -> Failure | None:
        """None while the run deserves another try."""
        run, timeout = attempt.run, self.sweep.timeout
        if timeout and time.monotonic() - attempt.clock_origin > timeout:
            return failures.timed_out(timeout)
        if retry.cause == "restore":
            if not self._retries.may_restore_again(run):
                self.fail(failures.of_restore(run.id, retry.reason))
            return None
        if retry.cause == "killed":
            return self._retries.after_death(run, retry.reason)
        if failures.is_memory_kill(retry.reason):
            self.warn(
                "Ray ended runs when their node ran low on memory. They were tried again, fewer at once."
            )
            return self._retries.after_memory_kill(run, running=len(self.attempts))
        return self._retries.after_death(run, f"Ray said: {failures.last_lines(retry.reason)}")

    def _release(self, attempt: Attempt, released: Released) -> None:
        run = attempt.run
        if run not in self.state.held:  # Another rank may fail before rank 0 has said that it started.
            self._start(attempt, Started(run.key, run.iteration, time.time(), "unknown"))
        if released.state == "finished" and not run.has_values:
            released = self._without_score(run, released)
        elif released.state == "finished":
            released = failures.if_metric_stopped(released, run, self.state.metric)
        attempt.released = True
        self._journal.add(released)
        self._decide()
        if self.stopping:
            self._warn_of_loss(run)
        if released.failure:
            self._failed.setdefault(run.config, released.failure)
            if common := failures.in_common(list(self._first_runs)):
                self.fail(common)
        if not self._has_trained and self.race.is_over:
            error = failures.of_resume(self.state, self._failed)
            if error:
                self.fail(error)

    def _warn_of_loss(self, run: Run) -> None:
        kept = run.checkpoints[-1].iteration if run.checkpoints else 0
        if run.state == "pending" and run.iteration > kept:
            can_save = run.can_pause or run.checkpoints or self.sweep.resume
            why = "was stopped before it could save" if can_save else "cannot save"
            self.warn(
                f"{run.id} {why}, so iterations {kept + 1} to {run.iteration} were lost "
                "when the sweep stopped."
            )

    def _without_score(self, run: Run, released: Released) -> Released:
        metric, reported = self.state.metric, self.state.metrics
        if metric in run.last:
            return replace(released, state="diverged", failure=failures.never_finite(metric))
        if metric not in reported:
            nearest = suggest(metric, reported)
            self.fail(
                InputError(
                    f"The trainer never reports the metric '{metric}'. "
                    f"It reports: {', '.join(reported) or 'nothing'}. "
                    f"{nearest if nearest.startswith('Did') else 'Set metric to one of them.'}"
                )
            )
        return replace(released, state="failed", failure=failures.no_score(metric))

    def _decide(self) -> None:
        for decision in self.race.decisions():
            self._record_decision(decision)

    def _record_decision(self, decision: Event) -> None:
        self._journal.add(decision)
        # Taking up a config is recorded again by its first run's start, so it need not reach the disk first.
        if not isinstance(decision, Chosen):
            self._has_unwritten_decisions = True
