"""The eight safety penalties that the auxiliary critic learns. Raw values are never negative."""

import numpy as np

from seedrace.envs.g1.joints import FEET, MAX_TORQUE, joints_named
from seedrace.envs.g1.kinematics import Bodies

SCALES = {
    "penalty_torques": 0.0,
    "penalty_action_rate": -0.1,
    "limits_dof_pos": -10.0,
    "limits_torque": 0.0,
    "penalty_undesired_contact": -1.0,
    "penalty_feet_ori": -0.4,
    "penalty_ankle_roll": -4.0,
    "penalty_slippage": -2.0,
}
SOFT_LIMIT = 0.95
TOUCH = 1.0  # N
ANKLE_ROLLS = joints_named("ankle_roll")


def penalties(
    *,
    angles: np.ndarray,  # [n, 29]
    ranges: np.ndarray,  # [29, 2]
    torques: np.ndarray,  # [n, 29]
    command_change: np.ndarray,  # [n, 29]
    forces: np.ndarray,  # [n, sensors, 3]: the feet, then the bodies that should touch nothing
    bodies: Bodies,
) -> dict[str, np.ndarray]:
    on_feet, elsewhere = forces[:, : len(FEET)], forces[:, len(FEET) :]
    beyond = np.abs(angles - ranges.mean(axis=1)) - SOFT_LIMIT * np.ptp(ranges, axis=1) / 2
    tilt = np.linalg.norm(bodies.rotation[:, FEET, 2, :2], axis=-1)
    speed = np.linalg.norm(bodies.velocity[:, FEET], axis=-1)
    return {
        "penalty_torques": np.square(torques).sum(axis=1),
        "penalty_action_rate": np.square(command_change).sum(axis=1),
        "limits_dof_pos": beyond.clip(min=0).sum(axis=1),
        "limits_torque": (np.abs(torques) - SOFT_LIMIT * MAX_TORQUE).clip(min=0).sum(axis=1),
        "penalty_undesired_contact": (np.abs(elsewhere) > TOUCH).any(axis=(1, 2)).astype(float),
        "penalty_feet_ori": (tilt * (on_feet[..., 2] > TOUCH)).sum(axis=1),
        "penalty_ankle_roll": np.square(angles[:, ANKLE_ROLLS]).sum(axis=1),
        "penalty_slippage": (speed * (np.linalg.norm(on_feet, axis=-1) > TOUCH)).sum(axis=1),
    }
