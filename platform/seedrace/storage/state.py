"""A sweep as its journal leaves it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, Self

from seedrace.race.decisions import Look, PutOut, Reopened, Seeded
from seedrace.race.runs import Run
from seedrace.race.state import RaceState
from seedrace.storage.checkpoints import KEPT
from seedrace.storage.events import (
    REUSED,
    Event,
    Extended,
    Failure,
    Noted,
    Proposed,
    Released,
    Reported,
    RunEvent,
    RunKey,
    Saved,
    Session,
    Started,
    SweepState,
)
from seedrace.storage.header import Header, read_header
from seedrace.storage.journal import JournalReader
from seedrace.storage.store import Store


@dataclass
class Span:
    """A stretch of time that a run spent on a device."""

    device: str
    start: float
    end: float


@dataclass
class RunLog:
    """What is known of a run besides its place in the race. Its full curves stay in the journal."""

    first: dict[str, float] = field(default_factory=dict)
    last: dict[str, float] = field(default_factory=dict)
    checkpoints: list[Saved] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    marks: list[Noted] = field(default_factory=list)
    failure: Failure | None = None
    activity: str | None = None
    shared_gpu: bool = False
    restarts: int = 0
    """How often a run that cannot pause lost its progress."""
    held: bool = False
    """By a worker, which may not have heard yet that the run was cut."""

    @property
    def seconds(self) -> float:
        return sum(span.end - span.start for span in self.spans)


def key_of(run: Run) -> RunKey:
    return run.config, run.index


class SweepRecord:
    def __init__(self, header: Header, steered_by: str | None = None) -> None:
        """With `steered_by`, the race was decided on that metric, and the header's is another."""
        self.steered_by = steered_by
        self.header = header
        self.sweep = header.sweep
        self.metric = str(header.sweep.metric)
        self.sign = -1 if header.sweep.mode == "min" else 1
        """Turns the metric into a score of the race, where higher is better, and back."""
        self.points: list[dict[str, Any]] = list(header.configs)
        self.tasks = header.sweep.tasks
        rules = replace(header.sweep.rules_for(len(header.configs)), order=tuple(header.order))
        self.race = RaceState(rules, self.points)
        self.proposed: set[int] = set()
        self.logs: dict[RunKey, RunLog] = defaultdict(RunLog)
        self.state: SweepState = "running"
        self.error: str | None = None
        self.looks = 1
        """How often the verdict has been asked for. The planned looks of a tolerance count as one."""
        self._has_verdict = False
        self._clock = 0.0
        """The latest time that an event has given."""
        self.out_since_a_finish: list[int] = []
        """If the sweep then failed, these configs may have fallen to its code or its machine."""
        self.reopened: set[int] = set()
        self.warnings: dict[str, None] = {}
        self.metrics: dict[str, None] = {}
        """Every name that was reported, in order."""

    @classmethod
    def read(cls, store: Store) -> Self:
        record = cls(read_header(store))
        for event in JournalReader(store).read():
            record.apply(event)
        return record

    def config_id(self, index: int) -> str:
        return f"c{index:0{max(2, len(str(len(self.points) - 1)))}d}"

    def run_id(self, run: Run) -> str:
        return f"{self.config_id(run.config)}-s{run.seed}{f'-t{run.task}' if self.sweep.across else ''}"

    def point_of(self, run: Run) -> dict[str, Any]:
        """Its config's searched keys, and its task's."""
        return self.points[run.config] | self.tasks[run.task]

    def shown(self, score: float) -> float:
        """A config's score as users see it. Across tasks, the best is 1, or 0 if lower is better."""
        return self.sign * score + (self.sign < 0 and len(self.tasks) > 1)

    def point(self, index: int) -> dict[str, Any]:
        """A config's searched keys; none while an adaptive sampler has yet to choose them."""
        return self.points[index] if self.sweep.sampler != "tpe" or index in self.proposed else {}

    @property
    def has_finished_run(self) -> bool:
        """Or a budget has ended the runs, which is no failure."""
        ended = self.race.expired and any(config.score is not None for config in self.race.configs)
        return ended or any(self.race.run(*key).state == "finished" for key in self.logs)

    def apply(self, event: Event) -> None:
        match event:
            case Started() | Reported() | Saved() | Noted() | Released():
                self._apply_to_run(event, self.race.run(*event.run), self.logs[event.run])
            case Session():
                self.state, self.error, self._clock = event.state, event.error, event.time
                self._has_verdict = self._has_verdict or event.state == "finished"
                self._release_all()
            case Proposed():
                self.points[event.config] = {
                    key: float(value) if value in ("Infinity", "-Infinity", "NaN") else value
                    for key, value in event.params.items()
                }
                self.proposed.add(event.config)
            case Extended():
                self.looks, self._has_verdict, self.race.extended = self.looks + 1, False, True
                for index in event.configs:
                    self.race.apply(Seeded(index, event.seeds))
            case Look():
                self._look(event)
            case PutOut():
                self.race.apply(event)
                self.out_since_a_finish.append(event.config)
            case Reopened():
                self._reopen(event)
            case _:
                self.race.apply(event)

    def _look(self, look: Look) -> None:
        race = self.race
        # The first look is on fresh seeds, so earlier ones add nothing to its risk. A later limit does.
        self.looks = self.looks + (look.limit > race.look.limit) if race.look else 1
        race.apply(look)

    def _reopen(self, event: Reopened) -> None:
        self.race.apply(event)
        self.looks, self._has_verdict = self.looks + self._has_verdict, False
        self.reopened.add(event.config)
        self.out_since_a_finish = [index for index in self.out_since_a_finish if index != event.config]
        for run in self.race.configs[event.config].runs:
            log = self.logs[key_of(run)]
            if log.failure and log.failure.name == "no score" and not run.has_values:
                log.checkpoints = []  # Only training it again can give it one.
            log.failure = None

    def _apply_to_run(self, event: RunEvent, run: Run, log: RunLog) -> None:
        match event:
            case Reported():
                self._report(event, run, log)
            case Started():
                log.restarts += not run.can_pause and event.iteration < run.iteration
                self.race.start(run, event.iteration)
                log.spans.append(Span(event.device, event.time, event.time))
                log.checkpoints = [saved for saved in log.checkpoints if saved.iteration <= event.iteration]
                log.marks = [mark for mark in log.marks if mark.iteration <= event.iteration]
                log.activity, log.held = None, True
                self._count_workers()
                if event.iteration == 0:
                    log.first, log.last = {}, {}
            case Saved():
                log.checkpoints = [*log.checkpoints, event][-KEPT:]
            case Noted(topic="status"):
                log.activity = event.text
            case Noted(topic="warning"):
                self.warnings[event.text] = None
            case Noted(topic="mark"):
                log.marks.append(event)
            case Noted(topic="shared_gpu"):
                log.shared_gpu = True
            case Noted(topic="cannot_pause"):
                run.can_pause = self.race.can_pause = False
            case Released():
                self.race.release(run, event.state)
                log.failure = event.failure if run.state == event.state else None
                if event.state == "finished":
                    self.out_since_a_finish = []
                log.activity, log.held = None, False
                self._extend_span(log.spans[-1], event.time)

    def _report(self, event: Reported, run: Run, log: RunLog) -> None:
        value = event.metrics.get(self.metric, math.nan)
        score = self.sign * value if math.isfinite(value) else None
        if log.spans[-1].device == REUSED:
            self.race.usage.iterations -= event.iteration - run.iteration
        self.race.report(run, event.iteration, score, provisional=self.metric in event.provisional)
        log.last.update(event.metrics)
        if len(log.last) > len(log.first):
            log.first = log.last | log.first
            self.metrics.update(dict.fromkeys(event.metrics))
        self._extend_span(log.spans[-1], event.time)
        log.activity = None

    def _extend_span(self, span: Span, time: float) -> None:
        if span.device != REUSED:
            self.race.usage.run_seconds += time - span.end
            self.race.usage.seconds += max(0, time - self._clock) if self._clock else 0
            self._clock = max(self._clock, time)
        span.end = time

    def _count_workers(self) -> None:
        race = self.race
        if race.rules.budget and race.rules.budget.seconds:
            running = sum(run.state == "running" for config in race.open.values() for run in config.runs)
            race.usage.workers = max(race.usage.workers, running)

    def _release_all(self) -> None:
        """No worker outlives its driver."""
        for key, log in self.logs.items():
            log.activity, log.held = None, False
            if (run := self.race.run(*key)).state == "running":
                self.race.release(run, "pending")
