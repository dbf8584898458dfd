"""An exported policy in MLflow's model registry."""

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
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    model = client.create_logged_model(tree.experiment_id, name=run_id, source_run_id=source)
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    version = client.create_model_version(name, model.model_uri, run_id=source, model_id=model.model_id)
    return f"models:/{name}/{version.version}"
