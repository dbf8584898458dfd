"""The simulator's seeds. Seeding it also seeds torch, and so the networks and the action noise."""

import numpy as np

_HELD_OUT = 2**30
"""Training seeds are below this, and evaluation seeds from here up."""


def training_seed(seed: int, rank: int, iteration: int) -> int:
    """Rank 0 starts as Isaac Lab does. Its `seed + rank` would share data between a config's runs."""
    if rank == iteration == 0 and seed < _HELD_OUT:
        return seed
    return int(np.random.default_rng([seed, rank, iteration]).integers(_HELD_OUT))


def evaluation_seed(seed: int) -> int:
    return _HELD_OUT + seed % _HELD_OUT
