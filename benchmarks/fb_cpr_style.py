"""Does the discriminator help? Trains the redundant arm with `reg_coeff` at 0, its default and more.

    python benchmarks/fb_cpr_style.py [--seeds 3] [--reg-coeff 0 0.05 0.5]

Every other param is that of tune_configs/fb_cpr_arm.yaml. "off style" is the deviation among the five outer
joints, in rad, while the policy follows the reward prompts, which ask only for a place of the tip.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from ruamel.yaml import YAML

from seedrace.trainers.fb_cpr.prompting import PromptableModel
from seedrace.trainers.fb_cpr.trainer import FbCprTrainer
from seedrace.trainers.interface import RunContext

SWEEP = Path(__file__).parents[1] / "tune_configs" / "fb_cpr_arm.yaml"
METRICS = ("emd", "emd_standing_still", "reward", "reward_random_z")
EPISODES_PER_TASK = 8


def off_style(model: PromptableModel) -> float:
    robot = model.robot
    z = np.repeat([model.reward(task) for task in robot.tasks], EPISODES_PER_TASK, axis=0)
    starts = robot.task_starts(len(z), np.random.default_rng(0))
    states = model.rollout(np.tile(z, (robot.task_steps, 1, 1)), starts, np.zeros_like(starts))
    return float(np.mean([state["qpos"][:, 1:].std(axis=1) for state in states]))


def train(reg_coeff: float, seed: int) -> list[float]:
    params = YAML(typ="safe").load(SWEEP)["params"]
    params["env"]["name"] = "redundant_arm"
    params["agent"]["train"]["reg_coeff"] = reg_coeff
    params["eval_every_steps"] = params["num_env_steps"]
    with tempfile.TemporaryDirectory() as folder:
        run = RunContext(seed=seed, iterations=1, folder=Path(folder))
        trainer = FbCprTrainer(FbCprTrainer.Params.model_validate(params), run)
        metrics = trainer.step()
        row = [*(metrics[f"eval/{name}"] for name in METRICS), off_style(trainer.model)]
        trainer.close()
    return row


def show(reg_coeff: float, seed: int | str, values: list[float]) -> None:
    print(f"{reg_coeff:<10g}{seed:<5}" + "".join(f"{value:>20.3f}" for value in values), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--reg-coeff", type=float, nargs="+", default=[0, 0.05, 0.5])
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("reg_coeff seed " + "".join(f"{name:>20}" for name in (*METRICS, "off style")))
    for reg_coeff in options.reg_coeff:
        rows = []
        for seed in range(options.seeds):
            rows.append(train(reg_coeff, seed))
            show(reg_coeff, seed, rows[-1])
        show(reg_coeff, "mean", np.mean(rows, axis=0).tolist())


if __name__ == "__main__":
    main()
