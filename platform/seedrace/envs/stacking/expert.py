"""A scripted expert. It has no memory and sees only the state, so that a policy can clone it.

The left arm sets its block down in the middle and backs off, while the right one fetches its own and waits.
"""

import numpy as np

from seedrace.envs.stacking import arm
from seedrace.envs.stacking.observation import split
from seedrace.envs.stacking.scene import BLOCK

_PER_SIDE = ("command", "hand_lag", "opening", "block_position", "block_from_hand", "block_twist", "touching")
_GAIN = 0.6
"""The share of the remaining way that is asked for in one step."""
_CLEARANCE = 0.045
_WAITING = np.array([0.13, 0.0, BLOCK * 1.5])
_PARKED = np.array([-0.2, 0.0, 0.1])


def expert_actions(observations: np.ndarray) -> np.ndarray:
    """float32 [n, 10] for observations [n, observation]."""
    seen = split(observations)
    left, right = ({name: np.hsplit(seen[name], 2)[side] for name in _PER_SIDE} for side in range(2))
    base, left_hand = left["block_position"], left["command"][:, :3]

    placed = (_across(base) < 0.035) & (base[:, 2:] < BLOCK / 2 + 0.01)
    first = np.where(placed, _let_go(left, _PARKED), _bring(left, np.array([0, 0, BLOCK / 2]), slack=0.015))

    clear = placed & (left_hand[:, :1] < -0.04)
    top = base + np.array([0, 0, BLOCK])
    gap = right["block_position"] - top
    stacked = (_across(gap) < 0.015) & (gap[:, 2:] < 0.01)
    fetching = np.where(clear, _bring(right, top, slack=0.008), _bring(right, _WAITING, slack=-1))
    second = np.where(stacked, _let_go(right, _PARKED * [-1, 1, 1]), fetching)
    return np.concatenate([first, second], axis=1, dtype=np.float32)


def _across(offsets: np.ndarray) -> np.ndarray:
    return np.linalg.norm(offsets[:, :2], axis=1, keepdims=True)


def _action(move: np.ndarray, turn: np.ndarray | float, grip: np.ndarray | float) -> np.ndarray:
    """Keeps the direction of a horizontal move that is too long for one step."""
    move = _GAIN * move / arm.SPEED[:3]
    move[:, :2] /= np.maximum(_across(move), 1)
    rest = [np.broadcast_to(part, (len(move), 1)) for part in (_GAIN * turn / arm.SPEED[3], grip)]
    return np.clip(np.concatenate([move, *rest], axis=1), -1, 1)


def _arc(offset: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Towards a point from above: the further off to the side, the higher the aim."""
    return offset + np.clip(height, 0, _CLEARANCE) * [0, 0, 1]


def _bring(side: dict[str, np.ndarray], goal: np.ndarray, slack: float) -> np.ndarray:
    """Grasp the block, or carry it to `goal`. It stays high until it is within `slack` metres across."""
    to_block = side["block_from_hand"] - side["hand_lag"]
    twist = np.arctan2(side["block_twist"][:, :1], side["block_twist"][:, 1:]) / 4
    around = (_across(to_block) < 0.02) & (to_block[:, 2:] > -0.014)
    misaligned = 2 * (_across(to_block) - 0.012) + 0.05 * np.maximum(np.abs(twist) - 0.2, 0)
    reach = _action(_arc(to_block, misaligned), twist, np.where(around, -1, 1))

    to_goal = goal - side["block_position"] - side["hand_lag"]
    carry = _action(_arc(to_goal, 1.5 * (_across(to_goal) - slack)), -side["command"][:, 3:4], -1)
    holding = (side["touching"] > 0) & (side["opening"] < BLOCK / 2 + 0.003)
    return np.where(holding, carry, reach)


def _let_go(side: dict[str, np.ndarray], parked: np.ndarray) -> np.ndarray:
    """Open the hand, then leave."""
    opened = side["opening"] > BLOCK / 2 + 0.004
    return _action((parked - side["command"][:, :3]) * opened, 0.0, 1.0)
