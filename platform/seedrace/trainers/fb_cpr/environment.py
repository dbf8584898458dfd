"""The robot and the motions that an `env` block describes."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from seedrace.envs.g1.clips import cut
from seedrace.envs.g1.files import Recording, read_recordings
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.robot import G1
from seedrace.envs.motion.interface import Motion, Robot
from seedrace.envs.planar_arm import PlanarArm, RedundantArm
from seedrace.errors import InputError
from seedrace.trainers.fb_cpr.networks import Spaces
from seedrace.trainers.fb_cpr.params import EnvParams

HELD_OUT_EXAMPLES = 16
ARMS = {arm.name: arm for arm in (PlanarArm, RedundantArm)}


class Environment:
    """Files are read on first use. `min_frames` is the shortest clip that is of use, at the control rate."""

    def __init__(self, env: EnvParams, min_frames: int, locate: Callable[[str], Path] = Path) -> None:
        self._env, self._min_frames = env, min_frames
        self.motion_path = locate(env.lafan_tail_path) if env.lafan_tail_path else None
        self.mjcf = locate(env.mjcf) if env.mjcf else None
        self.robot: Robot
        if env.name in ARMS:
            self.robot, self.motion_path, self.mjcf = ARMS[env.name](env.max_episode_length_s), None, None
        else:
            self.robot = G1(_options(env, self.mjcf), env.clip_seconds)
        self.spaces = Spaces(self.robot.groups, self.robot.action_size)
        usual = 0 if self.motion_path else HELD_OUT_EXAMPLES
        self.held_out_count = usual if env.held_out_clips is None else env.held_out_clips

    def read(self, path: Path) -> list[Recording]:
        recordings = read_recordings(path, self._env.motion_fps, allow_pickle=self._env.allow_pickle)
        return list(cut(recordings, self._env.clip_seconds, self._min_frames))

    @cached_property
    def split(self) -> tuple[list[Recording], list[Recording]]:
        """The files' clips for training, and those held out, which are spread evenly among them."""
        assert self.motion_path is not None
        clips = self.read(self.motion_path)
        if self.held_out_count >= len(clips):
            raise InputError(
                f"{self.motion_path} gives {len(clips)} clips, so holding {self.held_out_count} out "
                "leaves none to train on. Lower env.held_out_clips."
            )
        held = [index * len(clips) // self.held_out_count for index in range(self.held_out_count)]
        return [clip for index, clip in enumerate(clips) if index not in held], [clips[i] for i in held]

    @cached_property
    def training_motions(self) -> list[Motion]:
        """The same for every seed."""
        if self.motion_path and isinstance(self.robot, G1):
            return self.robot.motions(self.split[0])
        return self.robot.example_motions(self._env.example_clips, np.random.default_rng(0))

    def evaluation_motions(self, seed: int) -> list[Motion]:
        """Generated clips are new for each `seed`; those from files are always the same."""
        if not self.held_out_count:
            return self.training_motions
        if self.motion_path and isinstance(self.robot, G1):
            return self.robot.motions(self.split[1])
        return self.robot.example_motions(self.held_out_count, np.random.default_rng([seed, 1]))


def _options(env: EnvParams, mjcf: Path | None) -> G1Options:
    return G1Options(
        mjcf=mjcf,
        episode_seconds=env.max_episode_length_s or 10.0,
        noise=not env.disable_obs_noise,
        randomise=not env.disable_domain_randomization,
        lie_down_probability=env.lie_down_init_prob if env.lie_down_init else 0.0,
        action_range=env.normalize_action_to,
        action_scale=env.action_scale,
        root_height=env.root_height_obs,
        virtual_head=not env.make_config_g1env_compatible,
        last_action=env.include_last_action,
        history=env.include_history_actor,
        history_without_actions=env.include_history_noaction,
    )
