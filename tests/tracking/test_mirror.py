"""The mirror against MLflow's real SQLite store."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import ENDPOINT_NOT_FOUND

from seedrace.errors import InputError, SeedraceError
from seedrace.results.stored import read_link, read_result
from seedrace.storage.header import read_header
from seedrace.storage.store import FolderGone, Store
from seedrace.sweeps import mlflow_views
from seedrace.tracking import client, links, sync_process
from seedrace.tracking.mirror import Mirror
from seedrace.tracking.server import serve
from seedrace.tracking.sync_process import SyncProcess
from seedrace.tracking.target import Target, mlflow_calls, target_of
from tests.support.recorded import drive, start
from tests.support.servers import wait_until
from tests.support.sweeping import assert_mirrored, mlflow_runs


@pytest.fixture
def store(tmp_path):
    start(store := Store(tmp_path / "out"), asha=False, search={"quality": {"grid": [1, 3]}})
    return store


@pytest.fixture
def target(store, new_database):
    new_database(store.local / "mlflow/mlflow.db")
    return target_of(store, read_header(store), None)


def test_the_ranking_metric_and_the_verdict_go_first_and_every_value_goes_once(store, target):
    drive(store, others=300)
    link = Mirror(store, target).catch_up(final=True, seconds=0)
    assert (link.complete, link.unsent) == (False, 4 * 4 * 300 - 1000)
    assert_mirrored(read_result(store).model_dump(), link.model_dump())

    link = Mirror(store, target).catch_up(final=True)
    mlflow, runs = mlflow_runs(link.model_dump())
    assert (link.complete, link.unsent, runs["sweep"].data.tags["seedrace.leader"]) == (True, 0, "c01")
    for run_id, name in (("c01-s0", "other0"), ("c01-s0", "other250"), ("c00-s1", "other299")):
        history = mlflow.get_metric_history(runs[run_id].info.run_id, name)
        assert [(each.step, each.value) for each in history] == [
            (step, step + int(name[5:]) / 4) for step in (1, 2, 3, 4)
        ]
    assert [runs[run_id].data.tags["seedrace.rank"] for run_id in ("c01-s1", "c00-s0")] == ["01", "02"]
    assert "quality" in runs["sweep"].data.tags["seedrace.effect.quality"]


def test_it_does_not_make_a_moved_folder_again(store, target, tmp_path):
    drive(store)
    (mirror := Mirror(store, target)).catch_up(final=False)
    store.local.rename(tmp_path / "moved")
    with pytest.raises(FolderGone):
        mirror.catch_up(final=True)
    assert not store.local.exists()


def test_artifacts_that_need_a_package_are_a_warning(store, target, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    client.writing_client(target).create_experiment("demo", "s3://bucket/artifacts")
    drive(store)
    assert mlflow_views.sync(store, target).complete
    assert "Install boto3" in read_result(store).warnings[-1]


def test_a_throttled_call_is_repeated_and_no_other_is(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0, 0))
    statuses = [429, 429, 503, 200]

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(statuses.pop(0))

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        target = Target(f"http://127.0.0.1:{server.server_port}", "demo")
        with pytest.raises(SeedraceError, match="503"), mlflow_calls(target):
            client.writing_client(target).get_run("id")
        server.shutdown()
    assert statuses == [200]


def test_a_server_without_logged_models_registers_a_runs_artifacts(store, target, tmp_path, monkeypatch):
    def as_2_x_does(*arguments, **keywords):
        raise MlflowException("404", ENDPOINT_NOT_FOUND)

    monkeypatch.setattr(MlflowClient, "create_logged_model", as_2_x_does)
    drive(store)
    (export := tmp_path / "export").mkdir()
    (export / "policy.json").write_text("{}")
    assert mlflow_views.register(store, None, "c01-s0", export, "walker") == "models:/walker/1"
    source = client.writing_client(target).get_model_version("walker", 1).source
    assert Path(source.removeprefix("file://"), "policy.json").exists()


def test_a_managed_mlflow_is_not_served():
    with pytest.raises(InputError, match="managed MLflow"):
        serve(Target("databricks", "demo"), None, print)


def test_the_view_folds_the_best_groups_that_fit_in_a_tag():
    _, view = links.shared_view("id", "return", [f"c{index} lr=0.001" for index in range(1000)])
    assert len(view) <= 5000
    assert next(iter(json.loads(view)["groupsExpanded"].items())) == (
        "param.seedrace.config.c0 lr=0.001",
        False,
    )


def mirrors():
    children = psutil.Process().children()
    return [each for each in children if each.status() != "zombie" and "sync_process" in str(each.cmdline())]


@pytest.mark.slow
def test_a_mirror_that_dies_is_restarted(store, target, monkeypatch):
    monkeypatch.setattr(sync_process, "LAST_PASS_SECONDS", 240)
    with SyncProcess(store, target) as process:
        wait_until(mirrors, "the mirror")[0].kill()
        drive(store)
        wait_until(lambda: read_link(store).url, "the second mirror")
        process.finish()
    assert read_link(store).complete and not mirrors()
    assert_mirrored(read_result(store).model_dump())


@pytest.mark.parametrize("ended_by", ["its time", "a stop"])
def test_a_mirror_that_hangs_does_not_hold_the_end(store, target, monkeypatch, ended_by):
    monkeypatch.setattr(sync_process, "LAST_PASS_SECONDS", 0.3 if ended_by == "its time" else 3600)
    monkeypatch.setattr(sync_process, "TELL_SECONDS", (0, 10))
    told = threading.Event()
    with SyncProcess(store, target) as process:
        wait_until(mirrors, "the mirror")[0].suspend()
        process.finish(lambda text: told.set(), lambda: ended_by == "a stop" and told.is_set())
    assert "`seedrace sync` sends" in read_result(store).warnings[-1] and not mirrors()
