"""A function `train(params, run)` as a trainer class: each `run.report`, or each `yield`, ends a step.

The function runs in a greenlet, not a thread. It so keeps the worker's CUDA device, its thread limits
and the main thread's right to set signal handlers.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

from greenlet import greenlet

from seedrace.errors import SeedraceError
from seedrace.trainers.command.curve import is_in_last_30_percent
from seedrace.trainers.interface import RunContext

OPTIONAL_ATTRIBUTES = ("metric", "mode", "uses_gpu", "own_process", "reusable", "Params", "plan")
"""What may be set on a function, as on a trainer class."""


@dataclass(frozen=True, kw_only=True)
class FunctionContext(RunContext):
    """The `run` argument of a function."""

    report: Callable[[Mapping[str, Any]], None]
    """Ends an iteration with its metrics. It does not return if the run is cut."""


class FunctionTrainer:
    function: ClassVar[Callable[..., Any]]

    def __init__(self, params: Any, run: RunContext) -> None:
        self._params, self._run = params, FunctionContext(**vars(run), report=self._report)
        self._training = greenlet(self._train)
        self._reported: Any = None
        self._reports = 0

    def step(self) -> Any:
        if not self._advance():
            raise SeedraceError(self._ended_early())
        metrics = self._reported
        # What follows the last report, such as saving the model, belongs to the run.
        if self._reports == self._run.iterations:
            self._let_it_return()
        return metrics

    def close(self) -> None:
        """Unwinds the function from its last report, which runs its `finally` and `with` blocks."""
        self._training.throw()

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
                "Have it loop over range(run.iterations), or raise 'iterations'."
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
                    self._report(metrics)
        elif isinstance(returned, Mapping) and not self._reports:
            self._report(returned)

    def _report(self, metrics: Mapping[str, Any]) -> None:
        if not self._training:  # A greenlet is true between its start and its end.
            raise SeedraceError("run.report was called after the function had returned.")
        # A copy, since a loop may refill one dict.
        self._reported = dict(metrics) if isinstance(metrics, Mapping) else metrics
        self._reports += 1
        self._training.parent.switch()

    def _ended_early(self) -> str:
        if not self._reports:
            return "The function returned without a report. Call run.report({...}) once an iteration."
        return (
            f"The function returned after {self._reports} of {self._run.iterations} iterations. "
            f"Have it loop over range(run.iterations), or write 'iterations: {self._reports}'."
        )


def function_trainer(function: Callable[..., Any]) -> type[FunctionTrainer]:
    optional = {name: getattr(function, name) for name in OPTIONAL_ATTRIBUTES if hasattr(function, name)}
    name = getattr(function, "__name__", type(function).__name__)
    return type(name, (FunctionTrainer,), {"function": staticmethod(function), **optional})
