"""Whole process against whole process: seedrace, and Tune with its MLflowLoggerCallback.

24 runs x 20 iterations x 20 metrics, each iteration a 50 ms sleep, with every metric arriving in SQLite.
"""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from sleeper import METRICS, Sleeper

from seedrace import offline

CONFIGS, SEEDS, ITERATIONS = 8, 3, 20
HERE = Path(__file__).resolve().parent


def plain_tune(folder: Path) -> None:
    offline.set_variables(offline.ray_head(folder / "home") | offline.MLFLOW | {"RAY_ADDRESS": "local"})
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    def train(config: dict[str, int]) -> None:
        trainer = Sleeper(config, SimpleNamespace(seed=config["seed"]))
        for _ in range(ITERATIONS):
            tune.report(trainer.step())

    callback = MLflowLoggerCallback(f"sqlite:///{folder}/tune.db", experiment_name="overhead")
    space = {"quality": tune.grid_search(range(CONFIGS)), "seed": tune.grid_search(range(SEEDS))}
    settings = tune.RunConfig(storage_path=str(folder), callbacks=[callback], verbose=0)
    tune.Tuner(train, param_space=space, run_config=settings).fit()


def timed(name: str, arguments: list[str], folder: Path, database: str) -> float:
    began = time.perf_counter()
    with offline.variables({"PYTHONPATH": str(HERE)}):
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    seconds = time.perf_counter() - began
    with closing(sqlite3.connect(folder / database)) as connection:
        (arrived,) = connection.execute(
            "select count(*) from metrics where key glob 'metric*[0-9]'"
        ).fetchone()
    print(
        f"{name:<28} {seconds:6.1f} s, {arrived} of {CONFIGS * SEEDS * ITERATIONS * METRICS} values in MLflow"
    )
    return seconds


def main() -> None:
    sweep = {"trainer": "sleeper:Sleeper", "iterations": ITERATIONS, "seeds": SEEDS, "asha": False}
    sweep |= {
        "search": {"quality": {"grid": list(range(CONFIGS))}},
        "tracking": {"uri": "sqlite:///seedrace.db"},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sweep.json").write_text(json.dumps(sweep))
        ours = timed("seedrace", ["-m", "seedrace", "run", "sweep.json"], folder, "seedrace.db")
        theirs = timed("Tune + MLflowLoggerCallback", [str(HERE / "overhead.py"), name], folder, "tune.db")
    print(f"seedrace is {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    plain_tune(Path(sys.argv[1])) if sys.argv[1:] else main()
