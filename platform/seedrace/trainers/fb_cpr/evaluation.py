"""Zero-shot evaluation, each figure beside a control: FB-CPR's losses do not show progress.

It has simulators and random streams of its own, so it does not disturb training.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seedrace.envs.motion.interface import MOTION_GROUPS, Motion
from seedrace.trainers.fb_cpr.metrics import OBSERVED_ENTRIES, emd, tracking_metrics, whole_body_metrics
from seedrace.trainers.fb_cpr.params import EvaluationParams
from seedrace.trainers.fb_cpr.prompting import PromptableModel
from seedrace.trainers.fb_cpr.seeding import Stream, numpy_rng, torch_rng

EPISODES_PER_TASK = 8


@dataclass(frozen=True)
class Tracker:
    model: PromptableModel
    settings: EvaluationParams
    envs: int
    threads: int = 1

    def follow(
        self, motions: Sequence[Motion], prompts: Sequence[Motion], rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """From each motion's first frame, and for as long as it lasts, run the z of its prompt.

        Returns each robot's `qpos`, and the first entries of its observed `state`.
        """
        steps = np.arange(max(map(len, motions)) - 1)
        scripts = [self.model.motion(prompt, self.settings.window) for prompt in prompts]
        z = np.stack([script.take(steps, axis=0, mode="clip") for script in scripts], axis=1)
        qpos, qvel = np.stack([m.qpos[0] for m in motions]), np.stack([m.qvel[0] for m in motions])
        rollout = self.model.rollout(z, qpos, qvel, seed=rng, threads=self.threads)
        kept = [(frame["qpos"], frame["state"][:, :OBSERVED_ENTRIES].copy()) for frame in rollout]
        poses, states = (np.stack(part, axis=1) for part in zip(*kept, strict=True))
        return [(poses[i, : len(motion)], states[i, : len(motion)]) for i, motion in enumerate(motions)]

    def _chunks(self, clips: int) -> list[np.ndarray]:
        chunks = np.split(np.arange(clips), range(self.envs, clips, self.envs))
        return (
            [np.resize(c, self.envs) for c in chunks]
            if self.settings.include_results_from_all_envs
            else chunks
        )

    def per_clip(self, motions: Sequence[Motion], seed: int) -> dict[str, np.ndarray]:
        """Each metric for each clip, as the mean of its episodes."""
        rng, angles = numpy_rng(seed, Stream.TRACKING), self.model.robot.joint_angles
        episodes = defaultdict(list)
        for chunk in self._chunks(len(motions)) * self.settings.n_episodes_per_motion:
            dealt = [motions[index] for index in chunk]
            for index, motion, (qpos, state) in zip(
                chunk, dealt, self.follow(dealt, dealt, rng), strict=True
            ):
                wanted = motion.qpos[:, angles], motion.observation["state"]
                metrics = tracking_metrics(qpos[:, angles], wanted[0], state, wanted[1])
                episodes[index].append(metrics | whole_body_metrics(self.model.robot, qpos, motion.qpos))
        return {
            name: np.array([np.mean([one[name] for one in episodes[index]]) for index in range(len(motions))])
            for name in episodes[0][0]
        }

    def controls(self, motions: Sequence[Motion], seed: int) -> dict[str, float]:
        """The EMD of holding a clip's first pose or all clips' mean pose, and of another clip's prompt."""
        rng, angles = numpy_rng(seed, Stream.TRACKING), self.model.robot.joint_angles
        still = [np.linalg.norm(m.qpos[:, angles] - m.qpos[0, angles], axis=1).mean() for m in motions]
        mean_pose = np.concatenate([m.qpos[:, angles] for m in motions]).mean(axis=0)
        constant = [np.linalg.norm(m.qpos[:, angles] - mean_pose, axis=1).mean() for m in motions]
        controls = {"emd_standing_still": float(np.mean(still)), "emd_mean_pose": float(np.mean(constant))}
        if len(motions) > 1:
            others, misled = [*motions[1:], motions[0]], []
            for first in range(0, len(motions), self.envs):
                dealt, prompts = motions[first : first + self.envs], others[first : first + self.envs]
                for motion, (qpos, _) in zip(dealt, self.follow(dealt, prompts, rng), strict=True):
                    misled.append(emd(qpos[:, angles], motion.qpos[:, angles]))
            controls["emd_other_z"] = float(np.mean(misled))
        return controls


def task_rewards(model: PromptableModel, seed: int, threads: int = 1) -> dict[str, float]:
    """The mean reward a step on the robot's tasks: with each task's inferred z, and with random z."""
    robot, rng = model.robot, numpy_rng(seed, Stream.TASKS)
    inferred = np.repeat([model.reward(name) for name in robot.tasks], EPISODES_PER_TASK, axis=0)
    count = len(inferred)
    z = np.vstack([inferred, model.policy.random_z(count, torch_rng(rng, "cpu")).cpu().numpy()])
    qpos = np.tile(robot.task_starts(count, rng), (2, 1))
    script = np.broadcast_to(z, (robot.task_steps, *z.shape))
    _, *frames = model.rollout(
        script, qpos, np.zeros((len(z), robot.velocity_size)), seed=rng, threads=threads
    )

    def score(task: str, robots: slice) -> float:
        fields = ("qpos", "qvel", *MOTION_GROUPS)
        states = {name: np.concatenate([frame[name][robots] for frame in frames]) for name in fields}
        return float(robot.tasks[task](states).mean())

    by_task = {
        f"reward_{task}": score(task, slice(index * EPISODES_PER_TASK, (index + 1) * EPISODES_PER_TASK))
        for index, task in enumerate(robot.tasks)
    }
    at_random = [score(task, slice(count, None)) for task in robot.tasks]
    means = {"reward": np.mean(list(by_task.values())), "reward_random_z": np.mean(at_random)}
    return {name: float(value) for name, value in (means | by_task).items()}
