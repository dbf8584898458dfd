"""Starts a run's command, and gives each slice of what it logs as an iteration."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from seedrace.config.sweep import Stop, Sweep
from seedrace.errors import SeedraceError, suggest
from seedrace.processes import free_port
from seedrace.redaction import redact
from seedrace.trainers.command.checkpoint_files import likely_pattern
from seedrace.trainers.command.copies import copied_names, remove_copies_with_secrets
from seedrace.trainers.command.curve import Curve, Logged
from seedrace.trainers.command.launch import Launch
from seedrace.trainers.command.logs import Logs, set_aside_earlier_attempt
from seedrace.trainers.command.plan import plan_command
from seedrace.trainers.command.process import Process
from seedrace.trainers.command.slices import Slices
from seedrace.trainers.interface import Interrupted, Killed, Plan, RunContext, SweepInfo

POLL_SECONDS = 0.05, 1.0
"""The least and the most. Between them a poll comes every 1% of the run's age."""
RUNG_POLL_SECONDS = 0.01
"""In the last slice before a rung at which the script waits, so that it trains little beyond it."""
STATUS_SECONDS = 30

Halt = Literal["rung", "stop", "cut", "end"]
Keep = Callable[[int | None, Path], None]
"""Stores the run's folder as it is now. With an iteration: the run can go on after it, from that path."""


class CommandTrainer:
    sweep: ClassVar[Sweep]
    own_process = True
    """It trains in another process, so the worker needs neither torch nor a CUDA context."""
    _seedrace_kind = "command"

    @classmethod
    def plan(cls, info: SweepInfo) -> Plan:
        return plan_command(cls.sweep, info)

    def __init__(self, params: Mapping[str, Any], run: RunContext) -> None:
        self._params, self._run, self._metric = params, run, str(self.sweep.metric)
        self._logs = Logs(run.folder, self._metric)
        self._curve = self._new_curve()
        self._process: Process | None = None
        self._began, self._ended = time.monotonic(), False
        self.iteration = 0
        """The last that `step` gave. It goes back when a script resumes from before it."""
        self._begin()

    def attach(self, keep: Keep, *, was_discarded: bool = False) -> None:
        """Call it before the first step. Only a command that resumes has anything to keep."""

    def step(self) -> dict[str, float]:
        metrics = self._next_slice()
        self.iteration = self._slices.taken
        return metrics

    def _next_slice(self) -> dict[str, float]:
        status_at = time.monotonic() + STATUS_SECONDS
        while not (self._ended or self._slices.is_complete()):
            if self._run.ending.wait(self._poll_seconds()):
                raise Interrupted
            self._read()
            if time.monotonic() > status_at:
                status_at += STATUS_SECONDS
                self._say_what_is_awaited()
        if not self._slices.is_complete():
            self._check_ending()
        return self._slices.take()

    def halt(self, reason: Halt) -> None:
        """Ends the script, before the run is given back to the driver."""
        self.close()
        if reason == "stop":
            self._advise_resuming()

    def close(self) -> None:
        if self._process:
            self._process.end()
        remove_copies_with_secrets(self._run.folder)

    @property
    def _slices(self) -> Slices:
        return self._curve.slices

    def _new_curve(self) -> Curve:
        sweep, iterations = self.sweep, self._run.iterations
        return Curve(self._metric, sweep.steps or iterations, iterations, sweep.first_step or 0)

    def _begin(self) -> None:
        run = self._run
        launch = Launch.of(self.sweep, run.base, self._params, run.seed, run.folder)
        self._advise_resuming()
        set_aside_earlier_attempt(run.folder)
        launch.copy_files()
        self._start(launch)

    def _start(self, launch: Launch, printed_to: Path | None = None) -> None:
        os.write(1, os.fsencode(redact(f"$ {launch}\n")))
        self._logs = Logs(self._run.folder, self._metric, printed_to)
        self._process = Process(
            launch, _variables(self._run), self._logs.take_line, self.sweep.stop or Stop()
        )

    def _poll_seconds(self) -> float:
        if self._process is None:
            return 0
        if self._slices.taken + 1 == self._run.until and self.sweep.pause:
            return RUNG_POLL_SECONDS
        least, most = POLL_SECONDS
        return min(max(least, (time.monotonic() - self._began) / 100), most)

    def _say_what_is_awaited(self) -> None:
        if self._metric not in (series := self._slices.series):
            advice = f" Others are logged. {suggest(self._metric, series)}" if series else ""
            self._run.status(f"The command has not logged '{self._metric}' yet.{advice}")
        elif self._curve.overrun:
            self._run.status("The command has passed 'steps'. Waiting for it to end, so that it can save.")

    def _read(self) -> None:
        assert self._process
        exited = self._process.status is not None
        if exited:
            self.close()
        self._add(self._logs.read(last=exited), last=exited)
        self._ended = exited

    def _add(self, points: Iterable[Logged], *, last: bool) -> None:
        self._curve.add(points)

    def _likely_pattern(self) -> str | None:
        return likely_pattern(self._run.folder, ignored=copied_names(self._run.folder))

    def _advise_resuming(self) -> None:
        if likely := self._likely_pattern():
            self._run.warn(
                "A run that was interrupted had saved files that look like checkpoints. It would go on from "
                f"them with 'checkpoints: \"{likely}\"' and 'resume: --OPTION {{checkpoint}}', where "
                "--OPTION is the script's own for loading one."
            )

    def _check_ending(self) -> None:
        """Raises unless the script has trained a full run. Slices that it left empty are then no fault."""
        if self._process and self._process.status:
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
