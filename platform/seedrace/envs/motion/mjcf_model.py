"""From a user's MJCF file to a model that FB-CPR can drive."""

import math
from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np

from seedrace.errors import InputError

_ONE_AXIS = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)


def load_model(path: Path, edit: Callable[[mujoco.MjSpec], None], control_rate: int) -> mujoco.MjModel:
    if not path.is_file():
        raise InputError(f"{path} is not on this machine. Give the robot's MJCF file.")
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        edit(spec)
        substeps = math.ceil(round(1 / (control_rate * spec.option.timestep), 6))
        spec.option.timestep = 1 / (control_rate * substeps)
        model = spec.compile()
        if problem := _problem(model):
            raise InputError(f"{path}: {problem}")
        if spec.camera("track") is None:
            _add_camera(spec, model)
            model = spec.compile()
    except ValueError as error:
        raise InputError(f"{path}: MuJoCo cannot load it: {str(error).strip()}") from error
    return model


def _problem(model: mujoco.MjModel) -> str | None:
    if not model.nu:
        return "it has no actuators. Add one for each joint that the policy drives."
    free_base = int(model.njnt and model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE.value)
    if model.njnt == free_base:
        return "it has no hinge or slide joint, so there is no pose to track."
    for index in range(free_base, model.njnt):
        name = model.joint(index).name
        if model.jnt_type[index] not in _ONE_AXIS:
            return (
                f"joint '{name or index}' is a ball or a second free joint. "
                "Use hinges in a ball's place, and remove loose objects."
            )
        if not name:
            return f"joint {index} has no name, which motion files and exports need. Name it."
    for index in range(model.nu):
        name = model.actuator(index).name or index
        if not model.actuator_ctrllimited[index]:
            return f"actuator '{name}' has no ctrlrange, so an action has no scale. Give it one."
        if model.actuator_actnum[index]:
            return f"actuator '{name}' has a state that no motion records. Use a motor or a position servo."
    if free_base and not (model.body_weldid[model.geom_bodyid] == 0).any():
        return "the robot has a free base and no floor. Give the scene's file, which includes the robot's."
    return None


def _add_camera(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """It looks at the robot from its front left, and follows a free base."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    root = model.body_rootid[model.jnt_bodyid[0]]
    own = model.body_rootid[model.geom_bodyid] == root
    places, sizes = data.geom_xpos[own], model.geom_rbound[own, None]
    low, high = (places - sizes).min(axis=0), (places + sizes).max(axis=0)
    distance = 1.3 * np.linalg.norm(high - low)
    outwards = np.array([2, 2, 1]) / 3
    right = np.cross([0, 0, 1], outwards)
    # A camera in a body is placed in that body's frame.
    to_body = data.xmat[root].reshape(3, 3).T
    spec.bodies[root].add_camera(
        name="track",
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACK,
        pos=to_body @ ((low + high) / 2 + distance * outwards - data.xpos[root]),
        xyaxes=[*to_body @ right, *to_body @ np.cross(outwards, right)],
    )


def joint_targets(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's lowest and highest target. Only a position servo bounds it."""
    low, high = np.full(model.njnt, -np.inf), np.full(model.njnt, np.inf)
    for index in range(model.nu):
        gain, stiffness = model.actuator_gainprm[index, 0], -model.actuator_biasprm[index, 1]
        if model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT.value and stiffness > 0:
            joint, gear = model.actuator_trnid[index, 0], model.actuator_gear[index, 0]
            targets = (gain * model.actuator_ctrlrange[index] + model.actuator_biasprm[index, 0]) / stiffness
            low[joint], high[joint] = np.sort(targets / gear)
    has_angle = model.jnt_type != mujoco.mjtJoint.mjJNT_FREE.value
    return low[has_angle], high[has_angle]
