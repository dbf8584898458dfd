"""A store that is read keeps its bytes, and so does one that is refused."""

import json
import math
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import optuna
import pytest
import sqlalchemy
from alembic import command
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

import seedrace
from seedrace.errors import InputError, SeedraceError
from seedrace.storage.store import Store
from seedrace.sweeps import mlflow_views
from seedrace.tracking import client
from seedrace.tracking.probe import probe
from seedrace.tracking.readers import ClientReader, open_reader
from seedrace.tracking.server import serve
from seedrace.tracking.sync_process import SyncProcess
from seedrace.tracking.target import Target
from tests.support.recorded import drive, start
from tests.support.servers import free_port

MLFLOW_2_0 = "97727af70f4d"
"""A schema revision."""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def execute(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    """Made by MLflow's own migrations, up to an old one. Rate 1 scores 10 and 11, and rate 2 20 and 21."""
    file = tmp_path_factory.mktemp("older") / "mlflow.db"
    with sqlalchemy.create_engine(f"sqlite:///{file}").begin() as connection:
        Base.metadata.create_all(connection)
        config = _get_alembic_config(f"sqlite:///{file}")
        config.attributes["connection"] = connection
        command.upgrade(config, MLFLOW_2_0)
    script = "insert into experiments (experiment_id, name, lifecycle_stage) values (1, 'mine', 'active');"
    for score in (10, 11, 20, 21):
        script += f"""
            insert into runs (run_uuid, status, lifecycle_stage, experiment_id, user_id, start_time)
                values ('{score}', 'FINISHED', 'active', 1, 'me', 0);
            insert into params
                values ('rate', '{score // 10}', '{score}'), ('seed', '{score % 10}', '{score}');
        """
        for table in ("metrics", "latest_metrics"):
            script += f"""insert into {table} (key, value, timestamp, step, is_nan, run_uuid)
                values ('return', {score}, 0, 0, 0, '{score}');"""
    execute(file, script)
    return file


@pytest.fixture
def sweep(tmp_path):
    store = Store(tmp_path / "out")
    start(store, seeds=1, asha=False)
    drive(store)
    return store


def log_runs(mlflow):
    """Besides those of `older`, a run that was deleted, and a curve with odd values."""
    experiment = mlflow.create_experiment("mine")
    odd = [Metric("odd", math.nan, 2, 1), Metric("odd", 3, 1, 2), Metric("odd", 4, 3, 2)]
    for score in (10, 11, 20, 21, 30):
        run_id = mlflow.create_run(experiment, start_time=score).info.run_id
        params = [Param("rate", str(score // 10)), Param("seed", str(score % 10))]
        mlflow.log_batch(run_id, [Metric("return", score, 0, 0), *odd], params)
        mlflow.set_terminated(run_id)
    mlflow.delete_run(run_id)
    return experiment


def assert_ranked_and_unchanged(folder, uri):
    before = contents(folder)
    ranking = seedrace.compare(uri=uri, experiment="mine", metric="return")
    assert [(each.params, each.score) for each in ranking.configs] == [
        ({"rate": 2}, 20.5),
        ({"rate": 1}, 10.5),
    ]
    assert contents(folder) == before


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
@pytest.mark.parametrize("uri", ["sqlite:///my runs.db", "sqlite+pysqlite:///my%20runs.db?timeout=5"])
def test_compare_reads_an_older_database_as_it_is(older, tmp_path, monkeypatch, journal_mode, uri):
    monkeypatch.chdir(tmp_path)
    execute(shutil.copy(older, "my runs.db"), f"pragma journal_mode = {journal_mode}")
    assert_ranked_and_unchanged(tmp_path, uri)


def test_compare_adds_nothing_to_a_file_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as allowed:
        allowed.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        log_runs(MlflowClient((tmp_path / "mlruns").as_uri()))
    (tmp_path / "mlruns/.trash").rmdir()  # As in a checkout: git keeps no empty folder.
    for uri in ("mlruns", "file:mlruns", (tmp_path / "mlruns").as_uri()):
        assert_ranked_and_unchanged(tmp_path, uri)
    with pytest.raises(InputError, match="holds no MLflow experiment"):
        seedrace.compare(uri=".", metric="return")
    with pytest.raises(InputError, match="mlflow migrate-filestore"):
        probe("mlruns", "demo")


def test_the_tables_give_what_mlflows_own_client_gives(new_database, tmp_path):
    uri = new_database(tmp_path / "mlflow.db")
    experiment = log_runs(MlflowClient(uri))
    theirs = ClientReader(uri)
    with open_reader(Target(uri, "")) as ours:
        assert ours.experiments() == theirs.experiments()
        runs = ours.runs(experiment)
        assert runs == theirs.runs(experiment) and len(runs) == 4
        for reader in (ours, theirs):
            assert str(reader.curve(runs[0].id, "odd")) == "[(2, 3.0), (1, nan), (2, 4.0)]"


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("older", "older than .*`mlflow db upgrade sqlite:///"),
        ("newer", "newer than .*--upgrade mlflow"),
        ("optuna", "Optuna's database"),
        ("other", "not MLflow's"),
        ("text", "not an SQLite database"),
    ],
)
def test_every_writer_refuses_a_store_that_is_not_this_mlflows(older, sweep, tmp_path, kind, message):
    file = tmp_path / "theirs/store.db"
    file.parent.mkdir()
    target = Target(f"sqlite:///{file}", "demo")
    is_mlflows = kind in ("older", "newer")
    if is_mlflows:
        shutil.copy(older, file)
    if kind == "newer":
        execute(file, "update alembic_version set version_num = 'from_next_year'")
    elif kind == "optuna":
        optuna.create_study(storage=target.uri)
    elif kind == "other":
        execute(file, "create table runs (distance)")
    elif kind == "text":
        file.write_text("lr,return")
    before = contents(file.parent)
    commands = [
        SyncProcess(sweep, target).__enter__,
        lambda: mlflow_views.sync(sweep, target),
        lambda: mlflow_views.register(sweep, target.uri, "c00-s0", tmp_path, "walker"),
        lambda: probe(target.uri, "demo"),
        lambda: serve(target, free_port(), pytest.fail),
    ]
    if kind in ("other", "text"):  # It reads the rest.
        commands.append(lambda: seedrace.compare(uri=target.uri, metric="return"))
    for refused in commands:
        with pytest.raises(InputError, match=message):
            refused()
    assert contents(file.parent) == before


def test_a_store_whose_writer_was_killed_in_mid_write_is_caught_up(sweep):
    target = mlflow_views.known_target(sweep)
    mlflow_views.sync(sweep, target)
    dying_writer = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("pragma cache_size = 1")  # So that the write reaches the file before its commit.
database.executemany("insert into tags values (?, ?, 'run')", ((str(n), "x" * 4000) for n in range(99)))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", dying_writer, target.database], check=True)
    journal = target.database.with_name("mlflow.db-journal")
    assert journal.exists()
    mlflow_views.sync(sweep, target)
    assert not journal.exists()


def test_a_sweeps_own_older_store_is_upgraded_with_what_it_holds(older, sweep):
    target = mlflow_views.known_target(sweep)
    target.database.parent.mkdir()
    shutil.copy(older, target.database)
    assert mlflow_views.sync(sweep, target).complete
    assert len(MlflowClient(target.uri).search_runs(["1"])) == 4


def test_a_sweeps_own_damaged_store_can_be_deleted(sweep):
    sweep.write("mlflow/mlflow.db", b"damaged")
    with pytest.raises(SeedraceError, match="only a view: delete"):
        mlflow_views.sync(sweep, mlflow_views.known_target(sweep))


def test_the_artifacts_of_a_users_store_stay_where_they_are(new_database, tmp_path):
    target = Target(new_database(tmp_path / "mlflow/mlflow.db"), "demo")
    experiment = MlflowClient(target.uri).create_experiment("mine", "file:///mnt/mlflow/artifacts")
    location = client.writing_client(target).get_experiment(experiment).artifact_location
    assert location == "file:///mnt/mlflow/artifacts"


def test_doctor_passes_without_the_right_to_delete(new_database, tmp_path, monkeypatch):
    def forbidden(*arguments):
        raise MlflowException("Permission denied")

    uri = new_database(tmp_path / "mlflow.db")
    assert probe(uri, "demo").endswith("and deleted it")
    monkeypatch.setattr(MlflowClient, "delete_run", forbidden)
    assert probe(uri, "demo").endswith("could not be deleted: Permission denied")


def test_compare_waits_for_a_busy_server_and_not_for_a_closed_port(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0,) * 4)
    statuses = [429, 502, 503, 504, 200]

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status = statuses.pop(0)
            self.send_response(status)
            self.end_headers()
            found = {"experiments": [{"experiment_id": "1", "name": "reach"}]}
            self.wfile.write(json.dumps(found).encode() if status == 200 else b"busy")

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(InputError, match="Did you mean 'reach'"):
            seedrace.compare(uri=uri, experiment="reech", metric="return")
        server.shutdown()
    monkeypatch.setattr(client, "PAUSES", (3600,))
    monkeypatch.setattr(client.time, "sleep", pytest.fail)
    with pytest.raises(SeedraceError, match="Check that it is up"):
        seedrace.compare(uri=uri, metric="return")
