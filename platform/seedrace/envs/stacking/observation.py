"""What the policy and the expert see. Parts that exist for each side hold the left one first."""

from itertools import accumulate

import numpy as np

from seedrace.envs.stacking import scene
from seedrace.envs.stacking.arm import JOINTS

LAYOUT = {
    "command": 10,  # x, y, z, yaw and finger opening, as commanded
    "hand_lag": 6,  # the commanded position less the real one
    "opening": 2,
    "block_position": 6,
    "block_from_hand": 6,
    "block_twist": 4,  # sine and cosine of 4 x the yaw from hand to block: a cube repeats every quarter turn
    "block_tilt": 2,  # 0 when a face lies level
    "between_blocks": 3,
    "close_up": 9,  # each block from its commanded hand, and between the blocks, as tanh(offset / CLOSE)
    "touching": 2,  # the hand touches its own block
}
PROPRIOCEPTION = ("command", "hand_lag", "opening", "touching")
"""The parts that a real robot would know without seeing."""
CLOSE = 0.04
"""Metres. Grasping and stacking turn on offsets that are tiny beside the table."""
ARMS = slice(1, 1 + 2 * JOINTS)
BLOCKS = slice(ARMS.stop, ARMS.stop + 14)
"""Columns of a physics state, which opens with the time. A block has a position and a quaternion."""


def observe(physics: np.ndarray, sensors: np.ndarray, command: np.ndarray) -> np.ndarray:
    """float32 [n, observation]."""
    joints, blocks = physics[:, ARMS].reshape(-1, 2, JOINTS), physics[:, BLOCKS].reshape(-1, 2, 7)
    hands, positions = sensors[:, scene.HANDS].reshape(-1, 2, 3), blocks[..., :3]
    yaw, tilt = _yaw_and_tilt(blocks[..., 3:])
    twist = 4 * (yaw - command[..., 3])
    between = positions[:, :1] - positions[:, 1:]
    parts = (
        command,
        command[..., :3] - hands,
        joints[..., -2:].mean(axis=-1),
        positions,
        positions - hands,
        np.stack([np.sin(twist), np.cos(twist)], axis=-1),
        tilt,
        between,
        np.tanh(np.concatenate([positions - command[..., :3], between], axis=1) / CLOSE),
        sensors[:, scene.TOUCH][:, ::3] > 0,
    )
    return np.concatenate([part.reshape(len(physics), -1) for part in parts], axis=1, dtype=np.float32)


def split(observations: np.ndarray) -> dict[str, np.ndarray]:
    """[n, observation] by the names of `LAYOUT`."""
    ends = accumulate(LAYOUT.values())
    return {name: observations[:, end - LAYOUT[name] : end] for name, end in zip(LAYOUT, ends, strict=True)}


def _yaw_and_tilt(quaternions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a cube, whichever face is up."""
    w, x, y, z = np.moveaxis(quaternions, -1, 0)
    x_up, y_up, z_up = np.abs([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])
    x_heading = np.arctan2(2 * (x * y + w * z), 1 - 2 * (y * y + z * z))
    y_heading = np.arctan2(1 - 2 * (x * x + z * z), 2 * (x * y - w * z))
    return np.where(x_up <= y_up, x_heading, y_heading), 1 - np.maximum(np.maximum(x_up, y_up), z_up)
