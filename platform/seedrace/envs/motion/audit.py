"""Whether a recording is physically plausible for a robot."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.motion.interface import RecordedRobot
from seedrace.envs.motion.recording import Recording

FRAMES_A_RECORDING = 200
LIMIT_MARGIN = 0.05  # rad

Fault = tuple[str, str]
"""Its kind, and the rest of a sentence that starts with the recording's name."""


def faults(recording: Recording, robot: RecordedRobot) -> Iterator[Fault]:
    """What no robot could do. Lying, rolling and a fall's dips into the floor pass."""
    if robot.free_base:
        yield from _faults_of_the_base(recording, robot)
    first = int(robot.free_base)
    angles, (low, high) = recording.qpos[:, robot.joint_angles], robot.model.jnt_range[first:].T
    beyond = np.maximum(low - angles, angles - high) * robot.model.jnt_limited[first:]
    if beyond.max() > LIMIT_MARGIN:
        frame, joint = np.unravel_index(beyond.argmax(), beyond.shape)
        found = f"has {robot.joints[joint]} at {angles[frame, joint]:.2f} rad in frame {frame}"
        limits = f"beyond its joint limits of {low[joint]:.2f} to {high[joint]:.2f}"
        yield "limits", f"{found}, {limits}. Check env.motion_joint_order, and the angles' signs."


def _faults_of_the_base(recording: Recording, robot: RecordedRobot) -> Iterator[Fault]:
    qpos = recording.qpos[:: -(-len(recording.qpos) // FRAMES_A_RECORDING)]
    other = "wxyz" if recording.quaternion == "xyzw" else "xyzw"
    reordered = qpos.copy()
    reordered[:, 3:7] = np.roll(qpos[:, 3:7], -1 if other == "wxyz" else 1, axis=1)
    (tilt, lowest), (other_tilt, other_lowest) = (_tilt_and_lowest(one, robot) for one in (qpos, reordered))
    stands_if_reordered = np.median(other_tilt) < np.median(tilt) - 20 and abs(np.median(other_lowest)) < 0.1
    if stands_if_reordered and np.median(other_tilt) < 30:
        lean = "upside down" if np.median(tilt) > 120 else f"tilted by {np.median(tilt):.0f} degrees"
        yield "order", f"is {lean}, and would stand upright with env.motion_quaternion: {other}."
    elif np.median(tilt) > 120:
        yield "upside down", "is upside down in most frames. Check env.motion_quaternion, and that z is up."
    elif np.median(lowest) < -0.1 or np.quantile(lowest, 0.05) < -0.3:
        depth = -np.quantile(lowest, 0.05)
        advice = "AMASS _jpos.npy files need env.motion_height_offset: 0.793."
        yield "underground", f"reaches {depth:.2f} m under the floor. Correct its height. {advice}"
    elif np.quantile(lowest, 0.05) > 0.25:
        height = np.quantile(lowest, 0.05)
        yield (
            "floating",
            f"floats {height:.2f} m above the floor. Check env.motion_height_offset, and that z is up.",
        )


def _tilt_and_lowest(qpos: np.ndarray, robot: RecordedRobot) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the base's tilt from the model's own in degrees, and the robot's lowest point."""
    upright = Rotation.from_quat(robot.model.qpos0[3:7], scalar_first=True)
    turned = Rotation.from_quat(qpos[:, 3:7], scalar_first=True) * upright.inv()
    return np.degrees(np.arccos(turned.as_matrix()[:, 2, 2].clip(-1, 1))), robot.lowest(qpos)
