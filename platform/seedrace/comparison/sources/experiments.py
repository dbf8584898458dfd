"""The runs of any MLflow experiment, for `compare`."""

from typing import Any

from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import STATES, Run, Runs, outcome
from seedrace.results.formatting import plural
from seedrace.tracking.experiment import Experiment, MlflowRun

_PARENT = "mlflow.parentRunId"


def read_experiment(uri: str, name: str | None, metric: str) -> Runs:
    """`name` may be an experiment's id, or None if there is only one."""
    experiment = Experiment(uri, name)
    everything = {run.info.run_id: run for run in experiment.runs()}
    parents = {run.data.tags.get(_PARENT) for run in everything.values()} & everything.keys()
    runs = [run for run_id, run in everything.items() if run_id not in parents]
    logged = {key for run in runs for key in run.data.metrics}
    key = names.find(metric, logged, f"{experiment.name}: no run has the metric")
    # A run that finished without the metric is another kind of job, but one that failed counts.
    scored = [run for run in runs if key in run.data.metrics or run.info.status != "FINISHED"]
    params = [_params(run, everything) for run in scored]
    seed = names.seed_key(params) or "seed"
    found = Runs(experiment.name, [])
    found.runs += [_run(experiment, run, key, each, seed) for run, each in zip(scored, params, strict=True)]
    if parents:
        found.notes.append(f"Left out {plural(len(parents), 'parent run')}.")
    if unscored := len(runs) - len(scored):
        found.notes.append(f"Left out {plural(unscored, 'finished run')} with no {key}.")
    return found


def _params(run: MlflowRun, everything: dict[str, MlflowRun]) -> dict[str, Any]:
    """A config's params are often logged only on the parent of its seeds."""
    parent = everything.get(run.data.tags.get(_PARENT, ""))
    logged = (parent.data.params if parent else {}) | run.data.params
    return {key: names.param_value(text) for key, text in sorted(logged.items())}


def _run(experiment: Experiment, run: MlflowRun, key: str, params: dict[str, Any], seed: str) -> Run:
    state = STATES.get(run.info.status.lower(), "finished")
    points = experiment.curve(run.info.run_id, key) if state != "failed" else []
    return Run(
        place=f"{run.info.run_name} ({run.info.run_id[:8]})",
        params=params or {"name": run.info.run_name},
        seed=params.get(seed),
        spare=run.data.tags.get("seedrace.spare") == "true",
        **outcome(points, state),
    )
