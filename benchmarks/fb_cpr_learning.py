"""Does FB-CPR learn? Trains one config of an example, and compares it with controls on held-out clips.

    python benchmarks/fb_cpr_learning.py g1_arms [--seeds 201 202 203] [--set agent.model.amp=true]

The default seeds were not used to choose any example's settings. Every seed must meet every target, or it
exits with status 1.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from seedrace.config.loading import load_sweep
from seedrace.trainers.fb_cpr.trainer import FbCprTrainer
from seedrace.trainers.interface import RunContext

EXAMPLES = Path(__file__).parents[1] / "tune_configs"


class Target(NamedTuple):
    """`metric` must be below `share` of `control`."""

    metric: str
    share: float
    control: str


class Case(NamedTuple):
    reg_coeff: float
    """One of those that the example searches."""
    cpu_seconds: int
    """The most that a seed may take."""
    targets: list[Target]


CASES = {
    "fb_cpr_arm": Case(
        0.05,
        180,
        [
            Target("emd", 0.75, "emd_standing_still"),
            Target("emd", 0.65, "emd_other_z"),
            Target("reward_random_z", 1 / 1.8, "reward"),
        ],
    ),
    "fb_cpr_six_links": Case(
        0.3, 1200, [Target("emd", 1, "emd_standing_still"), Target("emd", 1, "emd_other_z")]
    ),
    "g1_arms": Case(0.3, 1200, [Target("emd", 0.75, "emd_mean_pose"), Target("emd", 1, "emd_other_z")]),
}


def train(example: str, settings: list[str], seed: int, device: str) -> dict[str, float]:
    """The last evaluation, and the CPU seconds that the run took."""
    sweep = load_sweep(EXAMPLES / f"{example}.yaml", [f"params.{setting}" for setting in settings]).sweep
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        run = RunContext(seed=seed, iterations=sweep.iterations, folder=Path(folder), device=device)
        trainer = FbCprTrainer(FbCprTrainer.Params.model_validate(sweep.params_at({})), run)
        for _ in range(run.iterations):
            last = trainer.step()
        trainer.close()
    evaluation = {name.removeprefix("eval/"): value for name, value in last.items()}
    return evaluation | {"CPU seconds": time.process_time() - start}


def show(label: object, row: dict[str, float], columns: list[str]) -> None:
    print(f"{label:<6}" + "".join(f"{row[name]:>20.3f}" for name in columns), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("example", choices=CASES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    parser.add_argument("--set", nargs="+", default=[], metavar="PARAM=VALUE")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)

    reg_coeff, limit, targets = CASES[options.example]
    settings = [f"agent.train.reg_coeff={reg_coeff}", *options.set]
    named = [name for target in targets for name in (target.metric, target.control)]
    columns = [*dict.fromkeys(named), "CPU seconds"]
    print("seed  " + "".join(f"{name:>20}" for name in columns))
    rows = []
    for seed in options.seeds:
        rows.append(train(options.example, settings, seed, options.device))
        show(seed, rows[-1], columns)
    show("mean", {name: float(np.mean([row[name] for row in rows])) for name in columns}, columns)

    slowest = max(row["CPU seconds"] for row in rows)
    verdicts = {f"the slowest seed took {slowest:.0f} CPU seconds; the target is {limit}": slowest < limit}
    for metric, share, control in targets:
        worst = max(row[metric] / row[control] for row in rows)
        verdicts[f"{metric} is at most {worst:.2f} of {control}; the target is {share:.2f}"] = worst < share
    for text, met in verdicts.items():
        print(f"{'met' if met else 'MISSED':<7}{text}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
