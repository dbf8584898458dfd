"""The arms' dimensions and closed-form inverse kinematics. Metres and radians; the table top is z = 0.

Each arm has a waist, a shoulder, an elbow, a wrist that pitches and rolls, and two sliding fingers.
A command [..., arm, 5] is the grasp point's x, y and z, the hand's yaw, and each finger's opening.
"""

import numpy as np

SIDES = ("left", "right")
FACING = np.array([1.0, -1.0])
"""The direction along x in which each arm points."""
BASE_DISTANCE = 0.46
"""From the middle of the table."""
SHOULDER_HEIGHT = 0.2
LINK = 0.29
"""The upper arm, and the forearm."""
HAND = 0.11
"""From the wrist down to the grasp point."""
OPEN = 0.05
"""A finger's distance from the grasp point when the hand is open."""
JOINTS = 7

HOME = np.array([[-0.23, 0, 0.12, 0, OPEN], [0.23, 0, 0.12, 0, OPEN]])
LOW = np.array([[-0.32, -0.2, 0.008, -1.2, 0], [-0.04, -0.2, 0.008, -1.2, 0]])
HIGH = np.array([[0.04, 0.2, 0.2, 1.2, OPEN], [0.32, 0.2, 0.2, 1.2, OPEN]])
SPEED = np.array([0.025, 0.025, 0.025, 0.2, 0.02])
"""The most that a command changes in one control step."""


def follow(command: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The commands [n, steps, arm, 5] that `actions` [n, steps, 10] lead to from `command` [n, arm, 5].

    Four of an arm's actions are velocities. The fifth is the opening to head for: -1 is shut and 1 is open.
    """
    wanted = np.clip(actions, -1, 1).reshape(*actions.shape[:2], 2, 5).astype(np.float64)
    moves, openings = SPEED * wanted, OPEN * (wanted[..., 4] + 1) / 2
    commands = np.empty_like(moves)
    for step in range(moves.shape[1]):
        moves[:, step, :, 4] = np.clip(openings[:, step] - command[..., 4], -SPEED[4], SPEED[4])
        commands[:, step] = command = np.minimum(np.maximum(command + moves[:, step], LOW), HIGH)
    return commands


def joint_targets(commands: np.ndarray) -> np.ndarray:
    """The joint positions [..., 14] that hold each hand pointing down at `commands` [..., arm, 5]."""
    x, y, z, yaw, opening = np.moveaxis(commands, -1, 0)
    ahead, aside, up = BASE_DISTANCE + FACING * x, FACING * y, z + HAND - SHOULDER_HEIGHT
    out = np.hypot(ahead, aside)
    waist, rise = np.arctan2(aside, ahead), np.arctan2(up, out)
    bend = np.arccos(np.hypot(out, up) / (2 * LINK))
    joints = np.stack([waist, -rise - bend, 2 * bend, rise - bend, yaw - waist, opening, opening], axis=-1)
    # Processors differ in the last bit of these functions. Rounding keeps that out of the physics.
    return joints.reshape(*commands.shape[:-2], 2 * JOINTS).astype(np.float32).astype(np.float64)


def ramp(commands: np.ndarray, substeps: int) -> np.ndarray:
    """Controls [n, steps, substeps, 14] that glide through `commands` [n, 1 + steps, arm, 5]."""
    targets = joint_targets(commands)[:, :, None]
    return targets[:, :-1] + (np.arange(1, substeps + 1) / substeps)[:, None] * np.diff(targets, axis=1)
