"""What `check` and `run` find in the files and packages that an `env` block names."""

from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from seedrace.envs.g1.audit import penalty_shares
from seedrace.envs.g1.model import load_model, packaged_mjcf
from seedrace.envs.g1.options import require_installed
from seedrace.envs.g1.robot import G1
from seedrace.envs.mjcf_robot import MjcfRobot
from seedrace.envs.motion.audit import faults
from seedrace.envs.motion.files import is_pickle, motion_files
from seedrace.envs.motion.interface import RecordedRobot
from seedrace.envs.motion.recording import Recording, control_frames
from seedrace.errors import InputError, ParamError
from seedrace.trainers.fb_cpr.environment import Environment
from seedrace.trainers.fb_cpr.params import EnvParams
from seedrace.trainers.interface import Plan, SweepInfo

LISTED_FILES = 5
"""Of those with the same fault."""
LISTED_JOINTS = 3
_READING_KEYS = {
    *("name", "mjcf", "action_scale", "lafan_tail_path", "clip_seconds", "allow_pickle", "held_out_clips"),
    *(key for key in EnvParams.model_fields if key.startswith("motion_")),
}


class Inputs:
    """Adds its findings to `plan`. It reads each distinct case once."""

    def __init__(self, sweep: SweepInfo, plan: Plan) -> None:
        self._sweep, self._plan = sweep, plan
        self._has_model: dict[Path | None, bool] = {}
        self._clip_lengths: dict[tuple[str, int], list[int]] = {}

    def check(self, environment: Environment, path: str) -> list[int]:
        """The lengths of the training clips, or nothing if they are not on this machine."""
        env = environment.params
        if isinstance(environment.robot, G1):
            try:
                require_installed(env.simulator)
            except InputError as error:
                self._missing(f"{path}.simulator", str(error))
            if environment.mjcf not in self._has_model:
                self._has_model[environment.mjcf] = self._check_model(environment.mjcf, f"{path}.mjcf")
        if environment.motion_path is None:
            if isinstance(environment.robot, MjcfRobot) and (reason := environment.robot.why_no_examples()):
                raise ParamError(f"{path}.lafan_tail_path", f"{reason} Give its motion files.")
            return [environment.robot.example_frames]
        case = (env.model_dump_json(include=_READING_KEYS), environment.min_frames)
        if case not in self._clip_lengths:
            self._clip_lengths[case] = self._check_motions(env, path, environment, environment.motion_path)
        return self._clip_lengths[case]

    def _check_model(self, mjcf: Path | None, key: str) -> bool:
        try:
            path = mjcf or packaged_mjcf()
        except InputError as error:
            self._missing(key, str(error))
            return False
        if not path.is_file():
            self._missing(key, f"{path} is not on this machine. Give an MJCF file of the G1.")
            return False
        try:
            load_model(path)
        except InputError as error:
            raise ParamError(key, str(error)) from None
        return True

    def _check_motions(self, env: EnvParams, path: str, environment: Environment, source: Path) -> list[int]:
        key = f"{path}.lafan_tail_path"
        if not source.exists():
            pickled = " A pickle is read only with env.allow_pickle: true." if is_pickle(source) else ""
            advice = f"Give a folder of motion files, or null for generated clips.{pickled}"
            self._missing(key, f"{source} is not on this machine. {advice}")
            return []
        skipped: list[str] = []
        try:
            recordings = environment.recordings(skipped.append)
            clips, _ = environment.split(environment.cut(recordings))
        except InputError as error:
            raise ParamError(key, str(error)) from None
        for index, entry in enumerate(env.motion_files):
            if not any(fnmatch(name, entry.match) for name in motion_files(source)):
                raise ParamError(f"{path}.motion_files.{index}.match", f"No file in {source} matches it.")
        self._warn([f"Left out: {reason}" for reason in skipped])
        robot = environment.recorded
        if robot and self._has_model.get(environment.mjcf, True):
            self._audit(recordings, robot, source, path)
            self._note_reach(recordings, robot, source)
        lengths = [control_frames(len(clip.qpos), clip.fps, environment.robot.control_rate) for clip in clips]
        self._plan.estimate |= {"training_clips": len(lengths), "training_frames": sum(lengths)}
        return lengths

    def _audit(self, recordings: list[Recording], robot: RecordedRobot, source: Path, path: str) -> None:
        by_kind = defaultdict(list)
        for recording in recordings:
            for kind, fault in faults(recording, robot):
                by_kind[kind].append(f"{recording.source} {fault}")
        if misread := by_kind["order"]:
            rest = f" The same goes for {len(misread) - 1:,} more." if misread[1:] else ""
            advice = f"Set that, or for some files only, a `quaternion` under {path}.motion_files."
            raise ParamError(f"{path}.motion_quaternion", f"{misread[0]}{rest} {advice}")
        for alike in by_kind.values():
            self._warn(alike)
        if isinstance(robot, G1):
            shares = penalty_shares(recordings, robot.model, robot.skeleton)
            listed = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
            self._plan.notes.append(f"Frames of {source.name} that trip a penalty themselves: {listed}.")

    def _note_reach(self, recordings: list[Recording], robot: RecordedRobot, source: Path) -> None:
        low, high = robot.reach
        angles = np.concatenate([recording.qpos[:, robot.joint_angles] for recording in recordings])
        beyond = (angles < low) | (angles > high)
        if not beyond.any():
            return
        shares = beyond.mean(axis=0)
        worst = [joint for joint in (-shares).argsort()[:LISTED_JOINTS] if shares[joint]]
        listed = ", ".join(f"{robot.joints[joint]} {shares[joint]:.1%}" for joint in worst)
        bound = (
            f"env.action_scale: {robot.options.action_scale:g}" if isinstance(robot, G1) else "its ctrlrange"
        )
        self._plan.notes.append(
            f"{beyond.any(axis=1).mean():.1%} of the frames of {source.name} have a joint that no action can "
            f"reach with {bound}. Most often it is {listed}."
        )

    def _warn(self, alike: list[str]) -> None:
        listed, rest = alike[:LISTED_FILES], alike[LISTED_FILES:]
        if rest:
            listed[-1] += f" The same goes for {len(rest):,} more."
        self._plan.warnings += listed

    def _missing(self, key: str, problem: str) -> None:
        if self._sweep.starting:
            raise ParamError(key, problem)
        self._plan.warnings.append(f"{key}: {problem}")
