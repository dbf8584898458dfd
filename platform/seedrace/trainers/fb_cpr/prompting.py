"""A trained model, and the three ways to tell it what to do without further training."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from seedrace.envs.g1.robot import G1
from seedrace.envs.mjcf_robot import MjcfRobot
from seedrace.envs.motion.arrays import to_numpy
from seedrace.envs.motion.files import read_file
from seedrace.envs.motion.interface import Motion, RewardFunction, Robot
from seedrace.envs.motion.recording import Conventions, cut
from seedrace.errors import InputError, suggest
from seedrace.trainers import checkpoint
from seedrace.trainers.fb_cpr.environment import Environment
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.policy import Policy

MANIFEST = "fb_cpr.json"
OTHER_NETWORKS = "The checkpoint's networks differ from the params'. Restore the config it trained with."


class PromptableModel:
    """Arrays in and out are numpy. A z means something only to the model that made it."""

    def __init__(self, policy: Policy, robot: Robot, sample: Mapping[str, np.ndarray]) -> None:
        self.policy, self.robot = policy, robot
        self.sample = sample
        """Replay states for reward prompts: `qpos`, `qvel`, `state` and `privileged_state`."""

    @classmethod
    def load(cls, folder: str | Path, device: str = "cpu", *, simulator: str | None = None) -> Self:
        """From a checkpoint or an export. `rollout` uses `simulator`, or else the one that it trained in."""
        described, weights, sample = checkpoint.read_parts(
            manifest_in(Path(folder)), "config", "policy", "sample"
        )
        if simulator:
            described["env"]["simulator"] = simulator
        config = Params.model_validate(described)
        environment = Environment(config.env, min_frames=2)
        policy = load_policy(config, environment, weights, device)
        return cls(policy, environment.robot, {name: values.numpy() for name, values in sample.items()})

    def goal(self, qpos: np.ndarray) -> np.ndarray:
        """The z [d] for reaching a pose and resting in it."""
        pose = np.asarray(qpos, dtype=float)
        if pose.shape != (self.robot.position_size,):
            raise InputError(f"A goal is one qpos of {self.robot.position_size} values, not {pose.shape}.")
        still = self.robot.observe(pose[None], np.zeros((1, self.robot.velocity_size)))
        return self.policy.goal_z(self.policy.spaces.pack(still))[0].cpu().numpy()

    def motion(self, motion: Motion, window: int = 1) -> np.ndarray:
        """One z a step [frames - 1, d] for following a motion, each encoding the next `window` frames."""
        upcoming = self.policy.spaces.pack(motion.observation)[1:]
        return self.policy.tracking_z(upcoming, window).cpu().numpy()

    def reward(self, reward: RewardFunction | str, *, weighted: bool = True) -> np.ndarray:
        """The z [d] for a reward function of the `sample`, or for one of the robot's `tasks` by name."""
        if isinstance(reward, str):
            if reward not in self.robot.tasks:
                raise InputError(f"There is no task '{reward}'. {suggest(reward, self.robot.tasks)}")
            reward = self.robot.tasks[reward]
        if not self.sample:
            raise InputError("This model has no replay states to infer a reward from. Train it first.")
        values, count = np.array(reward(self.sample), dtype=np.float32), len(self.sample["qpos"])
        if values.shape != (count,) or not np.isfinite(values).all():
            raise InputError(f"A reward function must return {count} finite numbers, one for each state.")
        states = self.policy.spaces.pack(self.sample)
        return self.policy.reward_z(states, torch.from_numpy(values), weighted=weighted).cpu().numpy()

    def read_motion(
        self, path: str | Path, fps: float = 30, *, allow_pickle: bool = False, **conventions: Any
    ) -> Motion:
        """A file's one motion, whole. `conventions` are `quaternion`, `joint_order` and `height_offset`."""
        robot = self.robot
        if not isinstance(robot, G1 | MjcfRobot):
            raise InputError("A planar arm has no motion files. Use `robot.example_motions`.")
        recording, *others = read_file(
            Path(path), Path(path).stem, Conventions(robot.file_layout, fps, **conventions), allow_pickle
        )
        if others:
            raise InputError(f"{path} holds {1 + len(others)} motions. Give a file with one.")
        seconds = len(recording.qpos) / recording.fps
        whole = cut([robot.own_part(recording)], seconds, min_frames=2, control_rate=robot.control_rate)
        return robot.motions(whole)[0]

    def act(self, observation: Mapping[str, np.ndarray], z: np.ndarray) -> np.ndarray:
        """Actions [n, A] for raw observation groups, each [n, size], and a z [d] or [n, d].

        Only the actor's own groups are needed.
        """
        seen, sizes = self.policy.actor.select.groups, self.policy.spaces.groups
        for name in seen:
            if np.shape(observation.get(name, ()))[1:] != (sizes[name],):
                raise InputError(f"The actor needs the observation group '{name}', as [n, {sizes[name]}].")
        count = len(observation[seen[0]])
        groups = {
            name: observation[name] if name in seen else np.zeros((count, sizes[name])) for name in sizes
        }
        prompt = torch.tensor(z, dtype=torch.float32).expand(count, -1)
        return self.policy.act(self.policy.spaces.pack(groups), prompt).cpu().numpy()

    def rollout(
        self, z: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, *, seed: Any = 0, threads: int = 1
    ) -> Iterator[dict[str, np.ndarray]]:
        """Simulate n robots from `qpos` and `qvel`, with one of z [steps, n, d] or [steps, d] a step.

        Yields the first states and those after each step: `qpos`, `qvel` and the observation groups.
        """
        simulator = self.robot.simulator(
            len(qpos), np.random.default_rng(seed), threads, str(self.policy.device)
        )
        try:
            observation = simulator.reset(qpos, qvel)
            for step in range(len(z) + 1):
                fields = {"qpos": simulator.qpos, "qvel": simulator.qvel, **observation}
                state = {name: to_numpy(values).copy() for name, values in fields.items()}
                yield state
                if step < len(z):
                    observation = simulator.step(self.act(state, z[step])).observation
        finally:
            simulator.close()


def manifest_in(folder: Path) -> Path:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not an FB-CPR checkpoint or export: it has no {MANIFEST}.")
    return folder / MANIFEST


def load_policy(config: Params, environment: Environment, weights: Mapping[str, Any], device: str) -> Policy:
    policy = Policy(config.agent.model, environment.spaces)
    if shapes(weights) != shapes(policy.state_dict()):
        raise InputError(OTHER_NETWORKS)
    policy.load_state_dict(weights)
    return policy.to(device)


def shapes(state: Any) -> Any:
    """Nested mappings of tensors, with each tensor replaced by its shape."""
    return {name: shapes(part) for name, part in state.items()} if isinstance(state, Mapping) else state.shape
