"""Everything that can be known about a sweep before it trains."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError

from seedrace.config import search_warnings
from seedrace.config.keys import overlap
from seedrace.config.learning import Prior
from seedrace.config.loading import Source, SweepFile, load_sweep
from seedrace.config.secrets import SALT, SECTIONS, with_masks
from seedrace.config.sweep import Sweep
from seedrace.config.validation_errors import first_problem
from seedrace.errors import InputError, ParamError
from seedrace.fingerprint.code import Code
from seedrace.redaction import redact
from seedrace.results.learning import match_notes, match_warnings
from seedrace.sweeps import learning
from seedrace.sweeps.race_planning import race_notes, race_size, race_warnings
from seedrace.sweeps.secrets import concealed_plan, with_secrets
from seedrace.trainers.info import describe
from seedrace.trainers.interface import Plan, SweepInfo
from seedrace.trainers.registry import BUILT_IN, trainer_of, typed_params, with_named_trainer

_OF_THE_JOB = ("{env:SLURM_", "{env:TMPDIR}")
"""These differ each time that a job is queued again, and change no result."""


@dataclass(frozen=True)
class Planned:
    file: SweepFile
    sweep: Sweep
    """The file's sweep, with the metric, the mode and the params that the trainer added."""
    configs: list[dict[str, Any]]
    warnings: list[str]
    notes: list[str]
    estimate: dict[str, Any]
    asks_about_gpu: bool | None = None
    """None if the trainer does not say whether it may need a GPU."""
    salt: str = SALT
    """Of the masks in all of the above."""
    priors: list[Prior] | None = None
    """None until `learnt` has read the sources."""

    @cached_property
    def code(self) -> Code:
        hashes = self.sweep.secrets.settings(self.sweep.model_dump(include=set(SECTIONS)), self.salt)
        variables = {each: hashed for each, hashed in hashes.items() if not each.startswith(_OF_THE_JOB)}
        return replace(Code.of(self.sweep, self.configs, self.file.base), variables=variables)

    @property
    def may_need_gpu(self) -> bool:
        """A run that is given no GPU sees none, so code that would have used one would crawl in silence."""
        if self.asks_about_gpu is None:
            return self.code.looks_for_a_gpu
        return self.asks_about_gpu

    def salted(self, salt: str) -> Self:
        """With the masks that its secrets have in a stored sweep, so that the two can be compared."""
        masks = self.sweep.secrets.masks_for(salt)
        arguments = with_masks(self.file.arguments, masks)
        return replace(
            self,
            file=replace(self.file, sweep=self.file.sweep.with_masks(masks), arguments=arguments),
            sweep=self.sweep.with_masks(masks),
            configs=with_masks(self.configs, masks),
            warnings=with_masks(self.warnings, masks),
            notes=with_masks(self.notes, masks),
            salt=salt,
        )

    def learnt(self) -> Self:
        """With the sources of `learn_from` read. Only a new sweep needs them."""
        if self.priors is not None:
            return self
        priors = learning.read_priors(self.file, self.sweep, self.configs)
        warnings, notes = [*self.warnings, *match_warnings(priors)], [*self.notes, *match_notes(priors)]
        return replace(self, priors=priors, warnings=warnings, notes=notes)

    @cached_property
    def first_configs(self) -> list[dict[str, Any]]:
        """With `learn_from`, those that are tried before any has a score."""
        return learning.first_configs(self.sweep, self.configs, self.priors) if self.priors else []

    def as_json(self) -> dict[str, Any]:
        document = {
            "sweep": self.sweep.model_dump(mode="json"),
            "configs": self.configs,
            "warnings": self.warnings,
            "notes": self.notes,
            "estimate": self.estimate,
            "first_configs": self.first_configs,
        }
        safe: dict[str, Any] = json.loads(redact(json.dumps(document)), parse_constant=lambda name: None)
        return safe


def check(sweep: Source, *, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """Validate a sweep file or dict with no cluster. Returns what `seedrace check --json` prints."""
    return plan_sweep(load_sweep(with_named_trainer(sweep), overrides), starting=False).learnt().as_json()


def plan_sweep(file: SweepFile, *, starting: bool) -> Planned:
    file, unset_variables = with_secrets(file, starting=starting)
    sweep = file.sweep
    try:
        trainer = trainer_of(sweep, file.base)
    except InputError as error:
        raise file.document.error("command" if sweep.command else "trainer", str(error)) from None
    if sweep.pause and not describe(trainer).can_pause(sweep.pause):
        raise file.document.error("pause", "a class needs save(folder) and load(folder) to wait at rungs.")
    configs = sweep.draw()
    plan = concealed_plan(file, lambda: _ask_trainer(trainer, file, configs, starting))
    plan.warnings += unset_variables
    metric, mode = _ranking(trainer, plan, file)
    given = [*sweep.params, *sweep.searched, *sweep.across]
    added = {
        key: value for key, value in plan.params.items() if not any(overlap(key, other) for other in given)
    }
    sweep = sweep.model_copy(update={"metric": metric, "mode": mode, "params": sweep.params | added})
    typed = describe(trainer).params_model is not None
    return Planned(
        file,
        sweep,
        configs,
        warnings=[*plan.warnings, *race_warnings(sweep), *search_warnings.warnings(file.sweep, typed=typed)],
        notes=[*plan.notes, *_notes(sweep), *search_warnings.notes(sweep, typed=typed)],
        estimate=race_size(sweep.rules) | plan.estimate,
        asks_about_gpu=_asks_about_gpu(trainer, plan, sweep),
    )


def _asks_about_gpu(trainer: Any, plan: Plan, sweep: Sweep) -> bool | None:
    if plan.may_need_gpu or sweep.command:
        return True
    return False if sweep.trainer in BUILT_IN or hasattr(trainer, "uses_gpu") else None


def _ask_trainer(trainer: Any, file: SweepFile, configs: list[dict[str, Any]], starting: bool) -> Plan:
    sweep = file.sweep
    try:
        info = SweepInfo(
            configs=[
                typed_params(trainer, sweep.secrets.fill(sweep.params_at(point | task)))
                for point in configs
                for task in sweep.tasks
            ],
            iterations=sweep.iterations,
            searched=frozenset([*sweep.searched, *sweep.across]),
            metric=sweep.metric,
            rungs=sweep.rules.rungs,
            workers=sweep.resources.workers,
            starting=starting,
            base=file.base,
        )
        plan = describe(trainer).plan(info)
        alike = search_warnings.alike(configs, info.configs[:: len(sweep.tasks)])
        return replace(plan, warnings=[*plan.warnings, *alike])
    except ValidationError as error:
        key, problem = first_problem(error, trainer.Params)
        raise file.param_error(key, problem + search_warnings.remedy(sweep, key, problem)) from None
    except ParamError as error:
        remedy = search_warnings.remedy(sweep, error.key, error.problem)
        raise file.param_error(error.key, error.problem + remedy) from None
    except InputError as error:
        if not sweep.command:
            raise
        raise file.document.error("command", str(error)) from None
    except SystemExit as error:
        raise file.document.error("trainer", f"its plan() exits ({error.code}). Raise ParamError.") from None


def _ranking(trainer: Any, plan: Plan, file: SweepFile) -> tuple[str, str]:
    info = describe(trainer)
    known_modes = {info.metric: info.mode, plan.metric: plan.mode}
    metric = file.sweep.metric or plan.metric or info.metric
    if metric is None:
        raise file.document.error(
            "metric",
            "the trainer names none to rank on. Add 'metric: NAME', and 'mode: max' or 'mode: min'.",
        )
    mode = file.sweep.mode or known_modes.get(metric)
    if mode not in ("max", "min"):
        raise file.document.error("metric", f"is a higher {metric} better? Add 'mode: max' or 'mode: min'.")
    return metric, str(mode)


def _notes(sweep: Sweep) -> Iterator[str]:
    yield from race_notes(sweep.rules)
    if sweep.sampler == "tpe":
        yield "TPE chooses each config as the race goes; the ones listed beforehand are Sobol's draws."
