"""What the G1 observes. The simulator and the motion clips both call `observe`."""

import numpy as np

from seedrace.envs.g1.joints import DEFAULT_POSE, JOINTS
from seedrace.envs.g1.kinematics import Bodies
from seedrace.envs.g1.options import G1Options
from seedrace.envs.motion.interface import Observation

ANGLES, RATES, GRAVITY, SPIN = slice(0, 29), slice(29, 58), slice(58, 61), slice(61, 64)
STATE_SIZE = 64
SPIN_SCALE = 0.25
HISTORY_STEPS = 4

NOISE = np.empty(STATE_SIZE)
"""The half-width of the uniform noise on each entry of `state`."""
NOISE[ANGLES], NOISE[RATES], NOISE[GRAVITY], NOISE[SPIN] = 0.01, 0.5, 0.05, 0.2 * SPIN_SCALE


def group_sizes(options: G1Options) -> dict[str, int]:
    bodies = 1 + len(JOINTS) + options.virtual_head
    sizes = {
        "state": STATE_SIZE,
        "privileged_state": options.root_height + 3 * (bodies - 1) + (6 + 3 + 3) * bodies,
        "last_action": options.last_action * len(JOINTS),
        "history_actor": options.history * HISTORY_STEPS * (len(JOINTS) + STATE_SIZE),
        "history_noaction": options.history_without_actions * HISTORY_STEPS * STATE_SIZE,
    }
    return {name: size for name, size in sizes.items() if size}


def observe(angles: np.ndarray, rates: np.ndarray, bodies: Bodies, options: G1Options) -> Observation:
    """`state` and `privileged_state`, from the joints [n, 29] and the bodies."""
    pelvis = bodies.rotation[:, 0]
    gravity = -pelvis[:, 2]
    spin = np.einsum("nji,nj->ni", pelvis, bodies.spin[:, 0])
    state = [angles - DEFAULT_POSE, rates, gravity, SPIN_SCALE * spin]

    kept = slice(None if options.virtual_head else -1)
    position, rotation = bodies.position[:, kept], bodies.rotation[:, kept]
    world = [
        position[:, 1:] - position[:, :1],
        np.stack([rotation[..., 0], rotation[..., 2]], axis=2).reshape(len(angles), -1, 3),
        bodies.velocity[:, kept],
        bodies.spin[:, kept],
    ]
    privileged = [(np.hstack(world) @ heading(pelvis)).reshape(len(angles), -1)]
    if options.root_height:
        privileged.insert(0, position[:, 0, 2:])
    return {
        "state": np.hstack(state, dtype=np.float32),
        "privileged_state": np.hstack(privileged, dtype=np.float32),
    }


def heading(pelvis: np.ndarray) -> np.ndarray:
    """The rotation by the yaw of the pelvis's x axis. World row vectors times it are in the heading frame."""
    yaw = np.arctan2(pelvis[:, 1, 0], pelvis[:, 0, 0])
    cos, sin, zero = np.cos(yaw), np.sin(yaw), np.zeros_like(yaw)
    return np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], axis=1).reshape(-1, 3, 3)


def history(commands: np.ndarray, states: np.ndarray) -> Observation:
    """The history groups, from past commands [n, 4, 29] and observed states [n, 4, 64], newest first."""
    sensed = np.hstack(
        [states[..., part].reshape(len(states), -1) for part in (SPIN, ANGLES, RATES, GRAVITY)]
    )
    return {
        "history_actor": np.hstack([commands.reshape(len(commands), -1), sensed]),
        "history_noaction": sensed,
    }
