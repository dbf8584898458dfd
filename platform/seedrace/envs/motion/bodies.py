"""How far one pose's bodies are from another's."""

import numpy as np


def body_error(positions: np.ndarray, wanted: np.ndarray, *, free_base: bool) -> np.ndarray:
    """The mean distance for each pair of poses [n, bodies, 3], whose first body is the base.

    A free base's height and tilt count. Its place and heading do not, since no prompt tells of them.
    """
    if not free_base:
        return np.linalg.norm(positions - wanted, axis=2).mean(axis=1)
    around, wanted_around = _around_the_base(positions), _around_the_base(wanted)
    best_turn = np.angle((wanted_around * around.conj()).sum(axis=1, keepdims=True))
    across = np.abs(around * np.exp(1j * best_turn) - wanted_around)
    return np.hypot(across, positions[..., 2] - wanted[..., 2]).mean(axis=1)


def _around_the_base(positions: np.ndarray) -> np.ndarray:
    """[n, bodies]: the horizontal offset from the base, as x + iy."""
    places = positions[..., 0] + 1j * positions[..., 1]
    return places - places[:, :1]
