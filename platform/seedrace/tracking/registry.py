"""An exported policy in MLflow's model registry."""

import uuid
from pathlib import Path

from mlflow.exceptions import MlflowException

from seedrace.tracking.target import Target
from seedrace.tracking.tree import RunTree


def register(target: Target, sweep_id: str, run_id: str, folder: Path, name: str) -> str:
    """Returns the new version's `models:/` address."""
    tree = RunTree(target, sweep_id)
    client = tree.client
    source = tree.nodes[run_id].run_id if run_id in tree.nodes else None
    try:
        model = client.create_logged_model(tree.experiment_id, name=run_id, source_run_id=source)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        # A 2.x server has no logged models, and registers a run's artifacts.
        node, path = tree.nodes.get(run_id) or tree.nodes["sweep"], f"exports/{uuid.uuid4().hex[:8]}"
        client.log_artifacts(node.run_id, str(folder), path)
        files, source, model_id = f"{node.artifact_uri}/{path}", node.run_id, None
    else:
        client.log_model_artifacts(model.model_id, str(folder))
        client.finalize_logged_model(model.model_id, "READY")
        files, model_id = model.model_uri, model.model_id
    try:  # Last, so that a failed upload leaves no model without a version.
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    version = client.create_model_version(name, files, run_id=source, model_id=model_id)
    return f"models:/{name}/{version.version}"
