"""How often motions trip the G1's penalties themselves."""

from collections.abc import Sequence

import mujoco
import numpy as np

from seedrace.envs.g1.kinematics import Skeleton
from seedrace.envs.g1.penalties import penalties, split_sensors
from seedrace.envs.motion.recording import Recording

PENALTY_FRAMES = 2000
POSE_PENALTIES = {
    "limits_dof_pos": 0.0,
    "penalty_undesired_contact": 0.0,
    "penalty_feet_ori": 0.1,
    "penalty_ankle_roll": 0.01,
    "penalty_slippage": 0.1,
}
"""Those that need no actions, each with the raw value above which a frame trips it."""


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
