"""The eight safety penalties that the auxiliary critic learns. Raw values are never negative."""

import numpy as np

from seedrace.envs.g1.joints import FEET, JOINTS, MAX_TORQUE, joints_named
from seedrace.envs.g1.kinematics import Bodies
from seedrace.envs.motion.arrays import Array, float32, like, namespace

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


def split_sensors(sensors: Array) -> tuple[Array, Array]:
    """The `torques` and the `forces` of `penalties`."""
    return sensors[:, : len(JOINTS)], sensors[:, len(JOINTS) :].reshape(len(sensors), -1, 3)


def penalties(
    *,
    angles: Array,  # [n, 29]
    ranges: np.ndarray,  # [29, 2]
    torques: Array,  # [n, 29]
    command_change: Array,  # [n, 29]
    forces: Array,  # [n, sensors, 3]: the feet, then the bodies that should stay off the floor
    bodies: Bodies,
) -> dict[str, Array]:
    norm = namespace(angles).linalg.norm
    constants = (ranges.mean(axis=1), np.ptp(ranges, axis=1) / 2, MAX_TORQUE, FEET, ANKLE_ROLLS)
    middle, half_range, max_torque, feet, ankle_rolls = (like(constant, angles) for constant in constants)
    on_feet, elsewhere = forces[:, : len(FEET)], forces[:, len(FEET) :]
    tilt = norm(bodies.rotation[:, :, 2, :2][:, feet], axis=-1)
    speed = norm(bodies.velocity[:, feet], axis=-1)
    return {
        "penalty_torques": (torques**2).sum(axis=1),
        "penalty_action_rate": (command_change**2).sum(axis=1),
        "limits_dof_pos": (abs(angles - middle) - SOFT_LIMIT * half_range).clip(min=0).sum(axis=1),
        "limits_torque": (abs(torques) - SOFT_LIMIT * max_torque).clip(min=0).sum(axis=1),
        "penalty_undesired_contact": float32((abs(elsewhere) > TOUCH).any(axis=(1, 2))),
        "penalty_feet_ori": (tilt * (on_feet[..., 2] > TOUCH)).sum(axis=1),
        "penalty_ankle_roll": (angles[:, ankle_rolls] ** 2).sum(axis=1),
        "penalty_slippage": (speed * (norm(on_feet, axis=-1) > TOUCH)).sum(axis=1),
    }
