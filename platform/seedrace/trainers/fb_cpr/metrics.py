"""How closely a trajectory follows a clip. Both are [frames, values], and equally long."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from seedrace.envs.motion.interface import Robot

OBSERVED_ENTRIES = 23
"""The published `obs_state_*` metrics read only these first entries of `state`."""


def emd(actual: np.ndarray, wanted: np.ndarray) -> float:
    """The mean distance under the best one-to-one matching of frames, whatever their timing."""
    cost = cdist(actual, wanted)
    return float(cost[linear_sum_assignment(cost)].mean())


def _closeness(actual: np.ndarray, wanted: np.ndarray) -> dict[str, float]:
    distances = np.linalg.norm(actual - wanted, axis=1)
    return {
        "emd": emd(actual, wanted),
        "distance": float(distances.mean()),
        "proximity": float(((4 - distances) / 2).clip(0, 1).mean()),
    }


def whole_body_metrics(robot: Robot, qpos: np.ndarray, wanted: np.ndarray) -> dict[str, float]:
    """Joint angles alone cannot tell a robot that stands from one that makes the same moves on the floor."""
    metrics = {"body_error": float(robot.body_error(qpos, wanted).mean())}
    if robot.free_base:
        metrics["fallen"] = float((robot.is_down(qpos) & ~robot.is_down(wanted)).mean())
    return metrics


def tracking_metrics(
    angles: np.ndarray, wanted_angles: np.ndarray, state: np.ndarray, wanted_state: np.ndarray
) -> dict[str, float]:
    metrics = _closeness(angles, wanted_angles)
    metrics["mpjpe_l"] = 1000 * metrics["distance"]  # joint angles in mrad, despite the published name
    for name, order, scale in (("vel_dist", 1, 1000), ("accel_dist", 2, 100)):
        change = np.linalg.norm(np.diff(angles - wanted_angles, n=order, axis=0), axis=1)
        metrics[name] = scale * float(change.mean()) if len(change) else 0.0
    observed = _closeness(state[:, :OBSERVED_ENTRIES], wanted_state[:, :OBSERVED_ENTRIES])
    return metrics | {f"obs_state_{name}": value for name, value in observed.items()}
