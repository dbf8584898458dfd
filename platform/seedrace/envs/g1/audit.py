"""Whether motions are physically plausible, and how often they trip the penalties themselves."""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from seedrace.envs.g1.joints import DEFAULT_POSE, JOINTS
from seedrace.envs.g1.kinematics import Skeleton, matrix_of
from seedrace.envs.g1.penalties import penalties, split_sensors
from seedrace.envs.g1.recording import Recording

FRAMES_A_RECORDING = 200
PENALTY_FRAMES = 2000
LIMIT_MARGIN = 0.05  # rad
POSE_PENALTIES = {
    "limits_dof_pos": 0.0,
    "penalty_undesired_contact": 0.0,
    "penalty_feet_ori": 0.1,
    "penalty_ankle_roll": 0.01,
    "penalty_slippage": 0.1,
}
"""Those that need no actions, each with the raw value above which a frame trips it."""


def faults(recording: Recording, model: mujoco.MjModel, skeleton: Skeleton) -> Iterator[tuple[str, str]]:
    """(kind, sentence) for what no robot could do. Lying, rolling and a fall's dips into the floor pass."""
    qpos = recording.qpos[:: -(-len(recording.qpos) // FRAMES_A_RECORDING)]
    other = "wxyz" if recording.quaternion == "xyzw" else "xyzw"
    reordered = qpos.copy()
    reordered[:, 3:7] = np.roll(qpos[:, 3:7], -1 if other == "wxyz" else 1, axis=1)
    (tilt, lowest), (other_tilt, other_lowest) = (
        _tilt_and_lowest(one, skeleton) for one in (qpos, reordered)
    )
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

    angles, (low, high) = recording.qpos[:, 7:], model.jnt_range[1:].T
    beyond = np.maximum(low - angles, angles - high) * model.jnt_limited[1:]
    if beyond.max() > LIMIT_MARGIN:
        frame, joint = np.unravel_index(beyond.argmax(), beyond.shape)
        found = f"has {JOINTS[joint]} at {angles[frame, joint]:.2f} rad in frame {frame}"
        limits = f"beyond its joint limits of {low[joint]:.2f} to {high[joint]:.2f}"
        yield "limits", f"{found}, {limits}. Check env.motion_joint_order, and the angles' signs."


def _tilt_and_lowest(qpos: np.ndarray, skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the pelvis's tilt in degrees, and the height of the lowest link's origin."""
    heights = skeleton.bodies(qpos, np.zeros_like(qpos[:, 1:])).position[..., 2]
    return np.degrees(np.arccos(matrix_of(qpos[:, 3:7])[:, 2, 2].clip(-1, 1))), heights.min(axis=1)


def out_of_reach(recordings: Sequence[Recording], reach: np.ndarray) -> np.ndarray:
    """[frames, joints]: true where an angle is further from the default pose than an action's target."""
    return np.concatenate([np.abs(recording.qpos[:, 7:] - DEFAULT_POSE) > reach for recording in recordings])


def penalty_shares(
    recordings: Sequence[Recording], model: mujoco.MjModel, skeleton: Skeleton
) -> dict[str, float]:
    """The share of frames that trip each of the `POSE_PENALTIES`, from an evenly spread sample."""
    stride = -(-sum(len(recording.qpos) - 1 for recording in recordings) // PENALTY_FRAMES)
    data, states, frame = mujoco.MjData(model), [], 0
    for recording in recordings:
        while frame < len(recording.qpos) - 1:
            data.qpos, data.ctrl = recording.qpos[frame], recording.qpos[frame, 7:]
            mujoco.mj_differentiatePos(
                model, data.qvel, 1 / recording.fps, data.qpos, recording.qpos[frame + 1]
            )
            mujoco.mj_forward(model, data)
            states.append((data.qpos.copy(), data.qvel.copy(), data.sensordata.copy()))
            frame += stride
        frame -= len(recording.qpos) - 1
    qpos, qvel, sensors = map(np.array, zip(*states, strict=True))
    torques, forces = split_sensors(sensors)
    raw = penalties(
        angles=qpos[:, 7:],
        ranges=model.jnt_range[1:],
        torques=torques,
        command_change=0 * torques,
        forces=forces,
        bodies=skeleton.bodies(qpos, qvel),
    )
    return {name: float((raw[name] > least).mean()) for name, least in POSE_PENALTIES.items()}
