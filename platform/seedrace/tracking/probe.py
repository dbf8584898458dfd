"""Trying an MLflow the way that a sweep's mirror uses it."""

import os
import time
import uuid

from seedrace import offline
from seedrace.scratch import scratch_folder
from seedrace.tracking.target import Target, client_settings, problem_text


def probe(uri: str | None, experiment: str) -> str:
    """Log a run with a metric and an artifact, see both arrive, and delete it. Returns what was done.

    With no `uri` and no MLFLOW_TRACKING_URI, a temporary store stands for the one in a sweep's folder.
    """
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
    with offline.variables(client_settings()), scratch_folder() as folder:
        from mlflow.exceptions import MlflowException

        from seedrace.tracking.tree import RunTree

        tree = RunTree(Target(uri or f"sqlite:///{folder}/mlflow.db", experiment), uuid.uuid4().hex)
        client = tree.client
        run_id = tree.create("doctor", "doctor", "doctor", None, time.time()).run_id
        try:
            client.log_metric(run_id, "doctor", 1)
            client.log_text(run_id, "seedrace doctor", "doctor.txt")
            if not (client.get_run(run_id).data.metrics and client.list_artifacts(run_id)):
                raise ValueError("a metric and an artifact were accepted, and are not both there")
            client.set_terminated(run_id)
        finally:
            try:
                client.delete_run(run_id)
                ending = "and deleted it"
            except MlflowException as error:  # MLflow's EDIT permission allows writing, but not deleting.
                ending = f"where it stays as 'doctor', since it could not be deleted: {problem_text(error)}"
    return f"logged a run with a metric and an artifact to {uri or 'an SQLite file'}, {ending}"
