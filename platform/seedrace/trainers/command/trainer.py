"""Starts a run's command, and gives each slice of what it logs as an iteration."""

import os
import time
from collections.abc import Mapping
from typing import Any, ClassVar

from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError, suggest
from seedrace.processes import free_port
from seedrace.redaction import redact
from seedrace.trainers.command.copies import remove_copies_with_secrets
from seedrace.trainers.command.curve import Curve
from seedrace.trainers.command.launch import Launch
from seedrace.trainers.command.logs import Logs, set_aside_earlier_attempt
from seedrace.trainers.command.plan import plan_command
from seedrace.trainers.command.process import Process
from seedrace.trainers.interface import Interrupted, Killed, Plan, RunContext, SweepInfo

POLL_SECONDS = 0.05, 1.0
"""The least and the most. Between them a poll comes every 1% of the run's age."""
STATUS_SECONDS = 30


class CommandTrainer:
    sweep: ClassVar[Sweep]
    own_process = True
    """It trains in another process, so the worker needs neither torch nor a CUDA context."""

    @classmethod
    def plan(cls, info: SweepInfo) -> Plan:
        return plan_command(cls.sweep, info)

    def __init__(self, params: Mapping[str, Any], run: RunContext) -> None:
        sweep = self.sweep
        self._run, self._metric = run, str(sweep.metric)
        self._logs = Logs(run.folder, self._metric)
        self._curve = Curve(
            self._metric, sweep.steps or run.iterations, run.iterations, sweep.first_step or 0
        )
        self._slices = self._curve.slices
        self._began, self._ended = time.monotonic(), False
        launch = Launch.of(sweep, run.base, params, run.seed, run.folder)
        set_aside_earlier_attempt(run.folder)
        launch.copy_files()
        os.write(1, os.fsencode(redact(f"$ {launch}\n")))
        self._process = Process(launch, _variables(run), self._logs.take_line)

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
        remove_copies_with_secrets(self._run.folder)

    def _say_what_is_awaited(self) -> None:
        if self._metric not in (series := self._slices.series):
            advice = f" Others are logged. {suggest(self._metric, series)}" if series else ""
            self._run.status(f"The command has not logged '{self._metric}' yet.{advice}")
        elif self._curve.overrun:
            self._run.status("The command has passed 'steps'. Waiting for it to end, so that it can save.")

    def _read(self) -> None:
        exited = self._process.status is not None
        if exited:
            self.close()
        self._curve.add(self._logs.read(last=exited))
        self._ended = exited

    def _check_ending(self) -> None:
        """Raises unless the script has trained a full run. Slices that it left empty are then no fault."""
        if self._process.status:
            raise (Killed if self._process.was_killed else SeedraceError)(self._process.describe_exit())
        if self._metric not in self._slices.series and self._logs.file_logs.names:
            names = self._logs.file_logs.names | self._slices.series.keys()
            raise SeedraceError(f"The command did not log '{self._metric}'. {suggest(self._metric, names)}")
        if not self._slices.series:
            raise SeedraceError(
                "The command logged no metrics. Have it write TensorBoard files, monitor.csv or progress.csv "
                "in the folder that it starts in or under {folder}, or print JSON lines such as "
                '{"step": 1, "return": 0.5}.'
            )
        self._curve.check_end()
        if self._curve.overrun and self._slices.taken + 1 == self._run.iterations:
            self._run.warn(self._curve.overrun)


def _variables(run: RunContext) -> dict[str, str]:
    """What keeps a run apart from the others on its node. The worker has set those for the GPU."""
    port, terminal = str(free_port()), os.environ.get("TERM", "dumb")
    return {
        "OMP_NUM_THREADS": str(run.cpus),
        "MASTER_PORT": port,
        "PET_MASTER_PORT": port,  # torchrun ignores MASTER_PORT, and would take 29500 for every run.
        "RAY_ADDRESS": "local",  # In the sweep's cluster, its tasks would wait for CPUs that runs hold.
        "TERM": "xterm" if terminal == "dumb" else terminal,  # isaaclab.sh exits if `tabs` fails.
    }


def command_trainer(sweep: Sweep) -> type[CommandTrainer]:
    return type("CommandTrainer", (CommandTrainer,), {"sweep": sweep})
