"""An earlier sweep's runs, taken into a new sweep's record.

They enter its journal as ordinary runs, on the device REUSED, and its race judges them as its own.
"""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seedrace.config.axis import identity
from seedrace.config.space import cells
from seedrace.race.events import (
    REUSED,
    Noted,
    Proposed,
    Released,
    Reported,
    RunEvent,
    RunState,
    Saved,
    Started,
)
from seedrace.race.race import Race
from seedrace.race.rank import standings
from seedrace.race.runs import Config, Run
from seedrace.storage.checkpoints import run_path
from seedrace.storage.recorder import Recorder
from seedrace.storage.runfiles import RunFiles
from seedrace.sweeps.earlier_sweep import EarlierSweep
from seedrace.trainers.command.resuming import resliced
from seedrace.trainers.command.template import with_stated_switches
from seedrace.trainers.info import TrainerInfo, describe
from seedrace.trainers.registry import trainer_of

SAME_CODE = ("trainer", "command", "steps", "first_step", "cwd", "switches")


class Reuse:
    def __init__(self, earlier: EarlierSweep, recorder: Recorder) -> None:
        self._earlier, self._recorder, self._record = earlier, recorder, recorder.state
        self._race = Race(recorder.state)
        self._old, self._new = earlier.record.sweep, recorder.state.sweep
        self.iterations: list[int] = []
        """Of each run that was taken over."""
        self.retrained = 0
        """How many runs matched, and could not be used."""
        self.without_checkpoint = 0

    @cached_property
    def _info(self) -> TrainerInfo:
        return describe(trainer_of(self._new, Path(self._record.header.base)))

    def take_over(self) -> None:
        """Configs are judged in their earlier order, so where nothing has changed the same ones go on."""
        record, old, new = self._record, self._old, self._new
        if new.switches:
            old = with_stated_switches(old)
        if old.resume and new.resume and (new.steps or 0) > (old.steps or 0):
            old = old.model_copy(update={"steps": new.steps})  # A script that resumes can be lengthened.
        if any(getattr(old, key) != getattr(new, key) for key in SAME_CODE):
            return
        if old.iterations != new.iterations and self._info.fixed_length:
            return
        if new.sampler == "tpe":
            self._adopt_points()
        earlier = self._earlier.record
        first_come = (
            standings(earlier).ranking if new.budget else earlier.starting_order
        )  # A budget may not afford all.
        order = {config.index: place for place, config in enumerate(first_come)}
        matches = [(config, runs) for config in record.configs if (runs := list(self._matches(config)))]
        matches.sort(key=lambda match: min(order.get(run.config, math.inf) for _, run in match[1]))
        for config, runs in matches:
            if not new.budget or self._race.allowance.room() or self._is_free(config, runs):
                self._take_config(config, runs)

    def _adopt_points(self) -> None:
        """TPE's configs are not known beforehand, so the earlier ones in its space stand in, best first."""
        record, earlier = self._record, self._earlier.record
        every_cell = cells(self._new.space)
        free = {config.index: config.params for config in record.configs}
        adopted = set()
        for config in standings(earlier).ranking:
            params = self._old.params | config.params
            point = {key: params[key] for key in self._new.searched if key in params}
            if identity(point) in adopted or not self._was_trained(point):
                continue
            cell = next((cell for cell in every_cell if cell.holds(point)), None)
            places = [index for index, drawn in free.items() if cell and cell.holds(drawn)]
            if places:
                index = min(places, key=lambda index: identity(free[index]) != identity(point))
                del free[index]
                adopted.add(identity(point))
                self._recorder.add(Proposed(index, point))

    def _was_trained(self, point: dict[str, Any]) -> bool:
        pairs = itertools.product(self._record.tasks, self._record.rules.seeds)
        return any(self._earlier.find(self._new.params | point | task, seed) for task, seed in pairs)

    def _matches(self, config: Config) -> Iterator[tuple[int, Run]]:
        """(its index among the config's runs, the earlier run). Later seeds count once the race asks."""
        record, rules = self._record, self._record.rules
        if config.is_placeholder:
            return
        for index in itertools.count():
            seed, task = divmod(index, rules.tasks)
            params = self._new.params | config.params | record.tasks[task]
            if run := self._earlier.find(params, rules.seed(seed)):
                yield index, run
            elif seed >= len(rules.seeds):
                return

    def _is_free(self, config: Config, runs: list[tuple[int, Run]]) -> bool:
        """Whether a budget can try the config without training it."""
        arrived = {index for index, run in runs if run.iteration >= self._record.rules.first_stop}
        return arrived >= set(range(len(config.runs)))

    def _take_config(self, config: Config, runs: list[tuple[int, Run]]) -> None:
        for index, old in runs:
            events = self._take_run(old, self._record.run(config.index, index))
            self.retrained += not events
            for event in events:
                self._recorder.add(event)
        for decision in self._race.decisions():
            self._recorder.add(decision)

    def _take_run(self, old: Run, run: Run) -> list[RunEvent]:
        """Copies its files. No events if it has to be trained again."""
        earlier, record, store = self._earlier, self._record, self._recorder.store
        key, run_id, length, now = run.key, run.id, self._new.iterations, time.time()
        resumes = bool(self._old.resume and self._new.resume and old.checkpoints)
        if resumes and (self._old.steps, self._old.iterations) != (self._new.steps, length):
            return self._take_resliced(old, run)
        if self._old.steps != self._new.steps:
            return []
        history = earlier.history(old, length)
        values = [
            each.metrics[record.metric]
            for each in history
            if isinstance(each, Reported) and record.metric in each.metrics
        ]
        same_length = self._old.iterations == length
        diverged = old.state == "diverged" and old.iteration <= length and self._old.metric == record.metric
        if not diverged and not (values and math.isfinite(values[-1])):
            return []
        saved = None if self._new.command else earlier.copy_checkpoint(old, length, store, run_id)
        # With no checkpoint it cannot go on, but it can be ranked, or dropped again at the rung.
        # So can a run that did not wait at the rung, whose checkpoint may lie before it.
        has_passed = same_length and old.iteration >= record.rules.first_stop
        can_be_judged = has_passed and not (saved and old.can_pause)
        if resumes:  # A script's checkpoint is among its files, and may lie before its last iteration.
            inside = old.checkpoints[-1].path.removeprefix(run_path(old.id))
            saved = replace(old.checkpoints[-1], path=run_path(run_id) + inside)
        if diverged or can_be_judged:
            reached = old.iteration
        elif saved:
            reached = saved.iteration
        else:
            return []
        earlier.copy_files(old, store, run_id)
        self.iterations.append(reached)
        self.without_checkpoint += can_be_judged and old.can_pause and not (diverged or saved)
        state: RunState = "finished" if reached == length and old.state != "failed" else "pending"
        events: list[RunEvent] = [Started(key, 0, now, REUSED)]
        can_pause = self._info.can_pause(self._new.pause) and (old.can_pause or saved is not None)
        events += [] if can_pause else [Noted(key, 0, "cannot_pause", "")]
        events += [
            replace(event, run=key, time=now) if isinstance(event, Reported) else replace(event, run=key)
            for event in history
            if event.iteration <= reached
        ]
        events += [replace(saved, run=key)] if saved else []
        failure = old.failure if diverged else None
        return [*events, Released(key, "diverged" if diverged else state, now, failure)]

    def _take_resliced(self, old: Run, run: Run) -> list[RunEvent]:
        """A script's points up to its checkpoint, cut into the new sweep's iterations."""
        if old.state in ("diverged", "failed"):
            return []
        store, now = self._recorder.store, time.time()
        self._earlier.copy_files(old, store, run.id)
        with closing(RunFiles(store, run.id, rank=0)) as files:
            found = resliced(files.folder, self._new)
            files.publish()
        if found is None:
            return []
        iterations, checkpoint = found
        self.iterations.append(len(iterations))
        events: list[RunEvent] = [Started(run.key, 0, now, REUSED)]
        events += [] if self._new.pause else [Noted(run.key, 0, "cannot_pause", "")]
        events += [Reported(run.key, count, now, metrics) for count, metrics in enumerate(iterations, 1)]
        events.append(Saved(run.key, len(iterations), files.path_of(files.folder / checkpoint), seconds=0))
        return [*events, Released(run.key, "pending", now)]
