"""The config and the runs that `eval`, `play`, `export` and `leader` work on."""

import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from seedrace.config.document import Document
from seedrace.config.keys import nest
from seedrace.config.overrides import apply_override
from seedrace.config.secrets import Secrets, is_variable, lift, why_missing
from seedrace.config.sweep import RESUMING, Sweep
from seedrace.config.validation_errors import first_problem
from seedrace.errors import InputError, SeedraceError, suggest
from seedrace.execution.concealing import concealed_output
from seedrace.redaction import hide_secrets
from seedrace.results.model import RunResult
from seedrace.results.summary import summarise
from seedrace.scratch import scratch_folder
from seedrace.storage import checkpoints
from seedrace.storage.journal import read_state
from seedrace.storage.runfiles import FILES
from seedrace.storage.store import Store
from seedrace.trainers.command.template import with_stated_switches
from seedrace.trainers.function import MARK_FILE
from seedrace.trainers.info import describe
from seedrace.trainers.interface import Notice, RunContext
from seedrace.trainers.registry import trainer_of, typed_params
from seedrace.trainers.run import TrainerRun


class Choice:
    """A config of a sweep and some of its runs: those that `wanted` names, or else the leader's.

    `overrides` are as for `--set`, and may change params only.
    """

    def __init__(self, store: Store, wanted: str | None, overrides: Iterable[str] = ()) -> None:
        self.store, self.record, self.overrides = store, read_state(store), list(overrides)
        self.result = summarise(self.record, store)
        if (wanted := wanted or self.result.leader) is None:
            raise InputError(f"No run of {store} has finished, so it has no leader. Name a run with --run.")
        owners = {config.id: config for config in self.result.configs}
        owners |= {run.id: config for config in self.result.configs for run in config.runs}
        if wanted not in owners:
            raise InputError(f"There is no run or config '{wanted}' in {store}. {suggest(wanted, owners)}")
        self.config, self._wanted = owners[wanted], wanted
        self.listener: Callable[[Notice], None] = lambda notice: None
        """Gets the trainer's statuses and warnings."""

    @cached_property
    def has_checkpoints(self) -> bool:
        """Whether seedrace can load them. Those of a command or a function are for its own eyes."""
        saved = next((run.checkpoints[-1] for run in self.record.started_runs if run.checkpoints), None)
        if saved is None or self.record.sweep.command:
            return False
        return not self.store.is_file(f"{saved.path}/{MARK_FILE}")

    @property
    def runs(self) -> list[RunResult]:
        """By task, best first, and never none. In a sweep that has checkpoints, each has one."""
        runs = [run for run in self.config.runs if self._wanted in (run.id, self.config.id)]
        if not self.has_checkpoints:
            finished = [run for run in runs if run.state == "finished" and run.score is not None]
            if not finished:
                raise InputError(f"{self._wanted} has not finished. Choose another with --run.")
            tasks, sign = self.record.tasks, self.record.sign
            return sorted(finished, key=lambda run: (tasks.index(run.task), -sign * (run.score or 0)))
        if self._wanted == self.config.id:
            runs = self.result.best_runs(self.config.id)
        if not runs or not runs[0].checkpoint:
            raise InputError(f"{self._wanted} has no checkpoint. Choose another with --run.")
        return runs

    @property
    def secrets(self) -> Secrets:
        """Those of the overrides and the environment. Of the sweep's own, only the masks were stored."""
        written = self._written_params(None)
        secrets = self.record.sweep.secrets | lift({"params": written})[1]
        return secrets.with_variables([written, self.record.sweep.across], os.environ)

    @property
    def shown_overrides(self) -> list[str]:
        return [hide_secrets(self.secrets.conceal(setting)) for setting in self.overrides]

    def params(self, run: RunResult | None = None) -> dict[str, Any]:
        """By dotted key, with the task of `run` and then the overrides. They hold no secret."""
        masked, _ = lift({"params": self._written_params(run)})
        return dict(masked["params"])

    def _written_params(self, run: RunResult | None) -> dict[str, Any]:
        trained = self.record.sweep.params | self.config.params | (run.task if run else {})
        document = Document({"params": trained, "search": {}}, "--set")
        for setting in self.overrides:
            if not setting.strip().startswith("params."):
                raise InputError(
                    f"--set {setting}: only params can change here. Write --set params.KEY=VALUE."
                )
            apply_override(document, setting)
        params: dict[str, Any] = document.data["params"]
        return params

    def long_run(self, iterations: int | None = None, run: RunResult | None = None) -> Sweep:
        """The config alone, on one seed that the sweep has not used: on every task, or on that of `run`."""
        sweep = with_stated_switches(self.record.sweep)
        iterations = iterations or sweep.iterations
        kept = {"trainer", "command", "first_step", "cwd", "switches", "metric", "mode"}
        kept |= {"resources", "checkpoint_every", "retries", "pause", *RESUMING}
        return Sweep(
            **sweep.model_dump(include=kept),
            name=f"{sweep.name[:190]}-{self.config.id}",
            iterations=iterations,
            steps=sweep.steps and sweep.steps * iterations // sweep.iterations,
            params=self.params(run),
            across={} if run else sweep.across,
            seeds=[1 + max(run.seed for config in self.record.configs for run in config.all_runs)],
            asha=False,
        )

    @contextmanager
    def trainer(
        self, run: RunResult, method: Literal["evaluate", "play", "export"], device: str
    ) -> Iterator[Any]:
        """With `run`'s checkpoint loaded, for a call to `method`."""
        if run.checkpoint and not self.has_checkpoints:
            kind = "script" if self.record.sweep.command else "function"
            raise InputError(
                f"Only your {kind} knows how to load what it saved, so seedrace cannot {method} {run.id}. "
                f"Its newest checkpoint is {run.checkpoint}, and `seedrace export` copies its files."
            )
        if not self.has_checkpoints:
            raise InputError(
                f"{run.id} has no checkpoint that seedrace can load, as only a class with save() has one. "
                f"Its own files are in {self.store.address(files_path(run.id))}, "
                "and `seedrace export` copies them."
            )
        state, base = self.record, Path(self.record.header.base)
        trainer_class = trainer_of(state.sweep, base)
        if method not in describe(trainer_class).actions:
            raise InputError(
                f"The trainer {state.sweep.trainer} has no {method}(), which this command calls. "
                f"What it saved for {run.id} is in {run.checkpoint}."
            )
        params = self._filled_params(run)
        self._check_params(trainer_class, params)
        _check_device(device)
        secrets = self.secrets
        raced = next(each for each in state.started_runs if each.id == run.id)
        saved = raced.checkpoints[-1]
        with checkpoints.opened(self.store, saved.path) as folder, scratch_folder() as scratch:
            if folder is None:
                raise SeedraceError(f"The checkpoint {run.checkpoint} is damaged. Choose another with --run.")
            context = RunContext(
                seed=raced.seed,
                iterations=state.sweep.iterations,
                folder=scratch,
                device=device,
                base=base,
                purpose=method,
                listener=lambda notice: self.listener(replace(notice, text=secrets.conceal(notice.text))),
            )
            with _concealed(secrets), TrainerRun(trainer_class, params, context) as built:
                built.load(folder, saved.iteration)
                yield built.trainer

    def _filled_params(self, run: RunResult) -> dict[str, Any]:
        """Nested, and with their secrets, as the trainer gets them."""
        params, secrets = self.params(run), self.secrets
        for key, value in params.items():
            for stand_in in secrets.missing(value):
                if is_variable(stand_in):
                    raise InputError(f"params.{key}: {why_missing(stand_in)}")
                raise InputError(
                    f"params.{key} held a password or token, which is never stored. "
                    f"Give it again: --set 'params.{key}={{env:NAME}}'."
                )
        return nest(secrets.fill(params))

    def _check_params(self, trainer_class: Any, params: dict[str, Any]) -> None:
        try:
            typed_params(trainer_class, params)
        except ValidationError as error:
            key, problem = first_problem(error, trainer_class.Params)
            problem = self.secrets.conceal(problem)
            raise InputError(f"{'--set ' if self.overrides else ''}params.{key}: {problem}") from None


@contextmanager
def _concealed(secrets: Secrets) -> Iterator[None]:
    """Keeps the secrets out of what a trainer prints, and out of its traceback."""
    try:
        with concealed_output(secrets):
            yield
    except (Exception, SystemExit) as error:
        text = "".join(traceback.format_exception(error)).strip()
        if secrets.conceal(text) == text:
            raise
        raise SeedraceError(f"The trainer failed. {secrets.conceal(text)}") from None


def files_path(run_id: str) -> str:
    return f"{checkpoints.run_path(run_id)}/{FILES}"


def _check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    try:
        torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"--device {device} cannot be used here ({reason}). Try --device cpu.") from None
