"""Whether a policy that was saved in one joint order acts the same when it is loaded in another.

A briefly trained H1 policy plays the same held-out episodes before it is saved and after it is loaded, and
each joint's angles are compared by name. The control loads the same weights without the stored names, which
must move the robot differently. Both orders run on Newton's physics, so nothing but the order differs.
"""

import argparse
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.checkpoint import FILE
from seedrace.trainers.isaaclab_ppo.trainer import IsaacLabPpoTrainer

FRESH_SEEDS = [11, 12, 13]
ITERATIONS = 2
SAME = 1e-5
DIFFERENT = 0.1
"""Both in rad."""


def h1_trainer(order: str, seed: int, folder: Path) -> closing[IsaacLabPpoTrainer]:
    params = IsaacLabPpoTrainer.Params(
        task="Isaac-Velocity-Flat-H1",
        assets="menagerie",
        num_envs=8,
        eval_episodes=8,
        env={"episode_length_s": 0.5, "scene": {"robot": {"joint_ordering": order}}},
    )
    return closing(IsaacLabPpoTrainer(params, RunContext(seed=seed, iterations=ITERATIONS, folder=folder)))


def angles(trainer: IsaacLabPpoTrainer, seed: int) -> torch.Tensor:
    """[steps, episodes, joints] of an evaluation, with the joints sorted by name."""
    from isaaclab_rl.rsl_rl import RslRlVecEnvWrapper

    frames, step = [], RslRlVecEnvWrapper.step

    def record_and_step(env: RslRlVecEnvWrapper, actions: torch.Tensor) -> Any:
        robot = env.unwrapped.scene["robot"]
        by_name = [robot.joint_names.index(name) for name in sorted(robot.joint_names)]
        frames.append(robot.data.joint_pos.torch[:, by_name])
        return step(env, actions)

    with patch.object(RslRlVecEnvWrapper, "step", record_and_step):
        trainer.evaluate(seed)
    return torch.stack(frames)


def copy_without_names(folder: Path) -> Path:
    stored = torch.load(folder / FILE, weights_only=True)
    del stored["infos"]["joints"], stored["infos"]["bodies"]
    nameless = folder / "nameless"
    nameless.mkdir()
    torch.save(stored, nameless / FILE)
    return nameless


def measure(saved_in: str, loaded_in: str, seed: int, folder: Path) -> tuple[float, float]:
    """The largest difference of a joint's angle, with the stored names and without them."""
    with h1_trainer(saved_in, seed, folder) as trainer:
        for _ in range(ITERATIONS):
            trainer.step()
        trainer.save(folder)
        expected = angles(trainer, seed)

    def difference(checkpoint: Path) -> float:
        with h1_trainer(loaded_in, seed, folder) as trainer:
            trainer.load(checkpoint)
            return (angles(trainer, seed) - expected).abs().max().item()

    return difference(folder), difference(copy_without_names(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=FRESH_SEEDS)
    torch.set_num_threads(1)
    passed = True
    for seed in parser.parse_args().seeds:
        for saved_in, loaded_in in (("physx", "mjwarp"), ("mjwarp", "physx")):
            with TemporaryDirectory() as folder:
                named, nameless = measure(saved_in, loaded_in, seed, Path(folder))
            print(
                f"seed {seed}, saved in the {saved_in} order and loaded in the {loaded_in} order: "
                f"joints differ by up to {named:.2g} rad, and by {nameless:.2g} rad without the names",
                flush=True,
            )
            passed &= named < SAME and nameless > DIFFERENT
    if not passed:
        raise SystemExit(f"With names it must be below {SAME} rad, and without them above {DIFFERENT} rad.")


if __name__ == "__main__":
    main()
