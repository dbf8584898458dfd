"""Kills the driver with SIGKILL at seeded moments, runs the same command again, and checks what is left."""

import argparse
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

SWEEP = {
    "trainer": "sleeper:Sleeper",
    "iterations": 10,
    "params": {"sleep": 0.04},
    "search": {"quality": {"grid": [5, 1, 6, 7, 8, 2]}},
    "seeds": {"start": 2, "max": 3},
    "checkpoint_every": "0.1s",
}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}


def start(folder: Path) -> subprocess.Popen[bytes]:
    (folder / "sweep.json").write_text(json.dumps(SWEEP))
    command = [sys.executable, "-m", "seedrace", "run", "sweep.json", "--out", "out", "--json"]
    return subprocess.Popen(
        command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def run(folder: Path) -> dict[str, Any] | None:
    """The result, or None if it failed."""
    driver = start(folder)
    printed, _ = driver.communicate()
    return json.loads(printed) if driver.returncode == 0 else None


def kill(folder: Path, events: int, delay: float) -> bool:
    """Kill a driver `delay` seconds after its journal has that many events. False if it ended first."""
    with start(folder) as driver:
        while len(journal(folder)) < events and driver.poll() is None:
            time.sleep(0.05)
        time.sleep(delay)
        driver.kill()
    return driver.returncode == -signal.SIGKILL


def kill_points(count: int, events: int, generator: random.Random) -> Iterator[tuple[int, float]]:
    """By progress and not by the clock, which would put most of them in Ray's start-up."""
    yield from ((0, generator.uniform(0, 1)), (1, generator.uniform(0, 3)), (1, generator.uniform(3, 6)))
    for part in range(count - 4):
        yield int(events * (part + generator.random()) / (count - 4)), generator.uniform(0, 0.3)
    yield events, generator.uniform(0, 0.1)  # During MLflow's last pass.


def journal(folder: Path) -> list[dict[str, Any]]:
    files = sorted(folder.glob("out/journal/*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def outcome(result: dict[str, Any]) -> list[Any]:
    runs = [run for config in result["configs"] for run in config["runs"]]
    return [
        result["leader"],
        result["verdict"],
        [(r["id"], r["state"], r["iterations"], r["score"]) for r in runs],
    ]


def faults(
    folder: Path, before: list[dict[str, Any]], result: dict[str, Any], expected: list[Any]
) -> Iterator[str]:
    after = journal(folder)
    if outcome(result) != expected:
        yield "the outcome differs from an undisturbed sweep's"
    judged = [(event["config"], event["rung"]) for event in after if event["kind"] == "judged"]
    if after[: len(before)] != before or len(set(judged)) < len(judged):
        yield "a decision did not stand"
    finished = [
        event["run"] for event in before if event["kind"] == "released" and event["state"] == "finished"
    ]
    if any(event["kind"] == "started" and event["run"] in finished for event in after[len(before) :]):
        yield "a finished run was repeated"
    with closing(sqlite3.connect(folder / "out/mlflow/mlflow.db")) as mlflow:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        expected = outcome(run(Path(name)) or sys.exit("The undisturbed sweep failed."))
        events = len(journal(Path(name)))

    whole = 0
    for point, delay in islice(kill_points(given.kills, events, random.Random(given.seed)), given.kills):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            while not kill(folder, point, delay):  # Its journal was a little shorter: try again, earlier.
                folder, point = Path(tempfile.mkdtemp(dir=name)), point - 3
            before = journal(folder)
            result = run(folder)
            found = list(faults(folder, before, result, expected)) if result else ["the second run failed"]
        whole += not found
        print(f"killed after {len(before):3} of {events} events: {'; '.join(found) or 'whole'}", flush=True)
    print(f"{whole} of {given.kills} ended whole")
    sys.exit(whole < given.kills)


if __name__ == "__main__":
    main()
