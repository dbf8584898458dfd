"""Control steps per second of GRPO's collection on StackTwoBlocks, as a ratio to bare `mj_step`.

Every contender simulates the same episodes of a cloned policy with noise. Only the collector also pays for
the policy, and for steps simulated past an episode's end. All take turns, and figures are medians.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import mujoco
import numpy as np
import torch

from seedrace.config.loading import load_sweep
from seedrace.envs.stacking import arm, scene
from seedrace.envs.stacking.env import StackTwoBlocksEnv
from seedrace.envs.stacking.task import StackTwoBlocks
from seedrace.trainers.grpo.collector import Collector, Episode, Start
from seedrace.trainers.grpo.params import NOISE_FROM_SCRATCH, GrpoParams
from seedrace.trainers.grpo.trainer import GrpoTrainer
from seedrace.trainers.interface import RunContext

SWEEP = Path(__file__).parents[1] / "tune_configs" / "grpo_stack_blocks.yaml"
BARE, ONE, TWO, SYNC = "bare mj_step", "collector, 1 thread", "collector, 2 threads", "SyncVectorEnv"


def collector(trainer: GrpoTrainer, threads: int) -> Callable[[], list[Episode]]:
    params = trainer.params
    starts = [Start(seed) for seed in range(params.groups) for _ in range(params.group_size)]
    player = Collector(StackTwoBlocks(threads=threads), trainer.policy, params.num_envs)

    def collect() -> list[Episode]:
        torch.set_num_threads(threads)  # As in a run with that many CPUs.
        return player.play(starts, NOISE_FROM_SCRATCH, np.random.default_rng(0))

    return collect


def bare(episodes: list[Episode]) -> Callable[[], None]:
    """Physics alone. The controls are worked out beforehand."""
    task = StackTwoBlocks()
    task.reset([episode.start.seed for episode in episodes])
    model, data, poses = task.model, mujoco.MjData(task.model), task.poses()
    held = np.tile([0, 0, 0, 0, 1], 2)
    commands = [arm.follow(arm.HOME[None], np.vstack([held, episode.actions])[None]) for episode in episodes]
    controls = [arm.ramp(own, scene.SUBSTEPS).reshape(-1, model.nu) for own in commands]

    def simulate() -> None:
        ctrl = data.ctrl
        for pose, own in zip(poses, controls, strict=True):
            mujoco.mj_resetData(model, data)
            data.qpos[:] = pose
            for control in own:
                ctrl[:] = control
                mujoco.mj_step(model, data)

    return simulate


def synchronous(episodes: list[Episode]) -> tuple[Callable[[], None], int]:
    """Recorded actions, with no policy, for as long as the shortest episode. Also the number of steps."""
    envs = gym.vector.SyncVectorEnv([StackTwoBlocksEnv] * len(episodes))
    length = min(len(episode.actions) for episode in episodes)
    actions = np.stack([episode.actions[:length] for episode in episodes], axis=1)

    def simulate() -> None:
        envs.reset(seed=[episode.start.seed for episode in episodes])
        for action in actions:
            envs.step(action)

    return simulate, length * len(episodes)


def ratio(rates: dict[str, list[float]], name: str, baseline: str) -> float:
    return statistics.median(np.divide(rates[name], rates[baseline]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        run = RunContext(seed=0, iterations=2, folder=Path(folder), cache=Path(folder))
        trainer = GrpoTrainer(GrpoParams(**load_sweep(SWEEP).sweep.params_at({})), run)
        trainer.step()
    collect = partial(collector, trainer)
    episodes = collect(1)()
    steps = sum(len(episode.actions) for episode in episodes)
    contenders = {BARE: (bare(episodes), steps), ONE: (collect(1), steps), TWO: (collect(2), steps)}
    contenders[SYNC] = synchronous(episodes)

    # CPU time compares one thread with another even on a busy machine. Only wall time can show two threads.
    by_cpu: dict[str, list[float]] = {name: [] for name in contenders}
    by_wall: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (work, count) in contenders.items():
            cpu, wall = time.process_time(), time.perf_counter()
            work()
            by_cpu[name].append(count / (time.process_time() - cpu))
            by_wall[name].append(count / (time.perf_counter() - wall))

    print(f"{len(episodes)} episodes, {steps} control steps")
    print(f"{'':<22}{'steps/CPU s':>12}{'of bare':>9}{'steps/wall s':>14}")
    for name in contenders:
        cpu, wall = statistics.median(by_cpu[name]), statistics.median(by_wall[name])
        print(f"{name:<22}{cpu:>12,.0f}{ratio(by_cpu, name, BARE):>9.2f}{wall:>14,.0f}")
    efficiency, scaling = ratio(by_cpu, ONE, BARE), ratio(by_wall, TWO, ONE)
    print(f"One thread against bare: {efficiency:.2f} (target 0.75)")
    print(f"Two threads against one: {scaling:.2f} (target 1.5; needs two idle cores)")
    return int(efficiency < 0.75 or scaling < 1.5)


if __name__ == "__main__":
    raise SystemExit(main())
