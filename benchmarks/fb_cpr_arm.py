"""Does FB-CPR learn? Trains the fixed params of tune_configs/fb_cpr_arm.yaml, and compares with controls.

    python benchmarks/fb_cpr_arm.py [--amp] [--seeds 3] [--device cuda]

Exits with status 1 if a target is missed. With --device cuda it also turns on `compile` and `cudagraphs`.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from ruamel.yaml import YAML

from seedrace.trainers.fb_cpr.trainer import FbCprTrainer
from seedrace.trainers.interface import RunContext

SWEEP = Path(__file__).parents[1] / "tune_configs" / "fb_cpr_arm.yaml"
COLUMNS = ("emd", "emd_standing_still", "emd_other_z", "reward", "reward_random_z")


def train(seed: int, amp: bool, device: str) -> list[float]:
    sweep = YAML(typ="safe").load(SWEEP)
    sweep["params"]["agent"] |= {"compile": True, "cudagraphs": True}
    sweep["params"]["agent"]["model"]["amp"] = amp
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        run = RunContext(seed=seed, iterations=sweep["iterations"], folder=Path(folder), device=device)
        trainer = FbCprTrainer(FbCprTrainer.Params.model_validate(sweep["params"]), run)
        for _ in range(run.iterations):
            last = trainer.step()
        trainer.close()
    return [*(last[f"eval/{name}"] for name in COLUMNS), time.process_time() - start]


def show(label: str, values: list[float]) -> None:
    print(f"{label:<6}" + "".join(f"{value:>20.3f}" for value in values), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--amp", action="store_true", help="bfloat16")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)

    print("seed  " + "".join(f"{name:>20}" for name in (*COLUMNS, "CPU seconds")))
    rows = []
    for seed in range(options.seeds):
        rows.append(train(seed, options.amp, options.device))
        show(str(seed), rows[-1])
    means = np.mean(rows, axis=0).tolist()
    show("mean", means)
    emd, still, other, reward, random, _ = means
    slowest = max(row[-1] for row in rows)
    verdicts = {
        f"EMD / standing still = {emd / still:.2f}, target under 0.75": emd < 0.75 * still,
        f"EMD / another clip's z = {emd / other:.2f}, target under 0.65": emd < 0.65 * other,
        f"reward / random z = {reward / random:.2f}, target over 1.8": reward > 1.8 * random,
        f"slowest seed = {slowest:.0f} CPU seconds, target under 180": slowest < 180,
    }
    for text, met in verdicts.items():
        print(f"{'met' if met else 'MISSED':<7}{text}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
