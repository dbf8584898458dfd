"""Reading any MLflow experiment, for `compare`."""

import logging
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities import Experiment as MlflowExperiment
from mlflow.entities import Run as MlflowRun

from seedrace.errors import InputError, suggest


class Experiment:
    def __init__(self, uri: str, name: str | None) -> None:
        """`name` may be an experiment's id, or None if there is only one."""
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._client = MlflowClient(uri)
        found = _find(self._client, name)
        self._id: str = found.experiment_id
        self.name: str = found.name

    def runs(self) -> Iterator[MlflowRun]:
        """Oldest first."""
        token = None
        while True:
            page = self._client.search_runs(
                [self._id], order_by=["attributes.start_time ASC"], page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def curve(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        """(step, value), in the order in which they were logged."""
        history = self._client.get_metric_history(run_id, metric)
        return [(each.step, each.value) for each in sorted(history, key=lambda each: each.timestamp)]


def _find(client: MlflowClient, name: str | None) -> MlflowExperiment:
    if name and (named := client.get_experiment_by_name(name)):
        return named
    others = client.search_experiments()
    own = [each for each in others if each.name != "Default"] or others
    chosen = [each for each in others if each.experiment_id == name] if name else own
    if len(chosen) != 1:
        problem = f"MLflow has no experiment '{name}'." if name else "Name an experiment with --experiment."
        raise InputError(f"{problem} {suggest(name or '', [each.name for each in others])}")
    return chosen[0]
