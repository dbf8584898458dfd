"""Steps per second of the isaaclab_ppo trainer, as a ratio to one plain rsl_rl `learn`.

Both train the same seed in the same process, so iteration k is the same work each time. They take
turns, and each iteration counts with its fastest time over the rounds. Start-up is not timed.
"""

import argparse
import gc
import io
import json
import time
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from rsl_rl.algorithms import PPO

from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.trainer import IsaacLabPpoTrainer

TARGET = 0.97


def seconds(work: Callable[[], object], device: str) -> list[float]:
    """From each PPO update to the next: CPU seconds on a CPU, and wall seconds on a GPU."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    stamps, update = [], PPO.update

    def stamped(algorithm: PPO) -> dict:
        stamps.append(clock())
        return update(algorithm)

    gc.collect()
    with patch.object(PPO, "update", stamped):
        work()
    return [after - before for before, after in pairwise(stamps)]


def ours(args: argparse.Namespace, folder: Path) -> list[float]:
    params = IsaacLabPpoTrainer.Params(task=args.task, num_envs=args.num_envs, assets=args.assets)
    run = RunContext(seed=0, iterations=args.iterations, folder=folder, device=args.device)
    with closing(IsaacLabPpoTrainer(params, run)) as trainer:
        return seconds(lambda: [trainer.step() for _ in range(args.iterations)], args.device)


def plain(args: argparse.Namespace, folder: Path) -> list[float]:
    """As Isaac Lab's training script runs it, logging to TensorBoard."""
    import gymnasium
    from isaaclab.app import launch_simulation
    from isaaclab_rl import rsl_rl

    env_cfg, agent = configs(args)
    with launch_simulation(env_cfg, {}), gymnasium.make(args.task, cfg=env_cfg) as env:
        wrapped = rsl_rl.RslRlVecEnvWrapper(env, agent.clip_actions)
        runner = rsl_rl.create_rsl_rl_runner(wrapped, agent, str(folder))
        return seconds(partial(runner.learn, args.iterations, init_at_random_ep_len=True), args.device)


def configs(args: argparse.Namespace) -> tuple:
    from isaaclab_rl import rsl_rl
    from isaaclab_tasks.utils import resolve_task_config

    env_cfg, agent = resolve_task_config(args.task, "rsl_rl_cfg_entry_point", overrides=[])
    env_cfg.seed, env_cfg.scene.num_envs = 0, args.num_envs
    env_cfg.sim.device = agent.device = args.device
    return env_cfg, rsl_rl.handle_deprecated_rsl_rl_cfg(agent, rsl_rl.check_rsl_rl_version())


def measure(args: argparse.Namespace, folder: Path) -> dict:
    rounds: dict[Callable, list[list[float]]] = {ours: [], plain: []}
    for turn in range(args.rounds):
        # Ours goes first in the first round, so that Isaac Lab is imported with the chosen assets.
        for contender in (plain, ours) if turn % 2 else (ours, plain):
            rounds[contender].append(contender(args, folder))
    steps = args.num_envs * configs(args)[1].num_steps_per_env * (args.iterations - 1)
    own, theirs = (steps / sum(map(min, zip(*times, strict=True))) for times in rounds.values())
    return {
        "seedrace_steps_per_s": round(own),
        "rsl_rl_steps_per_s": round(theirs),
        "ratio": round(own / theirs, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="Isaac-Cartpole")
    parser.add_argument("--assets", default="offline")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--iterations", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        result = measure(args, Path(folder))
    print(json.dumps(result, indent=2))
    if (ratio := result["ratio"]) < TARGET:
        raise SystemExit(f"{ratio} of rsl_rl's speed is below the target of {TARGET}.")


if __name__ == "__main__":
    main()
