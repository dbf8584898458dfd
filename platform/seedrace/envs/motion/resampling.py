"""From a recording's rate to a robot's control rate."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from seedrace.envs.motion.recording import Recording, control_frames


class Resampler:
    def __init__(self, recording: Recording, control_rate: int) -> None:
        self._frames = len(recording.qpos)
        steps = np.arange(control_frames(self._frames, recording.fps, control_rate))
        self._at = steps * recording.fps / control_rate  # in recorded frames

    def linear(self, values: np.ndarray) -> np.ndarray:
        before = self._at.astype(int)
        share = (self._at - before).reshape(-1, *[1] * (values.ndim - 1))
        return (1 - share) * values[before] + share * values[before + 1]

    def spherical(self, rotations: Rotation) -> Rotation:
        return Slerp(np.arange(self._frames), rotations)(self._at)


def repeat_last(differences: np.ndarray) -> np.ndarray:
    """One forward difference for each frame: the last frame has its predecessor's."""
    return np.concatenate([differences, differences[-1:]])
