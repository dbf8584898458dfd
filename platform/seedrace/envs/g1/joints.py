"""The G1's joints in the order of its motion files, with their gains and limits."""

from typing import NamedTuple

import numpy as np

from seedrace.envs.motion.recording import FileLayout

CONTROL_RATE = 50  # Hz
SUBSTEPS = 4
FRICTION_LOSS = 0.03  # N m


class Drive(NamedTuple):
    stiffness: float  # N m / rad
    damping: float  # N m s / rad
    max_torque: float  # N m
    armature: float  # kg m²


_HIP = Drive(99.098, 6.309, 139, 0.025102)
_ANKLE = Drive(28.501, 1.814, 50, 0.007219)
_WAIST = Drive(300, 5, 50, 0.007219)
_ARM = Drive(14.251, 0.907, 25, 0.003610)
_WRIST = Drive(16.778, 1.068, 5, 0.004250)

_LEG_DRIVES = {
    "hip_pitch": _HIP,
    "hip_roll": _HIP,
    "hip_yaw": Drive(40.179, 2.558, 88, 0.010178),
    "knee": _HIP,
    "ankle_pitch": _ANKLE,
    "ankle_roll": _ANKLE,
}
_ARM_DRIVES = {
    "shoulder_pitch": _ARM,
    "shoulder_roll": _ARM,
    "shoulder_yaw": _ARM,
    "elbow": _ARM,
    "wrist_roll": _ARM,
    "wrist_pitch": _WRIST,
    "wrist_yaw": _WRIST,
}
SIDES = ("left", "right")
DRIVES = {
    **{f"{side}_{name}": drive for side in SIDES for name, drive in _LEG_DRIVES.items()},
    "waist_yaw": Drive(300, 5, 88, 0.010178),
    "waist_roll": _WAIST,
    "waist_pitch": _WAIST,
    **{f"{side}_{name}": drive for side in SIDES for name, drive in _ARM_DRIVES.items()},
}
JOINTS = tuple(DRIVES)
_DEPTHS = [
    *range(6),
    *range(6),
    *range(3),
    *range(3, 10),
    *range(3, 10),
]  # joints between each and the pelvis
JOINT_ORDERS = {
    "unitree": JOINTS,
    "isaac": tuple(sorted(JOINTS, key=lambda name: _DEPTHS[JOINTS.index(name)])),
}
"""Unitree and MuJoCo go through the tree depth first, and Isaac Lab's PhysX breadth first."""
FILE_LAYOUT = FileLayout(
    "G1", JOINTS, free_base=True, quaternion="xyzw", orders=JOINT_ORDERS, positive_axes=True
)
STIFFNESS, DAMPING, MAX_TORQUE, _ = np.array(list(DRIVES.values())).T


def joints_named(*parts: str) -> list[int]:
    """The indices of the joints whose names hold any of `parts`."""
    return [index for index, name in enumerate(JOINTS) if any(part in name for part in parts)]


def links_named(*parts: str) -> list[int]:
    """The indices of those joints' links among the bodies, where the pelvis is 0."""
    return [1 + index for index in joints_named(*parts)]


DEFAULT_POSE = np.zeros(len(JOINTS))
DEFAULT_POSE[joints_named("hip_pitch")] = -0.1
DEFAULT_POSE[joints_named("knee")] = 0.3
DEFAULT_POSE[joints_named("ankle_pitch")] = -0.2

(TORSO,) = links_named("waist_pitch")
FEET = links_named("ankle_roll")
HANDS = links_named("wrist_yaw")
OFF_THE_GROUND = [0, *links_named("hip", "shoulder")]
"""The bodies that should stay off the floor."""
