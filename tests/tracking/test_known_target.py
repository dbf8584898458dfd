import pytest

from seedrace.config.loading import load_sweep
from seedrace.results.model import MlflowLink
from seedrace.results.stored import write_link
from seedrace.storage.store import Store
from seedrace.sweeps.folders import open_record
from seedrace.sweeps.mlflow_views import known_target
from seedrace.sweeps.planning import plan_sweep

ELSEWHERE = "sqlite:////data/mlflow/mlflow.db"


@pytest.mark.parametrize("embedded", [False, True])
def test_a_store_that_was_named_stays_and_the_embedded_one_follows_the_folder(tmp_path, embedded):
    store = Store(tmp_path)
    file = load_sweep({"trainer": "toys:Toy", "iterations": 1})
    open_record(store, plan_sweep(file, starting=True))
    write_link(store, MlflowLink(uri=ELSEWHERE, embedded=embedded))
    assert known_target(store).uri == (f"sqlite:///{tmp_path}/mlflow/mlflow.db" if embedded else ELSEWHERE)
