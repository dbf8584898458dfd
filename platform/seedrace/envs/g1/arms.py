"""The G1's shoulders and elbows on a fixed base: a real robot that FB-CPR can learn on a CPU."""

from pathlib import Path

import mujoco

from seedrace.envs.g1.joints import FILE_LAYOUT
from seedrace.envs.g1.model import packaged_mjcf
from seedrace.envs.mjcf_robot import MjcfRobot


class G1Arms(MjcfRobot):
    control_rate = 30
    recorded_as = FILE_LAYOUT  # It learns from motions of the whole G1.

    def model_file(self) -> Path:
        return packaged_mjcf()

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        for element in [*spec.keys, *spec.sensors, *spec.actuators]:
            spec.delete(element)
        for joint in spec.joints:
            if "shoulder" in joint.name or "elbow" in joint.name:
                servo = spec.add_actuator(name=joint.name, target=joint.name, ctrlrange=joint.range)
                servo.trntype = mujoco.mjtTrn.mjTRN_JOINT
                servo.set_to_position(kp=14.251, kv=0.907)
            else:
                spec.delete(joint)
