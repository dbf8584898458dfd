"""The MuJoCo model. Only the listed pairs of geoms collide, which keeps a step cheap."""

from itertools import product

import mujoco

from seedrace.envs.stacking.arm import BASE_DISTANCE, FACING, HAND, LINK, OPEN, SHOULDER_HEIGHT, SIDES

BLOCK = 0.04
"""A block's edge, in metres."""
TIMESTEP = 0.01
SUBSTEPS = 5
CAMERA = "track"
HAND_CAMERAS = [f"{side}_hand" for side in SIDES]

# Columns of the sensor data. Contact sensors count contact points.
HANDS = slice(0, 6)
TOUCH = slice(6, 10)
"""[hand, block]."""
ON_TABLE = slice(10, 12)
BLOCKS_TOUCH = 12
COLLISIONS = slice(13, 16)
"""Each hand with the table, and the hands with each other."""

_COLOURS = {"left": "0.9 0.33 0.2 1", "right": "0.15 0.45 0.85 1"}
_GAINS = {
    **dict.fromkeys(("waist", "shoulder", "elbow"), (800, 36)),
    **dict.fromkeys(("pitch", "roll"), (700, 32)),
    **dict.fromkeys(("finger0", "finger1"), (250, 9)),
}
"""kp and kv. Armature keeps them stable under Euler's method. An implicit method would hide the damping
from the contact solver, and held blocks would slide ahead of the hand."""
_HAND_PARTS = ("palm", "finger0", "finger1")


def _finger(side: str, index: int) -> str:
    outward = 1 - 2 * index
    return f"""
    <body pos="0 {outward * 0.005} {0.02 - HAND}" gravcomp="1">
      <joint name="{side}_finger{index}" type="slide" axis="0 {outward} 0" armature="0.1"/>
      <geom name="{side}_finger{index}" type="box" size="0.015 0.005 0.03" mass="0.05" material="dark"/>
    </body>"""


def _arm(side: str, facing: float) -> str:
    hub = 'type="cylinder" zaxis="0 1 0" mass="0.1" material="dark"'
    return f"""
    <body pos="{-facing * BASE_DISTANCE} 0 0" xyaxes="{facing} 0 0 0 {facing} 0" gravcomp="1">
      <joint name="{side}_waist" axis="0 0 1"/>
      <geom type="cylinder" fromto="0 0 0 0 0 0.03" size="0.06" mass="0.5" rgba="{_COLOURS[side]}"/>
      <geom type="cylinder" fromto="0 0 0 0 0 {SHOULDER_HEIGHT}" size="0.032" mass="0.5"/>
      <body pos="0 0 {SHOULDER_HEIGHT}" gravcomp="1">
        <joint name="{side}_shoulder"/>
        <geom size="0.038 0.038" {hub}/>
        <geom type="capsule" fromto="0 0 0 {LINK} 0 0" size="0.024" mass="0.5"/>
        <body pos="{LINK} 0 0" gravcomp="1">
          <joint name="{side}_elbow"/>
          <geom size="0.03 0.03" {hub}/>
          <geom type="capsule" fromto="0 0 0 {LINK} 0 0" size="0.018" mass="0.3"/>
          <body name="{side}_hand" pos="{LINK} 0 0" gravcomp="1">
            <joint name="{side}_pitch"/>
            <joint name="{side}_roll" axis="0 0 1"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.03" size="0.022" mass="0.1" material="dark"/>
            <geom name="{side}_palm" type="box" pos="0 0 {0.06 - HAND}" size="0.018 {OPEN + 0.012} 0.012"
                  mass="0.1"/>
            <site name="{side}_grasp" pos="0 0 {-HAND}" group="4"/>
            <camera name="{side}_hand" pos="0.05 0 {0.045 - HAND}" xyaxes="0 1 0 -0.87 0 0.5" fovy="115"/>
            {_finger(side, 0)}{_finger(side, 1)}
          </body>
        </body>
      </body>
    </body>"""


def _block(side: str, facing: float) -> str:
    return f"""
    <body name="{side}_block" pos="{-facing * 0.23} 0 {BLOCK / 2}">
      <freejoint/>
      <geom name="{side}_block" type="box" size="{f"{BLOCK / 2} " * 3}" mass="0.05" rgba="{_COLOURS[side]}"/>
    </body>"""


def _pairs() -> str:
    left, right = ([f"{side}_{part}" for part in _HAND_PARTS] for side in SIDES)
    blocks = [f"{side}_block" for side in SIDES]
    fingers = left[1:] + right[1:]
    pairs = [tuple(blocks), *product(["table"], blocks + fingers), *product(left + right, blocks)]
    return "".join(f'<pair geom1="{a}" geom2="{b}"/>' for a, b in [*pairs, *product(left, right)])


def _sensors() -> str:
    contacts = [
        *(f'subtree1="{hand}_hand" body2="{block}_block"' for hand, block in product(SIDES, SIDES)),
        *(f'geom1="table" body2="{side}_block"' for side in SIDES),
        'body1="left_block" body2="right_block"',
        *(f'geom1="table" subtree2="{side}_hand"' for side in SIDES),
        'subtree1="left_hand" subtree2="right_hand"',
    ]
    hands = "".join(f'<framepos objtype="site" objname="{side}_grasp"/>' for side in SIDES)
    return hands + "".join(f'<contact {between} data="found"/>' for between in contacts)


def build_model() -> mujoco.MjModel:
    """qpos holds the left arm, the right arm, the left block and the right block."""
    actuators = "".join(
        f'<position joint="{side}_{joint}" kp="{kp}" kv="{kv}"/>'
        for side, (joint, (kp, kv)) in product(SIDES, _GAINS.items())
    )
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco model="StackTwoBlocks">
      <option timestep="{TIMESTEP}" integrator="Euler" tolerance="1e-6"/>
      <size memory="1M"/>
      <statistic center="0 0 0.1" extent="1"/>
      <visual><headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3"/><quality shadowsize="2048"/></visual>
      <asset>
        <texture type="skybox" builtin="flat" rgb1="0.8 0.83 0.87" rgb2="0.8 0.83 0.87" width="8"/>
        <material name="light" rgba="0.93 0.93 0.95 1"/>
        <material name="dark" rgba="0.2 0.21 0.24 1"/>
      </asset>
      <default>
        <geom contype="0" conaffinity="0" material="light"/>
        <joint axis="0 1 0" armature="0.5"/>
      </default>
      <worldbody>
        <light pos="0.3 -0.6 1.6" dir="-0.3 0.6 -1.6" diffuse="0.5 0.5 0.5"/>
        <camera name="{CAMERA}" pos="0.55 -0.85 0.52" xyaxes="0.85 0.49 0 -0.16 0.28 0.95"/>
        <geom name="table" type="box" pos="0 0 -0.02" size="0.55 0.2 0.02" rgba="0.78 0.68 0.54 1"/>
        {"".join(map(_arm, SIDES, FACING))}
        {"".join(map(_block, SIDES, FACING))}
      </worldbody>
      <contact>{_pairs()}</contact>
      <actuator>{actuators}</actuator>
      <sensor>{_sensors()}</sensor>
    </mujoco>""")
