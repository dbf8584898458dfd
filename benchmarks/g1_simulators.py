"""Control steps a second of the G1 in each simulator, with observations and penalties, and its drift.

    python benchmarks/g1_simulators.py [--envs 64] [--device cuda:0] [--simulators mujoco warp isaaclab]

The robots are randomised, and stand for 0.4 s. Times are CPU seconds of one thread, or wall seconds on a GPU.
The drift is from the first simulator named: the most in any entry of qpos, and in the pelvis's position.
"""

import argparse
import sys
import time
from contextlib import closing, redirect_stdout

import numpy as np
import torch

from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.robot import G1
from seedrace.envs.motion.arrays import to_numpy

STEPS = 20


def stand(name: str, envs: int, device: str) -> tuple[float, np.ndarray]:
    """The seconds that it took, and the last `qpos`."""
    robot, clock = G1(G1Options(simulator=name)), time.process_time if device == "cpu" else time.perf_counter
    start = robot.task_starts(envs, np.random.default_rng(1)), np.zeros((envs, robot.velocity_size))
    actions = np.zeros((envs, robot.action_size), dtype=np.float32)
    with closing(robot.simulator(envs, np.random.default_rng(0), 1, device)) as simulator:
        for steps in (2, STEPS):  # The first round builds the scene and loads the kernels.
            simulator.reset(*start)
            began = clock()
            for _ in range(steps):
                simulator.step(actions)
            qpos = to_numpy(simulator.qpos).copy()
        return clock() - began, qpos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--envs", type=int, default=64)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--simulators", nargs="+", default=["mujoco", "warp", "isaaclab"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    with redirect_stdout(sys.stderr):
        results = {name: stand(name, options.envs, options.device) for name in options.simulators}
    baseline, expected = results[options.simulators[0]]
    print(
        f"| simulator | steps a second | speed against {options.simulators[0]} | qpos drift | pelvis drift |"
    )
    print("|---" * 5 + "|")
    for name, (seconds, qpos) in results.items():
        drift, pelvis = np.abs(qpos - expected).max(), np.linalg.norm((qpos - expected)[:, :3], axis=1).max()
        speed = f"{STEPS * options.envs / seconds:,.0f} | {baseline / seconds:.2f}"
        print(f"| {name} | {speed} | {drift:.1e} | {1000 * pelvis:.2f} mm |")


if __name__ == "__main__":
    main()
