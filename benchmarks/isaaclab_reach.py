"""Whether training halves the position error of Isaac-Reach-Franka on MuJoCo Menagerie's Panda.

Trains with the CPU example's params at one learning rate, on one thread and with no Ray. The untrained
and the trained policy then meet the same held-out starts and goals, with no action noise. The task
would end an episode on success, which favours a lucky moment, so here every error is taken after 4 seconds.
"""

import argparse
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from seedrace.config.loading import load_sweep
from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.trainer import IsaacLabPpoTrainer

SWEEP = Path(__file__).parents[1] / "tune_configs" / "isaaclab_reach_franka_cpu.yaml"
FRESH_SEEDS = [21, 22, 23]
"""The settings were chosen on other seeds."""
TARGET_RATIO = 0.5
TARGET_MINUTES = 30
ONE_GOAL = [
    "params.eval_episodes=128",
    "params.env.episode_length_s=4",
    "params.env.terminations.success=null",
    "params.env.rewards.success=null",
]


def trainer_of(settings: Sequence[str], rate: float, run: RunContext) -> closing[IsaacLabPpoTrainer]:
    params = load_sweep(SWEEP, settings).sweep.params_at({"learning_rate": rate})
    return closing(IsaacLabPpoTrainer(IsaacLabPpoTrainer.Params(**params), run))


def measure(seed: int, arguments: argparse.Namespace, folder: Path) -> tuple[float, float]:
    """The position error after training as a ratio to that before, and the CPU minutes of training."""
    iterations = arguments.iterations
    stops = {stop: folder / str(stop) for stop in sorted({0, *arguments.also_at, iterations})}
    began = time.process_time()
    run = RunContext(seed=seed, iterations=iterations, folder=folder)
    with trainer_of(arguments.set, arguments.rate, run) as trainer:
        for iteration in range(iterations + 1):
            if iteration > 0:
                trainer.step()
            if iteration in stops:
                stops[iteration].mkdir()
                trainer.save(stops[iteration])
    minutes = (time.process_time() - began) / 60

    errors = []
    run = RunContext(seed=seed, iterations=iterations, folder=folder, purpose="evaluate")
    with trainer_of([*arguments.set, *ONE_GOAL], arguments.rate, run) as trainer:
        for iteration, checkpoint in stops.items():
            trainer.load(checkpoint)
            result = trainer.evaluate(seed)
            errors.append(result["Metrics/ee_pose/position_error"])
            print(
                f"seed {seed}, iteration {iteration}: position error {errors[-1]:.3f} m, "
                f"orientation error {result['Metrics/ee_pose/orientation_error']:.2f} rad, "
                f"success {result['Metrics/success_rate']:.2f}",
                flush=True,
            )
    return errors[-1] / errors[0], minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=FRESH_SEEDS)
    parser.add_argument("--iterations", type=int, default=load_sweep(SWEEP).sweep.iterations)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--also-at", type=int, nargs="+", default=[], metavar="ITERATION")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as in seedrace run")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    missed = []
    for seed in arguments.seeds:
        with TemporaryDirectory() as folder:
            ratio, minutes = measure(seed, arguments, Path(folder))
        print(f"seed {seed}: {ratio:.2f} of the untrained error, in {minutes:.1f} CPU minutes", flush=True)
        if ratio > TARGET_RATIO or minutes > TARGET_MINUTES:
            missed.append(seed)
    if missed:
        raise SystemExit(f"Seeds {missed} did not halve the error within {TARGET_MINUTES} CPU minutes.")


if __name__ == "__main__":
    main()
