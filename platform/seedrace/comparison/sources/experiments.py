"""The runs of any MLflow experiment, for `compare`."""

from collections.abc import Iterable
from typing import Any, Literal

from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import Run, Runs, outcome, state_named
from seedrace.errors import InputError, suggest
from seedrace.loggers.log import Curve
from seedrace.loggers.steps import without_replaced
from seedrace.results.formatting import plural
from seedrace.tracking.readers import LoggedRun, Reader, open_reader
from seedrace.tracking.target import Target, mlflow_calls

_PARENT = "mlflow.parentRunId"


def read_experiment(uri: str, name: str | None, metric: str) -> Runs:
    """`name` may be an experiment's id, or None if there is only one."""
    target = Target(uri, name or "")
    with mlflow_calls(target), open_reader(target) as reader:
        experiments = reader.experiments()
        chosen = _choose(experiments, name)
        return _read(reader, chosen, experiments[chosen], metric)


def _choose(experiments: dict[str, str], wanted: str | None) -> str:
    if wanted:
        matches = [key for key, name in experiments.items() if name == wanted]
        matches = matches or [key for key in experiments if key == wanted]
    else:
        matches = [key for key, name in experiments.items() if name != "Default"] or list(experiments)
    if len(matches) == 1:
        return matches[0]
    if wanted and matches:  # Each of MLflow's workspaces has its own names.
        raise InputError(f"Several experiments are named '{wanted}'. Give one's id: {', '.join(matches)}.")
    problem = f"MLflow has no experiment '{wanted}'." if wanted else "Name an experiment with --experiment."
    raise InputError(f"{problem} {suggest(wanted or '', experiments.values())}")


def _read(reader: Reader, experiment_id: str, name: str, metric: str) -> Runs:
    everything = {run.id: run for run in reader.runs(experiment_id)}
    parents = {run.tags.get(_PARENT) for run in everything.values()} & everything.keys()
    runs = [run for run in everything.values() if run.id not in parents]
    logged = {key for run in runs for key in run.metrics}
    key = names.find(metric, logged, f"{name}: no run has the metric")
    # A run that finished without the metric is another kind of job, unless it has the params of a training.
    trainings = {frozenset(_params(run, everything)) for run in runs if key in run.metrics} - {frozenset()}
    scored = [
        run
        for run in runs
        if key in run.metrics or run.status != "FINISHED" or frozenset(_params(run, everything)) in trainings
    ]
    params = [_params(run, everything) for run in scored]
    seed = names.seed_key(params) or "seed"
    found = Runs(name, [], metric=key, mode=_recorded_mode(everything.values(), key))
    found.runs += [_run(reader, run, key, each, seed) for run, each in zip(scored, params, strict=True)]
    if parents:
        found.notes.append(f"Left out {plural(len(parents), 'parent run')}.")
    if len(scored) < len(runs):
        found.notes.append(f"Left out {plural(len(runs) - len(scored), 'finished run')} with no {key}.")
    return found


def _recorded_mode(runs: Iterable[LoggedRun], metric: str) -> Literal["max", "min"] | None:
    """seedrace logs a sweep's metric and mode as params of its topmost run."""
    sweeps = [run.params for run in runs if run.tags.get("seedrace.level") == "sweep"]
    modes = {params.get("mode") for params in sweeps if params.get("metric") == metric}
    return "max" if modes == {"max"} else "min" if modes == {"min"} else None


def _params(run: LoggedRun, everything: dict[str, LoggedRun]) -> dict[str, Any]:
    """A config's params are often logged only on the parent of its seeds."""
    parent = everything.get(run.tags.get(_PARENT, ""))
    logged = (parent.params if parent else {}) | run.params
    return {key: names.param_value(text) for key, text in sorted(logged.items())}


def _run(reader: Reader, run: LoggedRun, key: str, params: dict[str, Any], seed: str) -> Run:
    state = state_named(run.status) or "running"
    points = reader.curve(run.id, key) if state != "failed" else []
    return Run(
        place=f"{run.name} ({run.id[:8]})",
        params=params or {"name": run.name},
        seed=params.get(seed),
        spare=run.tags.get("seedrace.spare") == "true",
        **outcome(without_replaced(Curve.of(points)), state),
    )
