import shutil

import pytest

from seedrace.tracking.client import writing_client
from seedrace.tracking.target import Target


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Puts an empty MLflow store at a path. It is a copy, since MLflow takes seconds to make one."""
    original = tmp_path_factory.mktemp("database") / "mlflow.db"
    writing_client(Target(f"sqlite:///{original}", "demo"))

    def copy_to(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, file)
        return f"sqlite:///{file}"

    return copy_to
