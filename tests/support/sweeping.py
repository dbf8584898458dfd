"""Driving the real command line, as a user would."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from seedrace.results.stored import read_status
from seedrace.storage.store import Store
from tests.support.servers import kill_tree, wait_until

SEEDRACE = [sys.executable, "-m", "seedrace"]
LOCAL = [sys.executable, "-P", str(Path(__file__).with_name("local.py"))]
"""The same command line with no Ray."""


def seedrace(*arguments, status=0, prefix=(), program=SEEDRACE, **options):
    done = subprocess.run(
        [*prefix, *program, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr + done.stdout
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(seedrace(*arguments, "--json", **options).stdout)


def runs_of(result):
    return {run["id"]: run for config in result["configs"] for run in config["runs"]}


class Sweep:
    """A sweep file with the toy trainers beside it. It has no MLflow unless `tracking` says so."""

    program = SEEDRACE

    def __init__(self, folder, env=None, out=None, **keys):
        self.folder, self.env = folder, env
        self.file, self.out, self.trace_file = (
            folder / "sweep.json",
            out or folder / "out",
            folder / "trace.jsonl",
        )
        self.keys = {"trainer": "toys:Toy", "iterations": 6, "tracking": False}
        shutil.copy(Path(__file__).parent / "user/toys.py", folder)
        self.change(**keys)

    def change(self, **keys):
        self.keys |= keys
        traced = {"trace": str(self.trace_file)} if self.keys["trainer"] != "toys:Recorded" else {}
        self.file.write_text(json.dumps(self.keys | {"params": traced | self.keys.get("params", {})}))

    def run(self, *arguments, **options):
        return as_json(
            "run", self.file, "--out", self.out, *arguments, env=self.env, program=self.program, **options
        )

    @contextmanager
    def started(self, *arguments):
        command = [*self.program, "run", self.file, "--out", self.out, "--json", *arguments]
        with (self.folder / "driver.log").open("a") as log:
            driver = subprocess.Popen(
                command, env=self.env, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        with driver:
            self.driver = driver
            try:
                yield driver
            finally:
                kill_tree(driver.pid)

    def wait_for(self, condition):
        """The first status that meets `condition`."""

        def met():
            assert self.driver.poll() is None, (self.folder / "driver.log").read_text()
            store = Store(self.out)
            result = read_status(store).model_dump() if store.read("status.json") else None
            return result if result and result["state"] == "running" and condition(result) else None

        return wait_until(met, "the sweep")

    def trace(self):
        return [json.loads(line) for line in self.trace_file.read_text().splitlines()]

    def repeats(self):
        """The (quality, seed, iteration) that were trained more than once."""
        counts = Counter(
            (line["quality"], line["seed"], line["iteration"]) for line in self.trace() if not line["rank"]
        )
        return {key for key, count in counts.items() if count > 1}


class LocalSweep(Sweep):
    """One that needs no Ray."""

    program = LOCAL


def mlflow_runs(link):
    """(a client, the sweep's runs by seedrace's id), having checked that none is there twice."""
    from mlflow import MlflowClient

    client = MlflowClient(link["uri"])
    found = client.search_runs([link["experiment_id"]])
    runs = {run.data.tags["seedrace.id"]: run for run in found}
    assert len(runs) == len(found)
    return client, runs


def assert_mirrored(result, link=None, metric="score"):
    """MLflow has one run for each seed that trained, with every step once, and none is left running."""
    client, mirrored = mlflow_runs(link or result["mlflow"])
    assert "RUNNING" not in {run.info.status for run in mirrored.values()}
    trained = {run_id: run for run_id, run in runs_of(result).items() if run["device"]}
    assert {
        key for key, run in mirrored.items() if run.data.tags["seedrace.level"] == "run"
    } == trained.keys()
    for run_id, run in trained.items():
        steps = sorted(each.step for each in client.get_metric_history(mirrored[run_id].info.run_id, metric))
        assert steps == list(range(1, run["iterations"] + 1)), run_id
