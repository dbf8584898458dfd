"""What the G1 observes. The simulator and the motion clips both call `observe`."""

from dataclasses import replace

import numpy as np

from seedrace.envs.g1.joints import DEFAULT_POSE, JOINTS
from seedrace.envs.g1.kinematics import Bodies
from seedrace.envs.g1.options import G1Options
from seedrace.envs.motion.arrays import Array, float32, like, namespace
from seedrace.envs.motion.interface import Field, Observation

ANGLES, RATES, GRAVITY, SPIN = slice(0, 29), slice(29, 58), slice(58, 61), slice(61, 64)
STATE_SIZE = 64
SPIN_SCALE = 0.25
HISTORY_STEPS = 4

NOISE = np.empty(STATE_SIZE)
"""The half-width of the uniform noise on each entry of `state`."""
NOISE[ANGLES], NOISE[RATES], NOISE[GRAVITY], NOISE[SPIN] = 0.01, 0.5, 0.05, 0.2 * SPIN_SCALE


_IN_JOINT_ORDER = "in the order of `joints`"
_OF_BODIES = "of the pelvis, each joint's link and any virtual head, in the frame turned by the pelvis's yaw"
QUANTITIES = {
    "joint_position": f"rad, {_IN_JOINT_ORDER}",
    "joint_velocity": f"rad/s, {_IN_JOINT_ORDER}",
    "gravity_direction": "the unit vector that points down, in the pelvis frame (x forward, y left, z up)",
    "angular_velocity": "rad/s, of the pelvis in its own frame, as a gyroscope there reads it",
    "action": f"the actor's output, in [-1, 1] and {_IN_JOINT_ORDER}",
    "pelvis_height": "m above the floor",
    "body_position": f"m from the pelvis, which is itself left out: x y z {_OF_BODIES}",
    "body_axes": f"the x axis and then the z axis {_OF_BODIES}",
    "body_velocity": f"m/s: x y z {_OF_BODIES}",
    "body_angular_velocity": f"rad/s: x y z {_OF_BODIES}",
}


def layout(options: G1Options) -> dict[str, list[Field]]:
    """What `observe` and `history` put in each group."""
    joints, bodies = len(JOINTS), 1 + len(JOINTS) + options.virtual_head
    angles, rates = Field("joint_position", joints, subtract="default_pose"), Field("joint_velocity", joints)
    gravity, spin = Field("gravity_direction", 3), Field("angular_velocity", 3, scale=SPIN_SCALE)
    action = Field("action", joints, steps_ago=1, scale=options.action_range)

    def past(*fields: Field) -> list[Field]:
        steps = range(1, 1 + HISTORY_STEPS)
        return [replace(field, steps_ago=field.steps_ago + step) for field in fields for step in steps]

    groups = {
        "state": [angles, rates, gravity, spin],
        "privileged_state": [
            *[Field("pelvis_height", 1)] * options.root_height,
            Field("body_position", 3 * (bodies - 1)),
            Field("body_axes", 6 * bodies),
            Field("body_velocity", 3 * bodies),
            Field("body_angular_velocity", 3 * bodies),
        ],
        "last_action": [action] * options.last_action,
        "history_actor": past(action, spin, angles, rates, gravity) * options.history,
        "history_noaction": past(spin, angles, rates, gravity) * options.history_without_actions,
    }
    return {name: fields for name, fields in groups.items() if fields}


def group_sizes(options: G1Options) -> dict[str, int]:
    return {name: sum(field.size for field in fields) for name, fields in layout(options).items()}


def observe(angles: Array, rates: Array, bodies: Bodies, options: G1Options) -> Observation:
    """`state` and `privileged_state`, from the joints [n, 29] and the bodies."""
    xp, pelvis = namespace(angles), bodies.rotation[:, 0]
    gravity = -pelvis[:, 2]
    spin = (pelvis * bodies.spin[:, 0, :, None]).sum(axis=1)
    state = [angles - like(DEFAULT_POSE, angles), rates, gravity, SPIN_SCALE * spin]

    kept = slice(None if options.virtual_head else -1)
    position, rotation = bodies.position[:, kept], bodies.rotation[:, kept]
    world = [
        position[:, 1:] - position[:, :1],
        xp.stack([rotation[..., 0], rotation[..., 2]], axis=2).reshape(len(angles), -1, 3),
        bodies.velocity[:, kept],
        bodies.spin[:, kept],
    ]
    privileged = [(xp.hstack(world) @ heading(pelvis)).reshape(len(angles), -1)]
    if options.root_height:
        privileged.insert(0, position[:, 0, 2:])
    return {"state": float32(xp.hstack(state)), "privileged_state": float32(xp.hstack(privileged))}


def heading(pelvis: Array) -> Array:
    """The rotation by the yaw of the pelvis's x axis. World row vectors times it are in the heading frame."""
    xp = namespace(pelvis)
    yaw = xp.arctan2(pelvis[:, 1, 0], pelvis[:, 0, 0])
    cos, sin, zero = xp.cos(yaw), xp.sin(yaw), xp.zeros_like(yaw)
    return xp.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], axis=1).reshape(-1, 3, 3)


def history(commands: Array, states: Array) -> Observation:
    """The history groups, from past commands [n, 4, 29] and observed states [n, 4, 64], newest first."""
    xp, count = namespace(states), len(states)
    sensed = xp.hstack([states[..., part].reshape(count, -1) for part in (SPIN, ANGLES, RATES, GRAVITY)])
    return {"history_actor": xp.hstack([commands.reshape(count, -1), sensed]), "history_noaction": sensed}
