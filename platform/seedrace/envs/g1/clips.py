"""From recorded poses to clips at the control rate, with velocities and observations."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.joints import CONTROL_RATE
from seedrace.envs.g1.kinematics import Skeleton, rotation_of
from seedrace.envs.g1.observations import observe
from seedrace.envs.g1.options import G1Options
from seedrace.envs.motion.interface import Motion
from seedrace.envs.motion.recording import Recording
from seedrace.envs.motion.resampling import Resampler, repeat_last

SMOOTHING = 2  # the deviation of the Gaussian over body velocities, in recorded frames


def to_motion(recording: Recording, skeleton: Skeleton, options: G1Options) -> Motion:
    recorded, fps = recording.qpos, recording.fps
    resampler = Resampler(recording, CONTROL_RATE)
    resampled = resampler.linear

    def smoothed(values: np.ndarray) -> np.ndarray:
        return gaussian_filter1d(values, SMOOTHING, axis=0, mode="nearest")

    poses = skeleton.bodies(recorded, np.zeros((len(recorded), recorded.shape[1] - 1)))
    turns = (poses.rotation[1:] @ poses.rotation[:-1].mT).reshape(-1, 3, 3)
    turned = Rotation.from_matrix(turns, assume_valid=True).as_rotvec().reshape(len(recorded) - 1, -1, 3)
    spin = resampled(smoothed(repeat_last(turned) * fps))
    velocity = resampled(smoothed(np.gradient(poses.position, axis=0) * fps))
    rates = resampled(repeat_last(np.diff(recorded[:, 7:], axis=0)) * fps)

    pelvis = resampler.spherical(rotation_of(recorded[:, 3:7]))
    qpos = resampled(recorded)
    qpos[:, 3:7] = pelvis.as_quat(scalar_first=True)
    qvel = np.hstack([velocity[:, 0], pelvis.apply(spin[:, 0], inverse=True), rates])
    bodies = replace(skeleton.bodies(qpos, qvel), velocity=velocity, spin=spin)
    return Motion(recording.name, qpos, qvel, observe(qpos[:, 7:], rates, bodies, options))
