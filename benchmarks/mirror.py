"""Metric values that reach MLflow's SQLite store in a CPU second: the mirror's, and plain batches'."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

from seedrace.config.sweep import Sweep
from seedrace.race.events import Released, Reported, Session, Started
from seedrace.results.stored import read_link
from seedrace.storage.folder import start_folder
from seedrace.storage.header import Header, read_header
from seedrace.storage.journal import JournalWriter
from seedrace.storage.store import Store
from seedrace.tracking import sync_process
from seedrace.tracking.target import target_of


def recorded(folder: Path, metrics: int, iterations: int) -> Store:
    """A finished sweep of one run."""
    sweep = Sweep(name="bench", trainer="none", iterations=iterations, metric="m0", mode="max", seeds=1)
    store = Store(folder)
    start_folder(store, Header(id="0", created=0, sweep=sweep, configs=[{}], order=[0], base="."))
    journal = JournalWriter(store)
    journal.append(Started((0, 0), 0, 0, "CPU"))
    for step in range(1, iterations + 1):
        journal.append(Reported((0, 0), step, step, {f"m{n}": step * 0.37 + n for n in range(metrics)}))
    journal.append(Released((0, 0), "finished", iterations))
    journal.append(Session("finished", iterations))
    journal.flush()
    return store


def mirror_seconds(store: Store) -> float:
    """The CPU time of the mirror's process, from its start until MLflow has everything."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with sync_process.SyncProcess(store, target_of(store, read_header(store), None)) as process:
        process.finish()
    assert read_link(store).complete, read_link(store).problem
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def plain_seconds(folder: Path, metrics: int, iterations: int) -> float:
    """The same values through `log_batch`, in the order that they were reported."""
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    client = MlflowClient(f"sqlite:///{folder}/plain.db")
    run_id, began = client.create_run("0").info.run_id, time.process_time()
    steps = range(1, iterations + 1)
    client.log_batch(
        run_id, [Metric(f"m{n}", step * 0.37 + n, 0, step) for step in steps for n in range(metrics)]
    )
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--metrics", type=int, default=500)
    parser.add_argument("--iterations", type=int, default=200)
    given = parser.parse_args()
    sync_process.LAST_PASS_SECONDS = 3600
    values = given.metrics * given.iterations
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        start_up = min(mirror_seconds(recorded(folder / each, 1, 1)) for each in ("first", "second"))
        mirror = mirror_seconds(recorded(folder / "full", given.metrics, given.iterations)) - start_up
        plain = plain_seconds(folder, given.metrics, given.iterations)
    print(f"start-up: {start_up:.1f} CPU s")
    print(
        f"mirror: {values / mirror:,.0f} values a CPU second, {plain / mirror:.1f} times the plain batches'"
    )
    print(f"plain batches: {values / plain:,.0f}")


if __name__ == "__main__":
    main()
