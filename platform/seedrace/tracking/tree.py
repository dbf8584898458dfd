"""A sweep's nested runs in one MLflow, found again by their tags and so never made twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mlflow.entities import Metric, Param, Run, RunTag

from seedrace.errors import SeedraceError
from seedrace.tracking.client import writing_client
from seedrace.tracking.names import Names, shortened
from seedrace.tracking.target import Target

BATCH = 1000
"""MLflow's limit. It stores a batch whole or not at all."""


@dataclass
class Node:
    run_id: str
    artifact_uri: str
    status: str = "RUNNING"
    tags: dict[str, str] = field(default_factory=dict)
    params: set[str] = field(default_factory=set)
    steps: dict[str, int] = field(default_factory=dict)
    """The latest step that MLflow has of each metric."""


class RunTree:
    """Nodes are known by seedrace's ids: `sweep`, `c03`, `c03-s0`."""

    def __init__(self, target: Target, sweep_id: str) -> None:
        self.client = writing_client(target)
        self.experiment_id = self._experiment(target)
        self._sweep_id = sweep_id
        self._param_names = Names()
        query = f"tags.`seedrace.sweep` = '{sweep_id}'"
        existing = self.client.all_pages("search_runs", [self.experiment_id], query)
        self.nodes = {run.data.tags["seedrace.id"]: _node(run) for run in existing}

    def _experiment(self, target: Target) -> str:
        experiment = self.client.get_experiment_by_name(target.experiment)
        if experiment is None:
            artifacts = (target.database.parent / "artifacts").as_uri() if target.database else None
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(target.experiment, artifacts, kind)
        if experiment.lifecycle_stage != "active":
            raise SeedraceError(
                f"the experiment '{target.experiment}' was deleted. Restore it, or set tracking.experiment"
            )
        return str(experiment.experiment_id)

    def create(self, node_id: str, level: str, name: str, parent: Node | None, time: float) -> Node:
        tags = {"seedrace.sweep": self._sweep_id, "seedrace.id": node_id, "seedrace.level": level}
        tags |= {"mlflow.parentRunId": parent.run_id} if parent else {}
        run = self.client.create_run(self.experiment_id, int(time * 1000), tags, run_name=name[:250])
        self.nodes[node_id] = _node(run)
        return self.nodes[node_id]

    def log(self, node: Node, metrics: Sequence[Metric]) -> None:
        """Each metric's steps ascend. Those that MLflow has are left out, so it gets every step once."""
        new = [metric for metric in metrics if metric.step > node.steps.get(metric.key, -1)]
        for start in range(0, len(new), BATCH):
            self.client.log_batch(node.run_id, metrics=new[start : start + BATCH])
        node.steps.update((metric.key, metric.step) for metric in new)

    def describe(self, node: Node, params: Mapping[str, str], tags: Mapping[str, str | None]) -> None:
        """A tag that is None is removed."""
        named = {self._param_names[name]: shortened(value) for name, value in params.items()}
        new_params = [Param(name, value) for name, value in named.items() if name not in node.params]
        wanted = {name: shortened(value) for name, value in tags.items() if value is not None}
        new_tags = dict(wanted.items() - node.tags.items())
        for stale in (tags.keys() - wanted.keys()) & node.tags.keys():
            self.client.delete_tag(node.run_id, stale)
            del node.tags[stale]
        if new_params or new_tags:
            self.client.log_batch(
                node.run_id, params=new_params, tags=[RunTag(*tag) for tag in new_tags.items()]
            )
        node.params.update(named)
        node.tags.update(new_tags)

    def set_status(self, node: Node, status: str, time: float) -> None:
        if status == node.status:
            return
        if status == "RUNNING":
            self.client.update_run(node.run_id, status)
        else:
            self.client.set_terminated(node.run_id, status, int(time * 1000))
        node.status = status


def _node(run: Run) -> Node:
    steps = {metric.key: metric.step for metric in run.data.to_proto().metrics}
    info = run.info
    return Node(info.run_id, info.artifact_uri, info.status, dict(run.data.tags), set(run.data.params), steps)
