"""The robot and the motions that an `env` block describes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from seedrace.envs.g1.arms import G1Arms
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.robot import G1
from seedrace.envs.mjcf_robot import MjcfRobot
from seedrace.envs.motion.cache import cached_motions
from seedrace.envs.motion.files import motion_files, read_recordings
from seedrace.envs.motion.interface import Motion, RecordedRobot, Robot
from seedrace.envs.motion.recording import Conventions, Recording, cut
from seedrace.envs.planar_arm import PlanarArm, RedundantArm
from seedrace.errors import InputError
from seedrace.trainers.fb_cpr.networks import Spaces
from seedrace.trainers.fb_cpr.params import EnvParams
from seedrace.trainers.registry import import_object

Clip = TypeVar("Clip")

HELD_OUT_EXAMPLES = 16
G1_NAMES = ("g1", "humanoidverse_isaac")
ARMS = {arm.name: arm for arm in (PlanarArm, RedundantArm)}


def spread(total: int, count: int) -> list[int]:
    """`count` indices evenly spread over `total`, or all of them if there are fewer."""
    count = min(count, total)
    return [index * total // count for index in range(count)]


class Environment:
    """Files are read on first use. `min_frames` is the shortest clip that is of use, at the control rate."""

    def __init__(
        self, env: EnvParams, min_frames: int, locate: Callable[[str], Path] = Path, cache: Path | None = None
    ) -> None:
        self.params, self.min_frames, self._cache = env, min_frames, cache
        self.motion_path = locate(env.lafan_tail_path) if env.lafan_tail_path else None
        self.mjcf = locate(env.mjcf) if env.mjcf else None
        self.robot: Robot
        self.recorded: RecordedRobot | None = None
        """The robot, if it can learn from motion files."""
        if env.name in ARMS:
            self.robot, self.motion_path, self.mjcf = ARMS[env.name](env.max_episode_length_s), None, None
        elif env.name in G1_NAMES:
            self.robot = self.recorded = G1(_options(env, self.mjcf), env.clip_seconds)
        else:
            robot_class = _mjcf_robot(env.name, base=locate("."))
            self.robot = self.recorded = robot_class(env.max_episode_length_s, self.mjcf)
        self.spaces = Spaces(self.robot.groups, self.robot.action_size)
        usual = 0 if self.motion_path else HELD_OUT_EXAMPLES
        self.held_out_count = usual if env.held_out_clips is None else env.held_out_clips

    def conventions(self, file: str) -> Conventions:
        assert self.recorded is not None
        env = self.params
        found = Conventions(
            self.recorded.file_layout,
            env.motion_fps,
            env.motion_quaternion,
            env.motion_joint_order,
            env.motion_height_offset,
        )
        for entry in env.motion_files:
            if fnmatch(file, entry.match):
                found = replace(found, **entry.model_dump(exclude={"match"}, exclude_none=True))
        return found

    def recordings(self, skipped: Callable[[str], None] = lambda reason: None) -> list[Recording]:
        assert self.motion_path is not None
        assert self.recorded is not None
        read = read_recordings(
            self.motion_path, self.conventions, allow_pickle=self.params.allow_pickle, skipped=skipped
        )
        return [self.recorded.own_part(recording) for recording in read]

    def cut(self, recordings: list[Recording]) -> list[Recording]:
        return list(cut(recordings, self.params.clip_seconds, self.min_frames, self.robot.control_rate))

    def split(self, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
        """The files' clips for training, and those held out, which are spread evenly among them."""
        if self.held_out_count >= len(clips):
            raise InputError(
                f"{self.motion_path} gives {len(clips)} clips, so holding {self.held_out_count} out "
                "leaves none to train on. Lower env.held_out_clips."
            )
        held = spread(len(clips), self.held_out_count)
        return [clip for index, clip in enumerate(clips) if index not in held], [clips[i] for i in held]

    @cached_property
    def _file_motions(self) -> tuple[list[Motion], list[Motion]]:
        robot, env = self.recorded, self.params
        assert self.motion_path is not None
        assert robot is not None

        def build() -> list[Motion]:
            return robot.motions(self.cut(self.recordings()))

        if self._cache is None:
            return self.split(build())
        # Everything that the clips depend on. One pose's observation stands for the model and its options.
        probe = robot.observe(np.ones((1, robot.position_size)), np.ones((1, robot.velocity_size)))
        key = hashlib.sha256(probe["privileged_state"].tobytes())
        key.update(
            repr(
                (robot.joints, robot.control_rate, env.clip_seconds, env.allow_pickle, self.min_frames)
            ).encode()
        )
        for name, path in motion_files(self.motion_path).items():
            key.update(repr((name, self.conventions(name))).encode())
            with path.open("rb") as file:
                key.update(hashlib.file_digest(file, "sha256").digest())
        return self.split(cached_motions(self._cache / "motions", key.hexdigest()[:32], build))

    @cached_property
    def training_motions(self) -> list[Motion]:
        """The same for every seed."""
        if self.motion_path:
            return self._file_motions[0]
        return self.robot.example_motions(self.params.example_clips, np.random.default_rng(0))

    def evaluation_motions(self, seed: int, most: int | None = None) -> list[Motion]:
        """Generated clips are new for each `seed`; those from files are always the same."""
        if not self.held_out_count:
            motions = self.training_motions
        elif self.motion_path:
            motions = self._file_motions[1]
        else:
            motions = self.robot.example_motions(self.held_out_count, np.random.default_rng([seed, 1]))
        return [motions[index] for index in spread(len(motions), most or len(motions))]


class Environments:
    """Builds each distinct environment once, since that may compile a model."""

    def __init__(self, locate: Callable[[str], Path], cache: Path | None = None) -> None:
        self._locate, self._cache = locate, cache
        self._built: dict[tuple[str, int], Environment] = {}

    def of(self, env: EnvParams, min_frames: int) -> Environment:
        case = (env.model_dump_json(), min_frames)
        if case not in self._built:
            self._built[case] = Environment(env, min_frames, self._locate, self._cache)
        return self._built[case]


def _mjcf_robot(name: str, base: Path) -> type[MjcfRobot]:
    found = G1Arms if name == "g1_arms" else import_object(name, base)
    if not (isinstance(found, type) and issubclass(found, MjcfRobot)):
        raise InputError(f"'{name}' is not a robot. Derive it from seedrace.envs.mjcf_robot.MjcfRobot.")
    return found


def _options(env: EnvParams, mjcf: Path | None) -> G1Options:
    return G1Options(
        mjcf=mjcf,
        simulator=env.simulator,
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
