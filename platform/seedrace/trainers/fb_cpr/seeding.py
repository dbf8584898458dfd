"""Independent random streams from one seed. No global generator is read or changed."""

from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    POLICY = 1
    CRITICS = 2
    SIMULATOR = 3
    TRAINING = 4
    SAMPLE = 5
    TRACKING = 6
    TASKS = 7
    PRIORITIES = 8


def numpy_rng(seed: int, stream: Stream, *keys: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *keys)))


def torch_rng(rng: np.random.Generator, device: torch.device | str) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))
