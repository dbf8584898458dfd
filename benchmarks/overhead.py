"""Whole process against whole process: seedrace, and stock Tune with and without its MLflowLoggerCallback.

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
SWEEP = {
    "trainer": "sleeper:Sleeper",
    "iterations": ITERATIONS,
    "seeds": SEEDS,
    "asha": False,
    "search": {"quality": {"grid": list(range(CONFIGS))}},
}
RIVALS = {
    "Tune, MLflow": ["mlflow"],
    "Tune, MLflow, reuse_actors": ["mlflow", "reuse"],
    "Tune, reuse_actors": ["reuse"],
}
HERE = Path(__file__).resolve().parent


def plain_tune(folder: Path, *options: str) -> None:
    offline.set_variables(offline.ray_head(folder / "home") | offline.MLFLOW | {"RAY_ADDRESS": "local"})
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    def train(config: dict[str, int]) -> None:
        trainer = Sleeper(config, SimpleNamespace(seed=config["seed"]))
        for _ in range(ITERATIONS):
            tune.report(trainer.step())

    callback = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="overhead")
    space = {"quality": tune.grid_search(range(CONFIGS)), "seed": tune.grid_search(range(SEEDS))}
    settings = tune.RunConfig(
        storage_path=str(folder), callbacks=[callback] * ("mlflow" in options), verbose=0
    )
    reuse = tune.TuneConfig(reuse_actors="reuse" in options)
    tune.Tuner(train, param_space=space, tune_config=reuse, run_config=settings).fit()


def timed(name: str, arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder, offline.variables({"PYTHONPATH": str(HERE)}):
        Path(folder, "sweep.json").write_text(
            json.dumps(SWEEP | {"tracking": {"uri": "sqlite:///mlflow.db"}})
        )
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        seconds, arrived = time.perf_counter() - began, 0
        if (database := Path(folder, "mlflow.db")).exists():
            with closing(sqlite3.connect(database)) as connection:
                query = "select count(*) from metrics where key glob 'metric*[0-9]'"
                (arrived,) = connection.execute(query).fetchone()
    print(
        f"{name:<28} {seconds:6.1f} s, {arrived} of {CONFIGS * SEEDS * ITERATIONS * METRICS} values in MLflow"
    )
    return seconds


def main() -> None:
    ours = timed("seedrace", ["-m", "seedrace", "run", "sweep.json"])
    for name, options in RIVALS.items():
        print(f"  {timed(name, [str(HERE / 'overhead.py'), *options]) / ours:.2f} times seedrace's time")


if __name__ == "__main__":
    plain_tune(Path.cwd(), *sys.argv[1:]) if sys.argv[1:] else main()
