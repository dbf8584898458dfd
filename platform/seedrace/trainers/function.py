"""A function `train(params, run)` as a trainer class: each `run.report`, or each `yield`, ends a step.

The function runs in a greenlet, not a thread. It so keeps the worker's CUDA device, its thread limits
and the main thread's right to set signal handlers.
"""

import shutil
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from greenlet import greenlet

from seedrace.errors import SeedraceError
from seedrace.scratch import scratch_folder
from seedrace.trainers.command.curve import is_in_last_30_percent
from seedrace.trainers.interface import CannotResume, RunContext

OPTIONAL_ATTRIBUTES = (
    "metric",
    "mode",
    "uses_gpu",
    "own_process",
    "fixed_length",
    "reusable",
    "Params",
    "plan",
)
"""What may be set on a function, as on a trainer class."""
MARK_FILE = ".seedrace-function"
"""In a function's checkpoint, which only the function itself can load."""

Write = Callable[[Path], object]


@dataclass(frozen=True, kw_only=True)
class FunctionContext(RunContext):
    """The `run` argument of a function."""

    trainer: "FunctionTrainer" = field(repr=False)

    @property
    def checkpoint(self) -> Path | None:
        """The folder that `write` filled, or None at the run's beginning."""
        self.trainer.has_looked = True
        return self.resume_from.folder if self.resume_from else None

    @property
    def start(self) -> int:
        """How many iterations have been done already."""
        return self.resume_from.iteration if self.resume_from else 0

    def report(self, metrics: Mapping[str, Any], save: Write | None = None) -> None:
        """Ends an iteration with its metrics. It does not return if the run is cut.

        `save(folder)` is called before it returns, if a checkpoint is due.
        """
        self.trainer.report(metrics, save)


class FunctionTrainer:
    function: ClassVar[Callable[..., Any]]
    _seedrace_kind = "function"

    def __init__(self, params: Any, run: RunContext) -> None:
        self._scratch = ExitStack()
        if run.resume_from:  # The function may read it at any time, and the original is soon removed.
            copy = self._scratch.enter_context(scratch_folder())
            ours = shutil.ignore_patterns(MARK_FILE, "seedrace-*.json")
            shutil.copytree(run.resume_from.folder, copy, ignore=ours, dirs_exist_ok=True)
            run = replace(run, resume_from=replace(run.resume_from, folder=copy))
        self._params, self._run = params, FunctionContext(**vars(run), trainer=self)
        self._training = greenlet(self._train)
        self._reported: Any = None
        self._reports = self._run.start
        self.write: Write | None = None
        """What the latest report gave as `save`."""
        self.has_looked = False
        """Whether the function has asked for `run.checkpoint`."""

    def step(self) -> Any:
        if not self._advance():
            raise SeedraceError(self._ended_early())
        if self._run.resume_from and not self.has_looked:
            raise CannotResume(
                "The function saves checkpoints, but reported again without reading run.checkpoint. "
                "Have it load that folder unless it is None, and loop over range(run.start, run.iterations)."
            )
        metrics = self._reported
        # What follows the last report, such as saving the model, belongs to the run.
        if self._reports == self._run.iterations:
            written = self._written_now()
            self._let_it_return()
            self.write = written
        return metrics

    def write_checkpoint(self, folder: Path) -> None:
        assert self.write
        self.write(folder)
        if any(folder.iterdir()):
            (folder / MARK_FILE).touch()

    def close(self) -> None:
        """Unwinds the function from its last report, which runs its `finally` and `with` blocks."""
        with self._scratch:
            self._training.throw()

    def _written_now(self) -> Write | None:
        """The last checkpoint has to be written while the function's objects are still alive."""
        if self.write is None:
            return None
        written = self._scratch.enter_context(scratch_folder())
        self.write(written)
        return lambda folder: shutil.copytree(written, folder, dirs_exist_ok=True)

    def _let_it_return(self) -> None:
        """A few more reports are passed over, for as long as the scored ones are near the training's end."""
        iterations = self._run.iterations
        while self._advance():
            if not is_in_last_30_percent(iterations, self._reports - 1):
                break
        if self._reports > iterations:
            fate = "the rest are not scored" if self._training.dead else "it was ended before it returned"
            self._run.warn(
                f"The function reports more than {iterations} times, so {fate}. "
                f"Have it loop over {self._loop}, or raise 'iterations'."
            )

    def _advance(self) -> bool:
        """Whether the function reported again."""
        before = self._reports
        if not self._training.dead:
            self._training.switch()
        return self._reports > before

    def _train(self) -> None:
        returned = type(self).function(self._params, self._run)
        if isinstance(returned, Generator):
            with closing(returned):
                for metrics in returned:
                    self.report(metrics, None)
        elif isinstance(returned, Mapping) and not self._reports:
            self.report(returned, None)

    def report(self, metrics: Mapping[str, Any], save: Write | None) -> None:
        if not self._training:  # A greenlet is true between its start and its end.
            raise SeedraceError("run.report was called after the function had returned.")
        if save is not None and not callable(save):
            raise SeedraceError(
                "'save' takes a function, as in save=lambda folder: model.save(folder / 'm')."
            )
        self.write = save
        # A copy, since a loop may refill one dict.
        self._reported = dict(metrics) if isinstance(metrics, Mapping) else metrics
        self._reports += 1
        self._training.parent.switch()

    @property
    def _loop(self) -> str:
        return "range(run.start, run.iterations)" if self._run.start else "range(run.iterations)"

    def _ended_early(self) -> str:
        if not self._reports:
            return "The function returned without a report. Call run.report({...}) once an iteration."
        return (
            f"The function returned after {self._reports} of {self._run.iterations} iterations. "
            f"Have it loop over {self._loop}, or write 'iterations: {self._reports}'."
        )


def function_trainer(function: Callable[..., Any]) -> type[FunctionTrainer]:
    optional = {name: getattr(function, name) for name in OPTIONAL_ATTRIBUTES if hasattr(function, name)}
    name = getattr(function, "__name__", type(function).__name__)
    return type(name, (FunctionTrainer,), {"function": staticmethod(function), **optional})
