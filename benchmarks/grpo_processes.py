"""Collection in two processes against one, on an environment that takes 10 ms of CPU a step.

They take turns, and the figure is the median ratio of wall times. It needs two idle cores.
"""

import argparse
import statistics
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np

STEP_SECONDS, TARGET = 0.01, 1.7


class Slow(gym.Wrapper):
    def __init__(self) -> None:
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action: np.ndarray) -> Any:
        until = time.thread_time() + STEP_SECONDS
        while time.thread_time() < until:
            pass
        return super().step(action)


def main() -> int:
    # Imported here, so that the processes that import `Slow` load no torch.
    from seedrace.trainers.grpo.collector import Start
    from seedrace.trainers.grpo.params import GrpoParams
    from seedrace.trainers.grpo.trainer import GrpoTrainer
    from seedrace.trainers.interface import RunContext

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    params = GrpoParams(env=f"{Path(__file__).stem}:Slow", max_steps=12)
    starts = [Start(seed) for seed in range(4) for _ in range(4)]
    seconds: dict[int, list[float]] = {1: [], 2: []}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        runs = {cpus: RunContext(seed=0, iterations=1, folder=folder, cpus=cpus) for cpus in seconds}
        trainers = {
            cpus: stack.enter_context(closing(GrpoTrainer(params, run))) for cpus, run in runs.items()
        }
        trainers[2].collector.play(starts[:2])  # Waits for the second process to start.
        for _ in range(rounds):
            played = []
            for cpus, trainer in trainers.items():
                began = time.perf_counter()
                episodes = trainer.collector.play(starts, trainer.noise, np.random.default_rng(0))
                seconds[cpus].append(time.perf_counter() - began)
                played.append([(episode.outcome, episode.outcome.digest) for episode in episodes])
            assert played[0] == played[1], "two processes played other episodes than one"
    for cpus, times in seconds.items():
        print(f"cpu: {cpus}  {len(starts) * 12 / statistics.median(times):.0f} steps a second")
    ratio = statistics.median(np.divide(seconds[1], seconds[2]))
    print(f"Two processes against one: {ratio:.2f} (target {TARGET}), with the same episodes")
    return int(ratio < TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
