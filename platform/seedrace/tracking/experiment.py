"""The runs of any MLflow experiment, for `compare`."""

import logging
from collections.abc import Iterator
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run as MlflowRun

from seedrace.errors import InputError, suggest
from seedrace.results.formatting import plural
from seedrace.results.sources import names
from seedrace.results.sources.runs import STATES, Run, Runs, outcome

_PARENT = "mlflow.parentRunId"


def read_experiment(uri: str, name: str | None, metric: str) -> Runs:
    """`name` may be an experiment's id, or None if there is only one."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    client = MlflowClient(uri)
    experiment = _experiment(client, name)
    everything = {run.info.run_id: run for run in _search(client, experiment.experiment_id)}
    parents = {run.data.tags.get(_PARENT) for run in everything.values()} & everything.keys()
    runs = [run for run_id, run in everything.items() if run_id not in parents]
    logged = {key for run in runs for key in run.data.metrics}
    key = names.find(metric, logged, f"{experiment.name}: no run has the metric")
    # A run that finished without the metric is another kind of job, but one that failed counts.
    scored = [run for run in runs if key in run.data.metrics or run.info.status != "FINISHED"]
    params = [_params(run, everything) for run in scored]
    seed = names.seed_key(params) or "seed"
    found = Runs(experiment.name, [])
    found.runs += [_run(client, run, key, each, seed) for run, each in zip(scored, params, strict=True)]
    if parents:
        found.notes.append(f"Left out {plural(len(parents), 'parent run')}.")
    if unscored := len(runs) - len(scored):
        found.notes.append(f"Left out {plural(unscored, 'finished run')} with no {key}.")
    return found


def _experiment(client: MlflowClient, name: str | None) -> Any:
    if name and (named := client.get_experiment_by_name(name)):
        return named
    others = client.search_experiments()
    own = [each for each in others if each.name != "Default"] or others
    chosen = [each for each in others if each.experiment_id == name] if name else own
    if len(chosen) != 1:
        problem = f"MLflow has no experiment '{name}'." if name else "Name an experiment with --experiment."
        raise InputError(f"{problem} {suggest(name or '', [each.name for each in others])}")
    return chosen[0]


def _search(client: MlflowClient, experiment_id: str) -> Iterator[MlflowRun]:
    token = None
    while True:
        page = client.search_runs([experiment_id], order_by=["attributes.start_time ASC"], page_token=token)
        yield from page
        if not (token := page.token):
            return


def _params(run: MlflowRun, everything: dict[str, MlflowRun]) -> dict[str, Any]:
    """A config's params are often logged only on the parent of its seeds."""
    parent = everything.get(run.data.tags.get(_PARENT, ""))
    logged = (parent.data.params if parent else {}) | run.data.params
    return {key: names.param_value(text) for key, text in sorted(logged.items())}


def _run(client: MlflowClient, run: MlflowRun, key: str, params: dict[str, Any], seed: str) -> Run:
    state = STATES.get(run.info.status.lower(), "finished")
    history = client.get_metric_history(run.info.run_id, key) if state != "failed" else []
    points = [(each.step, each.value) for each in sorted(history, key=lambda each: each.timestamp)]
    return Run(
        place=f"{run.info.run_name} ({run.info.run_id[:8]})",
        params=params or {"name": run.info.run_name},
        seed=params.get(seed),
        spare=run.data.tags.get("seedrace.spare") == "true",
        **outcome(points, state),
    )
