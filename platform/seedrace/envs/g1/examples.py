"""Generated G1 motions, so that the examples need no data set. They are plausible poses, not captures."""

import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.joints import DEFAULT_POSE, FEET, JOINTS, joints_named
from seedrace.envs.g1.kinematics import Skeleton
from seedrace.envs.motion.recording import Recording

FPS = 30
SOLE = 0.035  # m below the ankle
KINDS = ("walk", "squat", "wave", "twist")
MIRRORED = np.array([1, -1])  # left, right


def example_recording(index: int, frames: int, skeleton: Skeleton, rng: np.random.Generator) -> Recording:
    kind = KINDS[index % len(KINDS)]
    time = np.arange(frames)[:, None] / FPS
    hertz = rng.uniform(0.7, 1.1) if kind == "walk" else rng.uniform(0.2, 0.5)
    phase = 2 * np.pi * (hertz * time + rng.random())
    size = rng.uniform(0.5, 1.0)
    swing, lift = size * np.sin(phase), size * (1 - np.cos(phase)) / 2
    moves: dict[str, np.ndarray | float] = {"shoulder_roll": 0.25 * MIRRORED, "elbow": rng.uniform(0.3, 1.2)}
    speed = turn_rate = 0.0
    if kind == "walk":
        bend = 0.8 * size * (np.cos(phase) * MIRRORED).clip(min=0) ** 2
        stride = 0.35 * swing * MIRRORED
        moves |= {"hip_pitch": -stride - bend / 2, "knee": bend, "ankle_pitch": (stride - bend) / 2}
        moves["shoulder_pitch"] = stride
        speed, turn_rate = 0.9 * size * hertz, rng.uniform(-0.3, 0.3)
    elif kind == "squat":
        moves |= {"hip_pitch": -0.9 * lift, "knee": 1.5 * lift, "ankle_pitch": -0.6 * lift}
        moves["shoulder_pitch"] = -1.2 * lift
    elif kind == "wave":
        moves["shoulder_pitch"] = -2.4 * lift * rng.uniform(0.2, 1.0, 2)
        moves["shoulder_yaw"] = 0.5 * size * np.sin(3 * phase) * MIRRORED
    else:
        moves |= {"waist_yaw": 0.8 * swing, "shoulder_roll": (0.25 + lift) * MIRRORED}

    qpos = np.zeros((len(time), 7 + len(JOINTS)))
    angles = qpos[:, 7:]
    angles[:] = DEFAULT_POSE
    for name, move in moves.items():
        angles[:, joints_named(name)] += move
    yaw = rng.uniform(-np.pi, np.pi) + turn_rate * time
    qpos[:, :2] = np.cumsum(speed * np.hstack([np.cos(yaw), np.sin(yaw)]), axis=0) / FPS
    qpos[:, 3:7] = Rotation.from_euler("z", yaw).as_quat(scalar_first=True)
    return Recording(f"{kind}_{index}", on_the_ground(qpos, skeleton), FPS)


def on_the_ground(qpos: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """These poses, each moved so that its lower foot rests on the floor."""
    feet = skeleton.bodies(qpos, np.zeros_like(qpos[:, 1:])).position[:, FEET, 2]
    placed = qpos.copy()
    placed[:, 2] += SOLE - feet.min(axis=1)
    return placed
