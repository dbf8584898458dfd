"""Held-out success on StackTwoBlocks after cloning and after GRPO, from a sweep file's fixed params alone.

Runs one seed after another on one thread, with no Ray and an empty cloning cache. `fresh` is the final policy
on evaluation seeds that played no part in choosing the params.
"""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from seedrace.config.loading import load_sweep
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.trainer import GrpoTrainer
from seedrace.trainers.interface import RunContext

SWEEP = Path(__file__).parents[1] / "tune_configs" / "grpo_stack_blocks_camera.yaml"
FRESH_SEEDS = [301, 302, 303]
"""No example's params, and no default, were chosen on these. Tune on others."""
SUCCESS = ("bc/success", "eval/success")


def train(params: GrpoParams, iterations: int, seed: int) -> dict[str, float]:
    began = time.process_time()
    with TemporaryDirectory() as folder:
        run = RunContext(seed=seed, iterations=iterations, folder=Path(folder), cache=Path(folder))
        with closing(GrpoTrainer(params, run)) as trainer:
            reports = []
            for iteration in range(1, iterations + 1):
                reports.append(report := trainer.step())
                if held_out := {name: report[name] for name in SUCCESS if name in report}:
                    show(f"seed {seed}, iteration {iteration}", held_out)
            minutes = (time.process_time() - began) / 60
            fresh = trainer.evaluate(seed=1)["eval/success"]
    curve = [report["eval/success"] for report in reports if "eval/success" in report]
    return {
        "bc/success": reports[0]["bc/success"],
        "eval/success": curve[-1],
        "fresh": fresh,
        "noise": reports[0]["train/noise"],
        "mean of curve": statistics.mean(curve),
        "million steps": reports[-1]["train/env_steps"] / 1e6,
        "CPU minutes": minutes,
    }


def show(label: str, figures: dict[str, float]) -> None:
    print(f"{label}:", ", ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=SWEEP)
    parser.add_argument("--seeds", type=int, nargs="+", default=FRESH_SEEDS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as in seedrace run")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sweep = load_sweep(arguments.file, arguments.set).sweep
    runs = []
    for seed in arguments.seeds:
        runs.append(train(GrpoParams(**sweep.params_at({})), sweep.iterations, seed))
        show(f"seed {seed}", runs[-1])
    show("mean", {name: statistics.mean(run[name] for run in runs) for name in runs[0]})


if __name__ == "__main__":
    main()
