"""The trials of a study in Optuna's database."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import Run, Runs, outcome
from seedrace.errors import InputError, suggest
from seedrace.loggers.log import Curve
from seedrace.loggers.optuna import Study, Trial, read_study
from seedrace.results.formatting import value_text


def read_study_runs(file: Path, studies: Sequence[str], name: str | None, metric: str | None) -> Runs:
    """The metric is a user attribute, or an objective as `trials_dataframe` or the study names it."""
    if name is None and len(studies) == 1:
        name = studies[0]
    if name is None or name not in studies:
        problem = f"has no study '{name}'." if name else "holds several studies. Name one with --experiment."
        raise InputError(f"{file} {problem if studies else 'holds no study.'} {suggest(name or '', studies)}")
    study = read_study(file, name)
    objectives = (
        {"value": 0} if len(study.modes) == 1 else {f"values_{i}": i for i in range(len(study.modes))}
    )
    objectives |= {objective: index for index, objective in enumerate(study.objectives)}
    attributes = {key for trial in study.trials for key in trial.attributes}
    asked = metric or "value"
    key = names.find(
        asked, objectives.keys() | attributes, f"{file}: the study has no objective or attribute"
    )
    objective = objectives.get(key)
    found = Runs(str(file), [], metric=key, mode=None if objective is None else study.modes[objective])
    params = [_params(trial) for trial in study.trials]
    seed = names.seed_key(params) or "seed"
    for trial, each in zip(study.trials, params, strict=True):
        if trial.state != "pending" or trial.params:  # A trial in the queue has no params yet.
            found.runs.append(
                Run(f"trial {trial.number}", each, each.get(seed), **_outcome(study, trial, key, objective))
            )
    return found


def _params(trial: Trial) -> dict[str, Any]:
    seeds = {key: value for key, value in trial.attributes.items() if names.is_seed(key)}
    return {key: names.param_value(value_text(value)) for key, value in (seeds | trial.params).items()}


def _outcome(study: Study, trial: Trial, key: str, objective: int | None) -> dict[str, Any]:
    """The score is the value that the objective returned. What it reported on the way is only drawn."""
    value = trial.attributes.get(key) if objective is None else trial.values.get(objective)
    result = outcome(Curve.of([(0, value)]) if isinstance(value, int | float) else None, trial.state)
    reported = [point for point in trial.reported if math.isfinite(point[1])]
    if objective is not None and len(study.modes) == 1 and len(reported) > 1:
        result["curve"] = Curve.of(reported)
    return result
