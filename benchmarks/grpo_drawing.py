"""Camera collection with `execute: 8`: drawing on demand against drawing at every step.

The environment is Gymnasium's Pusher under its AddRenderObservation. The baseline has one more wrapper around
that, which does nothing but may read the frames. They take turns, and the figure is a ratio of CPU times.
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

from seedrace.trainers.grpo.collector import Start
from seedrace.trainers.grpo.params import NOISE_FROM_SCRATCH, GrpoParams
from seedrace.trainers.grpo.trainer import GrpoTrainer
from seedrace.trainers.interface import RunContext

STEPS, PIXELS, TARGET = 48, 96, 4.0


def pusher(on_demand: bool) -> gym.Env:
    # Gymnasium would otherwise aim the camera by a first reset that has no seed.
    view: dict[str, Any] = {"default_camera_config": {"distance": 3.0, "lookat": np.zeros(3)}}
    env = gym.make("Pusher-v5", render_mode="rgb_array", width=PIXELS, height=PIXELS, **view)
    env = gym.wrappers.AddRenderObservation(env, render_only=False)
    return env if on_demand else gym.Wrapper(env)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for seed in range(parser.parse_args().seeds):
        played = []
        for on_demand, times in seconds.items():
            params = GrpoParams(
                env=f"{Path(__file__).stem}:pusher",
                env_kwargs={"on_demand": on_demand},
                max_steps=STEPS,
                num_envs=1,
                chunk=8,
                execute=8,
            )
            with ExitStack() as stack:
                run = RunContext(
                    seed=seed, iterations=1, folder=Path(stack.enter_context(TemporaryDirectory()))
                )
                collector = stack.enter_context(closing(GrpoTrainer(params, run))).collector
                began = time.process_time()
                (episode,) = collector.play([Start(seed)], NOISE_FROM_SCRATCH, np.random.default_rng(seed))
                times.append(time.process_time() - began)
            played.append((episode.actions.tolist(), episode.outcome, episode.outcome.digest))
        assert played[0] == played[1], "drawing on demand played another episode"
    for on_demand, times in seconds.items():
        label = "on demand " if on_demand else "every step"
        print(f"{label}  {STEPS / statistics.median(times):.0f} steps per CPU second")
    ratios = np.divide(seconds[False], seconds[True])
    listed = ", ".join(f"{ratio:.1f}" for ratio in ratios)
    print(f"On demand against every step, by seed: {listed} (target {TARGET:g}), with the same episodes")
    return int(ratios.min() < TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
