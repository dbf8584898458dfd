"""The driver's side of a live race: which run is next, what its trial reports, and when it must stop."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from seedrace.config.sweep import Sweep
from seedrace.errors import InputError, SeedraceError, suggest
from seedrace.execution import failures
from seedrace.execution.messages import SAVING, Fatal, Message, Retry, StopSignal, Task
from seedrace.execution.retries import Retries
from seedrace.race import scheduling
from seedrace.race.runs import Run
from seedrace.storage.events import Failure, Noted, Proposed, Released, Reported, Saved, Started
from seedrace.storage.recorder import Recorder
from seedrace.storage.state import RunLog, key_of

FALSE_STARTS = 5
GRACE_SECONDS = 30
"""How long a run that was told to stop is given, beyond three of its iterations."""
SAVE_SECONDS = 3600
"""The same, once it is saving."""
TIMEOUT_SLACK_SECONDS = 15
"""A worker ends itself soon after the timeout. The driver ends one that is still there this much later."""


@dataclass
class Attempt:
    """A run's time in one trial."""

    run: Run
    started: bool = False
    released: bool = False
    signal: StopSignal | None = None
    signalled_at: float = math.inf
    clock_origin: float = field(default_factory=time.monotonic)
    """When the run would have begun, had it used its timeout in one piece."""
    reported_at: float = 0
    pace: float = 0
    """Seconds an iteration."""


class Coordinator:
    def __init__(self, sweep: Sweep, recorder: Recorder) -> None:
        """`sweep` still has its credentials, which the record's copy has not."""
        self._sweep, self._recorder = sweep, recorder
        self._record, self._race = recorder.record, recorder.record.race
        self._retries = Retries(sweep.retries)
        self._false_starts = 0
        self._first_runs: dict[Run, None] = {}
        self._failed: dict[int, Failure] = {}
        self._has_trained = False
        self.attempts: dict[str, Attempt] = {}
        """By trial, from its suggestion to its end."""
        self.has_new_decisions = False
        """The driver writes these to disk before any run acts on them, so that they stand after a kill."""
        self.stopping = False
        self.error: SeedraceError | None = None
        for config in self._race.configs:
            if config.index not in self._race.unstarted:
                self._decide(config.index)

    @property
    def is_over(self) -> bool:
        return scheduling.is_over(self._race)

    @property
    def training(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.started and not attempt.released]

    def fail(self, error: SeedraceError) -> None:
        self.error, self.stopping = self.error or error, True

    def warn(self, text: str) -> None:
        self._recorder.add(Noted((self._race.rules.order[0], 0), 0, "warning", text))

    def next_run(self) -> Run | None:
        """The run that the race wants most, of those with no trial."""
        if self.stopping or self.is_over or len(self.attempts) >= self._retries.limit:
            return None
        taken = {attempt.run for attempt in self.attempts.values()}
        speculative = (self._race.run(*key) for key in scheduling.speculative(self._race))
        return next(
            (run for run in chain(scheduling.wanted(self._race), speculative) if run not in taken), None
        )

    def begin(self, trial: str, run: Run) -> None:
        record = self._record
        self.attempts[trial] = Attempt(run)
        for decision in scheduling.claim(self._race, run):
            self._recorder.add(decision)
            self.has_new_decisions = True
        if self._sweep.sampler == "tpe" and run.config not in record.proposed:
            from seedrace.config.tpe import propose

            sweep = self._sweep
            point = propose(
                sweep.space, self._race, record.points, run.config, sweep.sampler_seed, record.proposed
            )
            self._recorder.add(Proposed(run.config, point))
            self.has_new_decisions = True

    def task(self, trial: str) -> Task:
        run = self.attempts[trial].run
        return Task(
            run=key_of(run),
            run_id=self._record.run_id(run),
            seed=run.seed,
            params=self._sweep.params_at(self._record.point_of(run)),
            checkpoints=self._log(run).checkpoints,
            until=scheduling.target(self._race, run),
            first_value=next(iter(run.curve.iterations), None),
        )

    def receive(self, trial: str, message: Message) -> None:
        if isinstance(message, Fatal):
            self.fail(SeedraceError(message.message))
            return
        attempt = self.attempts.get(trial)
        if attempt is None or attempt.released:
            return  # Another rank's account of a failure that is recorded already.
        match message:
            case Retry():
                self._retry(attempt, message)
            case Released():
                self._release(attempt, message)
            case Started():
                self._start(attempt, message)
            case Reported():
                attempt.pace, attempt.reported_at = message.time - attempt.reported_at, message.time
                self._has_trained = True
                self._recorder.add(message)
                finite = math.isfinite(message.metrics.get(self._record.metric, 0))
                at_a_rung = not attempt.run.can_pause and message.iteration in self._race.rules.rungs
                if (at_a_rung and finite) or scheduling.is_overdue(self._race):
                    self._decide(attempt.run.config)
            case Saved():
                self._retries.saved(attempt.run)
                self._recorder.add(message)
            case Noted():
                self._recorder.add(message)

    def goes_on(self, trial: str) -> bool:
        """Whether a run that has paused at a rung passed it, and so keeps its trial."""
        attempt = self.attempts[trial]
        if attempt.signal or self.stopping or not self.is_wanted(trial):
            return False
        attempt.released, attempt.clock_origin = False, math.inf
        return True

    def is_wanted(self, trial: str) -> bool:
        return not self.is_over and scheduling.is_ready(self._race, self.attempts[trial].run)

    def end(self, trial: str, reason: str | None = None) -> None:
        """The trial is over. With a `reason`, its process died or was killed."""
        attempt = self.attempts[trial]
        if not attempt.released and (reason is not None or attempt.started):
            self._retry(attempt, Retry(reason or "its trial was stopped"))
        self._retries.ended(attempt.run)
        del self.attempts[trial]

    def signals(self, *, has_room: bool) -> Iterator[tuple[str, StopSignal]]:
        """The stop signals that are due. A speculative run makes room for one that the race needs."""
        urgent = 0
        if not has_room and self._race.rules.ahead:
            taken = {attempt.run for attempt in self.attempts.values()}
            waiting = (run for run in scheduling.wanted(self._race) if run not in taken)
            urgent = len(list(islice(waiting, len(taken))))
            urgent -= sum(attempt.signal is not None for attempt in self.attempts.values())
        for trial, attempt in self.attempts.items():
            if attempt.signal:
                continue
            if attempt.run.state == "cut":
                attempt.signal = "drop"
            elif self.stopping or self.is_over or (urgent > 0 and self._race.is_speculative(attempt.run)):
                attempt.signal, urgent = "checkpoint", urgent - 1
            if attempt.signal:
                attempt.signalled_at = time.monotonic()
                yield trial, attempt.signal

    def overdue(self) -> list[str]:
        """The trials to kill: past the timeout, or deaf to a stop signal."""
        now, timeout, late = time.monotonic(), self._sweep.timeout or math.inf, []
        for trial, attempt in self.attempts.items():
            saving = self._log(attempt.run).activity == SAVING
            grace = SAVE_SECONDS if saving else GRACE_SECONDS + 3 * attempt.pace
            timed_out = attempt.started and now - attempt.clock_origin > timeout + TIMEOUT_SLACK_SECONDS
            if now - attempt.signalled_at > grace or (timed_out and not attempt.released):
                late.append(trial)
        return late

    def _log(self, run: Run) -> RunLog:
        return self._record.logs[key_of(run)]

    def _start(self, attempt: Attempt, started: Started) -> None:
        run = attempt.run
        self._recorder.add(started)
        saved = self._log(run).checkpoints
        attempt.started, attempt.reported_at, self._false_starts = True, started.time, 0
        attempt.clock_origin = time.monotonic() - (saved[-1].seconds if saved else 0)
        self._retries.started(run, node=started.device.partition(" ")[0])
        # A config on its second try is not watched, so that bad configs cannot stop the sweep for ever.
        if len(self._first_runs) < failures.WATCHED_RUNS and run.config not in self._record.reopened:
            self._first_runs[run] = None
        if "GPU" in started.device:
            self._note_sharing(started)

    def _note_sharing(self, started: Started) -> None:
        # Ray Train frees a run's GPUs at a rung, even if the run keeps its trial.
        holding = (each.run for each in self.training if self._log(each.run).held)
        together = [run for run in holding if self._log(run).spans[-1].device == started.device]
        for run in together:
            if len(together) > 1 and not self._log(run).shared_gpu:
                self._recorder.add(Noted(key_of(run), started.iteration, "shared_gpu", started.device))

    def _retry(self, attempt: Attempt, retry: Retry) -> None:
        run = attempt.run
        if not attempt.started:
            attempt.released, self._false_starts = True, self._false_starts + (attempt.signal is None)
            if self._false_starts >= FALSE_STARTS:
                self.fail(SeedraceError(f"Workers die as they start: {failures.last_lines(retry.reason)}"))
            return
        failure = None if attempt.signal or self.stopping else self._blame(attempt, retry)
        self._release(
            attempt, Released(key_of(run), "failed" if failure else "pending", time.time(), failure)
        )

    def _blame(self, attempt: Attempt, retry: Retry) -> Failure | None:
        """None while the run deserves another try."""
        run, timeout = attempt.run, self._sweep.timeout
        if timeout and time.monotonic() - attempt.clock_origin > timeout:
            return failures.timed_out(timeout)
        if retry.cause == "restore":
            if not self._retries.may_restore_again(run):
                self.fail(failures.of_restore(self._record.run_id(run), retry.reason))
            return None
        if retry.cause == "killed":
            return self._retries.after_death(run, retry.reason)
        if failures.is_memory_kill(retry.reason):
            self.warn(
                "Ray ended runs when their node ran low on memory. They were tried again, fewer at once."
            )
            return self._retries.after_memory_kill(run, running=len(self.attempts))
        return self._retries.after_death(run, f"Ray said: {failures.last_lines(retry.reason)}")

    def _warn_of_loss(self, run: Run) -> None:
        saved = self._log(run).checkpoints
        kept = saved[-1].iteration if saved else 0
        if run.state == "pending" and run.iteration > kept:
            why = "was stopped before it could save" if run.can_pause else "cannot save"
            self.warn(
                f"{self._record.run_id(run)} {why}, so iterations {kept + 1} to {run.iteration} were lost "
                "when the sweep stopped."
            )

    def _release(self, attempt: Attempt, released: Released) -> None:
        run = attempt.run
        if not self._log(run).held:  # Another rank may fail before rank 0 has said that it started.
            self._start(attempt, Started(released.run, run.iteration, time.time(), "unknown"))
        if released.state == "finished" and not run.has_values:
            released = self._without_score(released)
        attempt.released = True
        self._recorder.add(released)
        self._decide(run.config)
        if self.stopping:
            self._warn_of_loss(run)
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

    def _without_score(self, released: Released) -> Released:
        metric, reported = self._record.metric, self._record.metrics
        if metric in self._record.logs[released.run].last:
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

    def _decide(self, config: int) -> None:
        for decision in scheduling.decisions(self._race, self._race.configs[config]):
            self._recorder.add(decision)
            self.has_new_decisions = True
