"""The motion data: windows of frames and starting states, drawn by each clip's priority."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from seedrace.envs.motion.arrays import send
from seedrace.envs.motion.interface import Motion
from seedrace.trainers.fb_cpr.networks import Spaces


def priorities(
    emd: np.ndarray, mode: Literal["lin", "exp", "bin"], *, low: float, high: float, scale: float
) -> np.ndarray:
    """Clips that are tracked badly are drawn more often."""
    level = scale * np.nan_to_num(emd, nan=high).clip(low, high)
    if mode == "lin":
        return level
    if mode == "exp":
        return 2**level
    _, bins, counts = np.unique(np.floor(level), return_inverse=True, return_counts=True)
    return 1 / counts[bins]


class Experts:
    def __init__(self, motions: Sequence[Motion], spaces: Spaces, device: torch.device) -> None:
        self._frames = torch.cat([spaces.pack(motion.observation).to(device) for motion in motions])
        self._qpos = np.concatenate([motion.qpos for motion in motions])
        self._qvel = np.concatenate([motion.qvel for motion in motions])
        self._lengths = np.array([len(motion) for motion in motions])
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self.priorities = np.ones(len(motions))

    def _draw(self, count: int, frames: int, rng: np.random.Generator) -> np.ndarray:
        """Where `count` runs of `frames` frames start. A clip too short for one is left out."""
        weights = self.priorities * (self._lengths >= frames)
        clips = rng.choice(len(weights), count, p=weights / weights.sum())
        return self._firsts[clips] + rng.integers(self._lengths[clips] - frames + 1)

    def windows(self, count: int, pairs: int, rng: np.random.Generator) -> Tensor:
        """[count, pairs + 1, size]: consecutive frames, each window within one clip."""
        places = self._draw(count, pairs + 1, rng)[:, None] + np.arange(pairs + 1)
        return self._frames[send(torch.from_numpy(places), self._frames.device)]

    def states(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        places = self._draw(count, 1, rng)
        return self._qpos[places], self._qvel[places]
