"""Reset seeds. Those for training and those for evaluation never meet."""

import numpy as np

_TRAINING = range(10_000, 1_000_000)
EVALUATION_SET_SIZE = 10_000


def training_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return [_TRAINING[index] for index in rng.choice(len(_TRAINING), count, replace=False)]


def evaluation_seeds(which: int, count: int) -> range:
    """The first `count` seeds of held-out set number `which`. They are the same for every run."""
    first = _TRAINING.stop + which * EVALUATION_SET_SIZE
    return range(first, first + count)
