"""The asset root of `assets: offline`: stand-ins for the USD files that tasks load from NVIDIA's servers.

`python -m seedrace.trainers.isaaclab_ppo.stand_ins` writes it and prints its path.
"""

import math
from pathlib import Path

import mujoco

from seedrace.envs import usd
from seedrace.trainers.interface import default_cache
from seedrace.trainers.isaaclab_ppo import asset_root, menagerie
from seedrace.trainers.isaaclab_ppo.asset_root import CARTPOLE, H1, PANDA

# The cartpole and the Panda have the names, joints and limits that the tasks expect. Their masses and gains
# are plausible guesses, and they have no colliders.
_CARTPOLE = """
<mujoco>
  <default><geom type="box" mass="1" contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="slider">
      <geom size="0.015 4 0.015"/>
      <body name="cart">
        <joint name="slider_to_cart" type="slide" axis="0 1 0" range="-4 4"/>
        <geom size="0.1 0.125 0.1" rgba="0.2 0.4 0.8 1"/>
        <body name="pole" pos="0.12 0 0">
          <joint name="cart_to_pole" axis="1 0 0"/>
          <geom size="0.02 0.03 0.5" pos="0 0 0.47" rgba="0.9 0.5 0.1 1"/>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
_PANDA_ARM = [  # From Franka's data sheet: offset, roll in degrees, limits. Guessed: mass, centre of mass.
    ((0, 0, 0.333), 0, (-2.8973, 2.8973), 3.0, (0, 0, -0.06)),
    ((0, 0, 0), -90, (-1.7628, 1.7628), 3.0, (0, -0.07, 0)),
    ((0, -0.316, 0), 90, (-2.8973, 2.8973), 2.5, (0.04, 0, -0.05)),
    ((0.0825, 0, 0), 90, (-3.0718, -0.0698), 2.5, (-0.04, 0.06, 0)),
    ((-0.0825, 0.384, 0), -90, (-2.8973, 2.8973), 2.5, (0, 0.03, -0.11)),
    ((0, 0, 0), 90, (-0.0175, 3.7525), 1.5, (0.05, 0, 0)),
    ((0.088, 0, 0), 90, (-2.8973, 2.8973), 0.5, (0, 0, 0.07)),
]


def write(cache: Path) -> Path:
    """The H1 has no stand-in of its own, so it is Menagerie's."""
    robots = {CARTPOLE: _cartpole, PANDA: _panda, **menagerie.installed(H1)}
    return asset_root.write(cache, "stand-ins", robots)


def _cartpole() -> str:
    return usd.robot_layer(mujoco.MjModel.from_xml_string(_CARTPOLE), "cartpole")


def _panda() -> str:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    box = {"type": mujoco.mjtGeom.mjGEOM_BOX, "contype": 0, "conaffinity": 0, "rgba": (0.9, 0.9, 0.9, 1)}
    link = spec.worldbody.add_body(name="panda_link0")
    link.add_geom(mass=3, size=(0.1, 0.1, 0.07), **box)
    for n, (offset, roll, limits, mass, centre) in enumerate(_PANDA_ARM, start=1):
        gains = {"stiffness": 600, "damping": 50} if n <= 4 else {"stiffness": 200, "damping": 15}
        link = link.add_body(name=f"panda_link{n}", pos=offset, euler=(math.radians(roll), 0, 0))
        link.add_joint(name=f"panda_joint{n}", range=limits, armature=0.1, **gains)
        link.add_geom(mass=mass, size=(0.06, 0.06, 0.1), pos=centre, **box)
    hand = link.add_body(name="panda_hand", pos=(0, 0, 0.107), euler=(0, 0, -math.pi / 4))
    hand.add_geom(mass=0.7, size=(0.03, 0.1, 0.035), pos=(0, 0, 0.03), **box)
    slide = {"type": mujoco.mjtJoint.mjJNT_SLIDE, "axis": (0, 1, 0), "range": (0, 0.04), "armature": 0.1}
    for n, side, yaw in ((1, "left", 0), (2, "right", math.pi)):
        finger = hand.add_body(name=f"panda_{side}finger", pos=(0, 0, 0.0584), euler=(0, 0, yaw))
        finger.add_joint(name=f"panda_finger_joint{n}", stiffness=350, damping=20, **slide)
        finger.add_geom(mass=0.02, size=(0.01, 0.01, 0.025), pos=(0, 0.01, 0.025), **box)
    return usd.robot_layer(spec.compile(), "panda")


if __name__ == "__main__":
    print(write(default_cache()))
