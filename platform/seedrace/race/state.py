"""A sweep as its events leave it. Nothing but `apply` changes it."""

import math
from dataclasses import dataclass, replace
from typing import Any

from seedrace.config.axis import identity
from seedrace.config.header import Header
from seedrace.config.racing import budget_of
from seedrace.config.rules import Rules
from seedrace.race import events
from seedrace.race.runs import ALIVE, Config, Run, Span
from seedrace.race.scores import LARGEST
from seedrace.race.tasks import TaskScales

KEPT_CHECKPOINTS = 2
"""While a run can go on: the newest, and one to fall back on."""


@dataclass
class Usage:
    """What a race has spent. Runs that were reused from an earlier sweep cost nothing."""

    iterations: int = 0
    """Each counts once, however often a crash had it trained."""
    seconds: float = 0
    """Wall time with a driver."""
    run_seconds: float = 0
    """Summed over runs."""
    workers: int = 1
    """The most runs that have trained at once."""


class SweepState:
    def __init__(
        self,
        header: Header,
        *,
        rules: Rules | None = None,
        steered_by: str | None = None,
        with_history: bool = False,
    ) -> None:
        """With `steered_by`, the race was decided on that metric, and the header's is another."""
        self.header, self.sweep, self.steered_by = header, header.sweep, steered_by
        self.rules = rules or header.sweep.rules_for(len(header.configs))
        self.tasks = header.sweep.tasks
        self.metric = str(header.sweep.metric)
        self.sign = -1 if header.sweep.mode == "min" else 1
        """Turns the metric into a score of the race, where higher is better, and back."""
        self.status: events.SweepStatus = "running"
        self.error: str | None = None
        self.warnings: dict[str, None] = {}
        self.metrics: dict[str, None] = {}
        """Every name that was reported, in order."""

        self._with_history = with_history
        self._scales = TaskScales(self._first_scores, self._all_scores)
        self._digits = max(2, len(str(len(header.configs) - 1)))
        self.configs: list[Config] = []
        for params in header.configs:
            config = self._new_config(params)
            config.is_placeholder = header.sweep.sampler == "tpe" and config.index != self.rules.baseline
        self.candidates = {index: self.configs[index] for index in header.order}
        """The configs that the race has not taken up, in the order in which it would."""
        self.starting_order: list[Config] = []
        """Those that it has taken up. One that is reopened moves to the end."""
        self.open: dict[int, Config] = {}
        """The configs that have a run to train or a decision to come, oldest first."""
        self.held: set[Run] = set()
        """The runs that a worker has. It may not have heard yet that its run was cut."""
        self.usage = Usage()
        self._clock = 0.0
        """The latest time that an event has given."""
        self.can_pause = True
        """False once any run has said that it cannot."""

        self.closed: events.Closed | None = None
        self.expired = False
        self.extended = False
        """The user has asked for more since the race ended, so its budget no longer holds."""
        self.look: events.Look | None = None
        """The latest."""
        self.looks = 1
        """How often the verdict has been asked for. The planned looks of a tolerance count as one."""
        self._has_verdict = False
        self.out_since_a_finish: list[int] = []
        """Configs put out since a run last finished. Resuming a failed sweep retries them."""
        self.reopened: set[int] = set()

        self.answers: dict[str, events.Steering | events.Declined] = {}
        """What was journalled for each request, by the request's name."""
        self.added: list[Config] = []
        self.raised_budgets: list[float | str] = []
        self.searches_again = False
        """The budget was raised after the search had closed."""
        self.last_runs: set[Run] | None = None
        """After `stop --after-runs`, the only runs that may still train."""

    @property
    def entered(self) -> list[Config]:
        """The configs in the race: all of them, or under a budget those that it has taken up."""
        if not self.rules.budget:
            return self.configs
        return [config for config in self.configs if config.index not in self.candidates]

    @property
    def budget(self) -> float | str | None:
        """As it was written, in the sweep file or by the latest raise."""
        return self.raised_budgets[-1] if self.raised_budgets else self.sweep.budget

    @property
    def paid_iterations(self) -> int:
        """Those that count against a budget of runs."""
        return self.usage.iterations - sum(run.iteration for config in self.added for run in config.all_runs)

    @property
    def started_runs(self) -> list[Run]:
        return [run for config in self.configs for run in config.all_runs if run.spans]

    def run(self, config: int, index: int) -> Run:
        runs = self.configs[config].all_runs
        while len(runs) <= index:
            place, task = divmod(len(runs), self.rules.tasks)
            seed = self.rules.seed(place)
            run_id = f"{self.configs[config].id}-s{seed}" + (f"-t{task}" if self.sweep.across else "")
            runs.append(Run(run_id, config, len(runs), seed, task))
            runs[-1].curve.by_count = runs[-1].warm_up.by_count = self.header.scores_by_count
        return runs[index]

    def is_speculative(self, run: Run) -> bool:
        config = self.configs[run.config]
        return run.index >= (config.seeds + config.held_out) * config.tasks

    def point_of(self, run: Run) -> dict[str, Any]:
        """Its config's searched keys, and its task's."""
        return self.configs[run.config].params | self.tasks[run.task]

    def shown(self, score: float) -> float:
        """A config's score as users see it. Across tasks, the best is 1, or 0 if lower is better."""
        if self.sign > 0:
            return score
        return 1 - score if len(self.tasks) > 1 else 0 - score

    def apply(self, event: events.Event) -> None:
        self._scales.forget()
        match event:
            case events.Reported():
                self._report(self.run(*event.run), event)
            case events.Started():
                self._start(self.run(*event.run), event)
            case events.Released():
                self._release(self.run(*event.run), event)
            case events.Saved():
                run = self.run(*event.run)
                run.checkpoints = [*run.checkpoints, event][-KEPT_CHECKPOINTS:]
            case events.Noted():
                self._note(self.run(*event.run), event)
            case events.Session():
                self._session(event)
            case events.Proposed():
                config = self.configs[event.config]
                config.params, config.is_placeholder = _decoded(event.params), False
            case events.Added() | events.Dropped() | events.Raised() | events.Draining() | events.Declined():
                self._steer(event)
            case events.Chosen():
                self._take_up(self.configs[event.config])
            case events.Judged():
                self._judge(self.configs[event.config], event)
            case events.Seeded():
                self._seed(self.configs[event.config], event.seeds)
            case events.HeldOut():
                config = self.configs[event.config]
                self._seed(config, config.seeds, held_out=event.seeds)
            case events.PutOut():
                self._put_out(self.configs[event.config], event)
            case events.Reopened():
                self._reopen(self.configs[event.config])
            case events.Closed():
                self.closed = event
            case events.Expired():
                self._expire()
            case events.Look():
                self._look(event)
            case events.Extended():
                self._extend(event)

    def config_with(self, params: dict[str, Any]) -> Config | None:
        wanted = identity(_decoded(params))
        known = (config for config in self.configs if not config.is_placeholder)
        return next((config for config in known if identity(config.params) == wanted), None)

    def forget_looks(self) -> None:
        """Every seed counts again, as for a metric that had no part in choosing the finalists."""
        self.look = None
        for config in self.configs:
            config.fresh_from = None

    def _start(self, run: Run, started: events.Started) -> None:
        self.usage.iterations += started.iteration - run.iteration
        run.rewind(started.iteration)
        run.spans.append(Span(started.device, started.time, started.time))
        run.activity, run.was_discarded = None, False
        if run.state in ALIVE:
            run.state = "running"
        self.held.add(run)
        self.usage.workers = max(self.usage.workers, len(self.held))
        self._take_up(self.configs[run.config])

    def _report(self, run: Run, report: events.Reported) -> None:
        if run.spans[-1].device != events.REUSED:
            self.usage.iterations += report.iteration - run.iteration
        run.iteration, run.activity = report.iteration, None
        value = report.metrics.get(self.metric, math.nan)
        if math.isfinite(value):
            curve = run.warm_up if self.metric in report.provisional else run.curve
            curve.add(report.iteration, min(LARGEST, max(-LARGEST, self.sign * value)))
        run.last.update(report.metrics)
        if len(run.last) > len(run.first):
            run.first = run.last | run.first
            self.metrics.update(dict.fromkeys(report.metrics))
        if self._with_history:
            run.history.append(report)
        self._extend_span(run.spans[-1], report.time)

    def _note(self, run: Run, note: events.Noted) -> None:
        match note.topic:
            case "status":
                run.activity = note.text
            case "warning":
                self.warnings[note.text] = None
            case "mark":
                run.marks.append(note)
            case "shared_gpu":
                run.shared_gpu = True
            case "cannot_pause":
                run.can_pause = self.can_pause = False
            case "discarded":
                run.was_discarded = True
        if self._with_history and note.topic in ("mark", "warning"):
            run.history.append(note)

    def _release(self, run: Run, released: events.Released) -> None:
        if run.state in ALIVE:  # A run that was cut meanwhile stays cut.
            run.state = released.state
            if run.state == "cut" and self.searches_again:  # The budget was raised as its worker let go.
                run.state = "pending"
        run.failure = released.failure if run.state == released.state else None
        run.activity = None
        self.held.discard(run)
        is_at_rest = run.state != "pending" or run.iteration == self.configs[run.config].next_rung
        if self.last_runs and is_at_rest:
            self.last_runs.discard(run)
        if released.state == "finished":
            self.out_since_a_finish = []
        self._extend_span(run.spans[-1], released.time)
        self._open_or_close(self.configs[run.config])

    def _extend_span(self, span: Span, time: float) -> None:
        if span.device != events.REUSED:
            self.usage.run_seconds += time - span.end
            self.usage.seconds += max(0, time - self._clock) if self._clock else 0
            self._clock = max(self._clock, time)
        span.end = time

    def _session(self, session: events.Session) -> None:
        self.status, self.error, self._clock = session.state, session.error, session.time
        self._has_verdict = self._has_verdict or session.state == "finished"
        for config in self.configs:  # No worker outlives its driver.
            for run in config.all_runs:
                run.activity = None
                if run.state == "running":
                    run.state = "pending"
        self.held.clear()
        if session.state != "running":  # Only a driver that was killed leaves its successor to drain.
            self.last_runs = None

    def _steer(self, event: events.Steering | events.Declined) -> None:
        self.answers[event.request] = event
        match event:
            case events.Added():
                config = self.config_with(event.params) or self._new_config(_decoded(event.params))
                config.added = True
                self.added.append(config)
                self.candidates.pop(config.index, None)
                self._enter_late(config)
            case events.Dropped():
                self._drop(self.configs[event.config])
            case events.Raised():
                self._raise_budget(event.budget)
            case events.Draining():
                self.last_runs = {run for run in self.held if not self.is_speculative(run)}

    def _drop(self, config: Config) -> None:
        """It is scored on its finished seeds, or else at the iteration that all its runs have reached."""
        config.dropped, config.held_out = True, 0
        config.seeds = _seeds_finished_in_order(config) or config.seeds
        config.cut_at = min((run.iteration for run in config.runs if run.iteration), default=0)
        _cut_runs(config)
        self._take_up(config)

    def _raise_budget(self, budget: float | str) -> None:
        self.raised_budgets.append(budget)
        self.rules = replace(self.rules, budget=budget_of(budget))
        self._ask_again()
        if not self.closed:
            return
        self.closed, self.expired, self.extended, self.searches_again = None, False, False, True
        for config in self.configs:
            # It was cut for want of a place or of time, and can go on from its checkpoints.
            if config.cut and self.can_pause and not config.out and not config.dropped:
                config.judged = {rung: each for rung, each in config.judged.items() if not each.cut}
                _uncut(config)
                self._take_up(config)
            config.late = config.late or not config.judged

    def _new_config(self, params: dict[str, Any]) -> Config:
        index, rules = len(self.configs), self.rules
        config = Config(f"c{index:0{self._digits}d}", index, params, rules.rungs, rules.tasks, self._scales)
        self.configs.append(config)
        config.seeds = rules.start_seeds
        self.run(index, rules.start_seeds * rules.tasks - 1)
        return config

    def _take_up(self, config: Config) -> None:
        if self.candidates.pop(config.index, None):
            self.starting_order.append(config)
        self._open_or_close(config)

    def _open_or_close(self, config: Config) -> None:
        has_training = any(run.state in ALIVE for run in config.runs)
        if has_training or (config.contending and (config.next_rung or config.failures)):
            self.open[config.index] = config
        else:
            self.open.pop(config.index, None)

    def _judge(self, config: Config, judged: events.Judged) -> None:
        config.judged[judged.rung] = judged
        if judged.cut:
            config.cut_at = judged.rung
            _cut_runs(config)
        elif config.cut:  # A second chance.
            _uncut(config)
        self._open_or_close(config)

    def _seed(self, config: Config, seeds: int, held_out: int = 0) -> None:
        """More seeds take the place of held-out ones, so the gain is then measured on later seeds."""
        config.seeds, config.held_out = seeds, held_out
        self.run(config.index, (seeds + held_out) * self.rules.tasks - 1)
        self._take_up(config)

    def _put_out(self, config: Config, put_out: events.PutOut) -> None:
        config.out = True
        self.out_since_a_finish.append(config.index)
        if put_out.cut_runs:
            _cut_runs(config)
        self._open_or_close(config)

    def _reopen(self, config: Config) -> None:
        config.out = False
        self.reopened.add(config.index)
        self.out_since_a_finish = [index for index in self.out_since_a_finish if index != config.index]
        for run in config.all_runs:
            if run.state not in ("finished", "running"):
                run.state = "pending"
            if run.failure and run.failure.name == "no score" and not run.has_values:
                run.checkpoints = []  # Only training it again can give it a score.
            run.failure = None
        self._enter_late(config)
        # Many candidates can fail at no cost, and the budget may not cover them all.
        if self.rules.budget and not self.closed and not any(run.has_values for run in config.runs):
            self.candidates[config.index] = self.starting_order.pop()
            self.open.pop(config.index, None)

    def _enter_late(self, config: Config) -> None:
        config.late = True
        self._ask_again()
        if self.closed and not self.open:
            self.extended = True
        self.starting_order = [*(each for each in self.starting_order if each is not config), config]
        self._open_or_close(config)

    def _ask_again(self) -> None:
        if self._has_verdict:
            self.looks += 1
            self._has_verdict = False

    def _expire(self) -> None:
        """Each open config keeps the seeds that it has finished, and is dropped if there are none."""
        self.expired = True
        self.closed = self.closed or events.Closed(0)
        for config in list(self.open.values()):
            kept = _seeds_finished_in_order(config)
            if kept and config.contending:
                config.seeds, config.held_out = kept, 0
            else:
                config.cut_at = None if config.out else min(run.iteration for run in config.runs)
                _cut_runs(config)
            self._open_or_close(config)

    def _look(self, look: events.Look) -> None:
        if self.look is None:  # It is on fresh seeds, so earlier verdicts add nothing to its risk.
            self.looks = 1
        elif look.limit > self.look.limit:
            self.looks += 1
        self.look = look
        self.extended = self.extended or look.asked
        for index in look.configs:
            config = self.configs[index]
            config.fresh_from = config.seeds - config.fresh_seeds
            self._seed(config, config.fresh_from + look.seeds)

    def _extend(self, extended: events.Extended) -> None:
        self.looks += 1
        self._has_verdict, self.extended = False, True
        for index in extended.configs:
            self._seed(self.configs[index], extended.seeds)

    def _first_scores(self, iteration: int | None) -> list[list[float]]:
        """By task. Only the seeds that every config starts with count, so later seeds move no scale."""
        scores: list[list[float]] = [[] for _ in range(self.rules.tasks)]
        for config in (config for config in self.configs if not config.out):
            until = config.cut_at if iteration is None else iteration
            for run in config.all_runs[: self.rules.start_seeds * self.rules.tasks]:
                score = run.score if until is None else run.score_at(until)
                if score is not None and run.iteration >= (until or 0):
                    scores[run.task].append(score)
        return scores

    def _all_scores(self, task: int) -> list[float]:
        seeds = (runs for config in self.configs if config.contending for runs in config.finished())
        return [score for runs in seeds if (score := runs[task].score) is not None]


def _seeds_finished_in_order(config: Config) -> int:
    finished = config.finished()
    return next((seed for seed, runs in enumerate(config.by_seed) if runs not in finished), config.seeds)


def _cut_runs(config: Config) -> None:
    for run in config.all_runs:
        if run.state in ALIVE:
            run.state = "cut"


def _uncut(config: Config) -> None:
    config.cut_at, config.late = None, True
    for run in config.all_runs:
        if run.state == "cut":
            run.state = "pending"


def _decoded(params: dict[str, Any]) -> dict[str, Any]:
    """The journal writes a number that is not finite as text."""
    special = ("Infinity", "-Infinity", "NaN")
    return {key: float(value) if value in special else value for key, value in params.items()}
