"""Starts a run's command, and gives each slice of what it logs as an iteration."""

import os
import time
from collections.abc import Mapping
from typing import Any, ClassVar

from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError, suggest
from seedrace.redaction import redact
from seedrace.trainers.command.launch import Launch
from seedrace.trainers.command.logs import Logs, set_aside_earlier_attempt
from seedrace.trainers.command.plan import asks_for_gpu, plan_command
from seedrace.trainers.command.process import Process
from seedrace.trainers.command.slices import Slices
from seedrace.trainers.interface import Interrupted, Killed, Plan, RunContext, SweepInfo

POLL_SECONDS = 0.05, 1.0
"""The least and the most. Between them a poll comes every 1% of the run's age."""
STATUS_SECONDS = 30
SLACK = 0.1
"""How far from `steps` a script may end, as a share of it. Most round to whole batches."""


class CommandTrainer:
    sweep: ClassVar[Sweep]
    own_process = True
    """It trains in another process, so the worker needs neither torch nor a CUDA context."""

    @classmethod
    def plan(cls, info: SweepInfo) -> Plan:
        return plan_command(cls.sweep, info)

    def __init__(self, params: Mapping[str, Any], run: RunContext) -> None:
        sweep = self.sweep
        self._run, self._steps, self._metric = run, sweep.steps or run.iterations, str(sweep.metric)
        self._logs = Logs(run.folder, self._metric)
        self._slices = Slices(self._steps, run.iterations, self._metric)
        self._began, self._ended = time.monotonic(), False
        launch = Launch.of(sweep, run.base, params, run.seed, run.folder)
        variables = {"OMP_NUM_THREADS": str(run.cpus)}
        if not asks_for_gpu(sweep):  # Ray leaves every card visible to a worker that asked for none.
            variables["CUDA_VISIBLE_DEVICES"] = ""
        set_aside_earlier_attempt(run.folder)
        os.write(1, os.fsencode(redact(f"$ {launch}\n")))
        self._process = Process(launch, variables, self._logs.take_line)

    def step(self) -> dict[str, float]:
        status_at = time.monotonic() + STATUS_SECONDS
        while not (self._ended or self._slices.is_complete()):
            least, most = POLL_SECONDS
            if self._run.ending.wait(min(max(least, (time.monotonic() - self._began) / 100), most)):
                raise Interrupted
            self._read()
            if time.monotonic() > status_at:
                status_at += STATUS_SECONDS
                self._say_what_is_awaited()
        if not self._slices.is_complete():
            self._check_ending()
        return self._slices.take()

    def close(self) -> None:
        self._process.end()

    def _say_what_is_awaited(self) -> None:
        if self._metric not in (series := self._slices.series):
            advice = f" Others are logged. {suggest(self._metric, series)}" if series else ""
            self._run.status(f"The command has not logged '{self._metric}' yet.{advice}")

    def _read(self) -> None:
        exited = self._process.status is not None
        if exited:
            self._process.end()
        self._slices.add(self._logs.read(last=exited))
        self._ended = exited or self._has_overrun()

    def _has_overrun(self) -> bool:
        metric = self._slices.series.get(self._metric)
        # The first point past `steps` may be the last batch's, however wide the gaps between points are.
        return bool(metric and metric.last - metric.gap > (1 + SLACK) * self._steps)

    def _check_ending(self) -> None:
        """Raises unless the script has trained a full run. Slices that it left empty are then no fault."""
        steps, metric, series = self._steps, self._metric, self._slices.series
        overrun = self._has_overrun()
        if self._process.status and not overrun:
            raise (Killed if self._process.was_killed else SeedraceError)(self._process.describe_exit())
        if not series:
            raise SeedraceError(
                "The command logged no metrics. Have it write TensorBoard files in the folder that it starts "
                'in or under {folder}, or print JSON lines such as {"step": 1, "return": 0.5}.'
            )
        if metric not in series:
            return  # The sweep then fails with a list of the metrics that there are.
        if max(each.last + each.gap for each in series.values()) < (1 - SLACK) * steps:
            raise SeedraceError(
                f"The command ended at step {series[metric].last:,.0f} of {steps:,}. Pass it {{steps}}, or "
                "set 'steps' to the length of a full run on the axis that it logs."
            )
        if self._slices.taken + 1 == self._run.iterations:
            self._warn_of_doubts(overrun)

    def _warn_of_doubts(self, overrun: bool) -> None:
        steps, metric, warn = self._steps, self._metric, self._run.warn
        if overrun:
            warn(
                f"The command logs '{metric}' well past step {steps:,}, and the rest is left out. Pass it "
                "{steps}, or set 'steps' to the length of a full run on the axis that it logs."
            )
        if (series := self._slices.series[metric]).last + series.gap < steps / 2:
            warn(f"'{metric}' stops before half of 'steps'. Check that it is logged on the same step axis.")
        if len(writers := self._logs.writers.get(metric, ())) > 1:
            names = " or ".join(sorted(f"'{writer.name}/{metric}'" for writer in writers))
            warn(
                f"Several TensorBoard writers log '{metric}', and are averaged. "
                f"To rank on one, write {names}."
            )


def command_trainer(sweep: Sweep) -> type[CommandTrainer]:
    return type("CommandTrainer", (CommandTrainer,), {"sweep": sweep})
