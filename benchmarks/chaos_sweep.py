"""The small sweep that chaos.py disturbs, and the checks on what is left of it."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SWEEP = {
    "trainer": "sleeper:Sleeper",
    "iterations": 10,
    "params": {"sleep": 0.04},
    # Judged in their order of arrival, these configs would be dropped differently whenever one is held up.
    "search": {"quality": {"grid": list(range(1, 15))}},
    "seeds": {"start": 2, "max": 3},
    "checkpoint_every": "0.1s",
}
HANG_SECONDS = 900


class Fault(Exception):
    """The product did what it must not."""


@dataclass
class Trial:
    """A folder with the sweep in it, and the commands that a user would run there."""

    folder: Path
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    keys: dict[str, Any] = field(default_factory=dict)
    name: str = "out"

    @property
    def out(self) -> Path:
        return self.folder / self.name

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        """`seedrace run`, or another command."""
        (self.folder / "sweep.json").write_text(json.dumps(SWEEP | self.keys))
        shutil.copy(Path(__file__).with_name("sleeper.py"), self.folder)
        arguments = arguments or ("run", "sweep.json", "--out", self.name)
        with (self.folder / "stderr.log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "seedrace", *arguments, "--json"],
                cwd=self.folder,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def finish(self, process: subprocess.Popen[bytes]) -> dict[str, Any]:
        """What it printed, which is nothing if it was killed."""
        with process:
            try:
                printed, _ = process.communicate(timeout=HANG_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                raise Fault("it hung") from None
        if "Traceback" in (self.folder / "stderr.log").read_text():
            raise Fault("it printed a traceback")
        if not printed and process.returncode >= 0:
            raise Fault(f"it exited {process.returncode} with no JSON")
        return json.loads(printed or "{}")

    def run(self, *arguments: str) -> dict[str, Any]:
        return self.finish(self.start(*arguments))

    def reaches(self, driver: subprocess.Popen[bytes], events: int) -> bool:
        """Wait until the journal has that many events. False if the driver ended first."""
        deadline = time.monotonic() + HANG_SECONDS
        while len(self.journal()) < events and driver.poll() is None:
            if time.monotonic() > deadline:
                driver.kill()
                raise Fault("it hung")
            time.sleep(0.1)
        return driver.poll() is None

    def journal(self) -> list[dict[str, Any]]:
        files = sorted(self.out.glob("journal/*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def outcome(result: dict[str, Any]) -> list[Any]:
    if result.get("state") != "finished":
        raise Fault(f"it did not finish: {result.get('error') or result.get('state')}")
    runs = [run for config in result["configs"] for run in config["runs"]]
    return [
        result["leader"],
        result["verdict"],
        [(r["id"], r["state"], r["iterations"], r["score"]) for r in runs],
    ]


def faults(trial: Trial, before: list[dict[str, Any]], expected: list[Any]) -> Iterator[str]:
    """In the journal and in MLflow. `before` is the journal when the sweep was disturbed."""
    after = trial.journal()
    judged = [(event["config"], event["rung"]) for event in after if event["kind"] == "judged"]
    if after[: len(before)] != before or len(set(judged)) < len(judged):
        yield "a decision did not stand"
    finished = [
        event["run"] for event in before if event["kind"] == "released" and event["state"] == "finished"
    ]
    if any(event["kind"] == "started" and event["run"] in finished for event in after[len(before) :]):
        yield "a finished run was repeated"
    with closing(sqlite3.connect(trial.out / "mlflow/mlflow.db")) as mlflow:
        if mlflow.execute("select 1 from runs where status = 'RUNNING'").fetchall():
            yield "MLflow has a run left RUNNING"
        steps = "select tags.value, step from tags join metrics using (run_uuid) "
        steps += "where tags.key = 'seedrace.id' and metrics.key = 'metric0'"
        wanted = [
            (run_id, step + 1) for run_id, _, iterations, _ in expected[2] for step in range(iterations)
        ]
        (seeds,) = mlflow.execute(
            "select count(*) from tags where key = 'seedrace.level' and value = 'run'"
        ).fetchone()
        if sorted(mlflow.execute(steps)) != sorted(wanted) or seeds != len(expected[2]):
            yield "MLflow does not have one run a seed with every step once"
