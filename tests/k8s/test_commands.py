"""The manifests' own commands, run on this machine: only names, ports and mount points are swapped."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import seedrace
from tests.support.k8s.manifests import (
    container,
    find,
    local_entrypoint,
    mounts,
    pods,
    program,
    start_flags,
    swapped,
)
from tests.support.servers import BIN, answers, free_port, offline_env, ray_head, serve

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("k8s-commands")]
ITERATIONS = 20  # Some seconds, so that a kill at the first checkpoint lands well before the end.
PASSWORD = f"{secrets.token_hex(8)}@:/%#"  # As awkward as can be for a URI.


def variables(pod):
    """The container's environment, as the kubelet would fill it in."""
    sources = {"secretKeyRef": PASSWORD, "fieldRef": "seedrace"}
    return {
        each["name"]: each["value"] if "value" in each else sources[next(iter(each["valueFrom"]))]
        for each in container(pod)["env"]
    }


@contextmanager
def postgres(port):
    """Set up as the official image does it, from the same variables."""
    pod = pods("services")["postgres"]
    given = variables(pod)
    env = {"PATH": os.environ["PATH"], "PGPORT": str(port), "PGPASSWORD": given["POSTGRES_PASSWORD"]}
    user = f"--username={given['POSTGRES_USER']}"
    checker, *flags = container(pod)["readinessProbe"]["exec"]["command"]
    probe = [program(checker), *flags]
    with tempfile.TemporaryDirectory() as name:  # Not tmp_path, which another user cannot enter.
        folder, unprivileged = Path(name), []
        if os.geteuid() == 0:  # PostgreSQL does not run as root.
            unprivileged = [program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
            shutil.chown(folder, 65534)
        (folder / "password").write_text(given["POSTGRES_PASSWORD"])
        initdb = [program("initdb"), "data", user, "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run([*unprivileged, *initdb], cwd=folder, env=env, check=True)
        server = [*unprivileged, program("postgres"), "-D", "data", "-h", "127.0.0.1", "-k", "", "-F"]
        log = folder / "postgres.log"
        with serve(server, env=env, log=log, ready=lambda: subprocess.call(probe, env=env) == 0) as process:
            subprocess.run(
                [program("createdb"), "--host=127.0.0.1", user, given["POSTGRES_DB"]], env=env, check=True
            )
            yield
            process.send_signal(signal.SIGINT)  # A kill would leave its shared memory behind.
            process.wait()


@dataclass
class Mlflow:
    url: str
    artifacts: Path

    def ask(self, path, body=None, method=None, **headers):
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        request = urllib.request.Request(f"{self.url}/api/2.0/{path}", data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return response.status, json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            return error.code, error.read()


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    pod, port, database = pods("services")["mlflow"], free_port(), free_port()
    [volume] = mounts(pod)
    swaps = {
        "--host=0.0.0.0": "--host=127.0.0.1",
        f"--port={container(pod)['ports'][0]['containerPort']}": f"--port={port}",
        "@postgres:5432/": f"@127.0.0.1:{database}/",
        f"={volume}": f"={folder}/artifacts",
        "$(NAMESPACE)": variables(pod)["NAMESPACE"],
    }
    command = swapped(container(pod)["command"], swaps)
    env, url = offline_env(folder / "home") | variables(pod), f"http://127.0.0.1:{port}"
    probe = url + container(pod)["readinessProbe"]["httpGet"]["path"]
    with postgres(database), serve(command, env=env, log=folder / "mlflow.log", ready=lambda: answers(probe)):
        yield Mlflow(url, folder / "artifacts")


def test_mlflow_answers_to_its_own_names_only(mlflow):
    def status(host, **headers):
        return mlflow.ask("mlflow/experiments/search", {"max_results": 1}, Host=host, **headers)[0]

    told = urlsplit(variables(pods("job")["head"])["MLFLOW_TRACKING_URI"])
    assert told.port == find("services", "Service", told.hostname)["spec"]["ports"][0]["port"]
    for host in (told.netloc, "mlflow.seedrace:5000", "mlflow.seedrace.svc.cluster.local:5000"):
        assert status(host) == 200
    assert (
        status("localhost:8080", Origin="http://localhost:8080") == 200
    )  # A browser, through a port-forward.
    assert status("mlflow.example.com:5000") == 403


def test_mlflow_keeps_artifacts_on_its_volume(mlflow):
    path = "mlflow-artifacts/artifacts/0/policy.json"
    assert mlflow.ask(path, {"weight": 3}, "PUT")[0] == 200
    assert json.loads((mlflow.artifacts / "0/policy.json").read_text()) == {"weight": 3}
    assert mlflow.ask(path) == (200, {"weight": 3})


def new_cluster(folder, *, jobs):
    """One node with the CPUs of a worker pod. It is killed at the end, as when the head is lost."""
    [workers] = find("job-cpu", "RayJob")["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    folder.mkdir()
    return ray_head(folder, *start_flags(workers), jobs=jobs)


def test_a_retry_of_the_job_on_a_new_cluster_resumes_the_sweep(mlflow, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url)
    command = local_entrypoint(
        "job-cpu", tmp_path, iterations=ITERATIONS, checkpoint_every="0.1s", resources={}
    )
    sweeps = tmp_path / "sweeps/sweeps"

    def submit(head):
        told = json.dumps({"env_vars": {"RAY_ADDRESS": head.address}})  # The operator tells every pod.
        return [
            BIN / "ray",
            "job",
            "submit",
            f"--address={head.dashboard}",
            f"--runtime-env-json={told}",
            "--",
            *command,
        ]

    def run():
        return seedrace.load(*sweeps.iterdir()).configs[0].runs[0]

    def has_a_checkpoint():
        return any(sweeps.glob("*/runs/*/checkpoints/*")) and run().checkpoint

    log = tmp_path / "job.log"
    # Only the retry goes through `ray job`, since its dashboard is ten more processes.
    with (
        new_cluster(tmp_path / "first", jobs=False) as head,
        serve(command, env=head.env | {"RAY_ADDRESS": head.address}, log=log, ready=has_a_checkpoint),
    ):
        pass
    before = run()

    with new_cluster(tmp_path / "second", jobs=True) as head:
        retry = subprocess.run(submit(head), env=head.env, capture_output=True, text=True)
    assert retry.returncode == 0, retry.stdout
    result, after = seedrace.load(*sweeps.iterdir()), run()
    assert 0 < before.iterations < after.iterations == ITERATIONS
    # A timing, which would change if the first iteration were trained again.
    assert after.first["perf/update_seconds"] == before.first["perf/update_seconds"]

    query = {"experiment_ids": [result.mlflow.experiment_id], "filter": "tags.`seedrace.level` = 'run'"}
    [logged] = mlflow.ask("mlflow/runs/search", query)[1]["runs"]
    assert logged["info"]["status"] == "FINISHED"
    assert {metric["key"]: metric["step"] for metric in logged["data"]["metrics"]}[
        result.metric
    ] == ITERATIONS
