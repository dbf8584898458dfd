"""From recorded poses to clips at the control rate, with velocities and observations."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation, Slerp

from seedrace.envs.g1.joints import CONTROL_RATE
from seedrace.envs.g1.kinematics import Skeleton, rotation_of
from seedrace.envs.g1.observations import observe
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.recording import Recording
from seedrace.envs.motion.interface import Motion
from seedrace.errors import InputError

SMOOTHING = 2  # the deviation of the Gaussian over body velocities, in recorded frames


def control_frames(frames: int, fps: float) -> int:
    """How many of the times 0, 0.02, ... lie before the last of `frames`."""
    return math.ceil(round((frames - 1) * CONTROL_RATE / fps, 6))


def cut(recordings: Iterable[Recording], seconds: float, min_frames: int) -> Iterator[Recording]:
    """Whole clips of `seconds`. A shorter recording is kept as it is; what is left of a longer one is not."""
    for recording in recordings:
        if control_frames(len(recording.qpos), recording.fps) < min_frames:
            needed = math.floor((min_frames - 1) * recording.fps / CONTROL_RATE) + 2
            raise InputError(
                f"{recording.end}: the clip ends after {len(recording.qpos)} frames, and needs at least "
                f"{needed} at {recording.fps:g} frames/s. Lengthen or remove it."
            )
        length = max(2, round(seconds * recording.fps))
        pieces = max(1, len(recording.qpos) // length)
        for piece in range(pieces):
            name = recording.name if pieces == 1 else f"{recording.name}_{piece}"
            yield replace(recording, name=name, qpos=recording.qpos[piece * length : (piece + 1) * length])


def to_motion(recording: Recording, skeleton: Skeleton, options: G1Options) -> Motion:
    recorded, fps = recording.qpos, recording.fps
    at = np.arange(control_frames(len(recorded), fps)) * fps / CONTROL_RATE  # in recorded frames

    def resampled(values: np.ndarray) -> np.ndarray:
        before = at.astype(int)
        share = (at - before).reshape(-1, *[1] * (values.ndim - 1))
        return (1 - share) * values[before] + share * values[before + 1]

    def smoothed(values: np.ndarray) -> np.ndarray:
        return gaussian_filter1d(values, SMOOTHING, axis=0, mode="nearest")

    poses = skeleton.bodies(recorded, np.zeros((len(recorded), recorded.shape[1] - 1)))
    turns = (poses.rotation[1:] @ poses.rotation[:-1].mT).reshape(-1, 3, 3)
    turned = Rotation.from_matrix(turns, assume_valid=True).as_rotvec().reshape(len(recorded) - 1, -1, 3)
    spin = resampled(smoothed(_repeat_last(turned) * fps))
    velocity = resampled(smoothed(np.gradient(poses.position, axis=0) * fps))
    rates = resampled(_repeat_last(np.diff(recorded[:, 7:], axis=0)) * fps)

    pelvis = Slerp(np.arange(len(recorded)), rotation_of(recorded[:, 3:7]))(at)
    qpos = resampled(recorded)
    qpos[:, 3:7] = pelvis.as_quat(scalar_first=True)
    qvel = np.hstack([velocity[:, 0], pelvis.apply(spin[:, 0], inverse=True), rates])
    bodies = replace(skeleton.bodies(qpos, qvel), velocity=velocity, spin=spin)
    return Motion(recording.name, qpos, qvel, observe(qpos[:, 7:], rates, bodies, options))


def _repeat_last(differences: np.ndarray) -> np.ndarray:
    return np.concatenate([differences, differences[-1:]])
