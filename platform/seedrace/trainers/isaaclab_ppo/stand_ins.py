"""Stand-ins for the USD files that Isaac-Cartpole and Isaac-Reach-Franka load from NVIDIA's servers.

The names, joints and limits are those that the tasks expect. Masses and gains are plausible guesses, and
the robots have no colliders. The files are plain text, as Isaac Sim must start before `pxr` is imported.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import Literal

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Joint:
    name: str
    kind: Literal["Revolute", "Prismatic", "Fixed"]
    axis: Literal["X", "Y", "Z"] = "Z"
    limits: tuple[float, float] | None = None
    """In rad or m."""
    gains: tuple[float, float] = (0.0, 0.0)
    """Stiffness and damping, per rad or m."""
    armature: float = 0.0


@dataclass(frozen=True)
class Link:
    """A solid box, and the joint that holds it to its parent. Lengths are in m."""

    name: str
    parent: str | None
    joint: Joint
    mass: float
    size: Vector
    centre: Vector = (0, 0, 0)
    offset: Vector = (0, 0, 0)
    """Of the link's frame in its parent's, as is `turn`."""
    turn: Vector = (0, 0, 0)
    """Roll, pitch and yaw in degrees."""


def _cartpole() -> list[Link]:
    slide = Joint("slider_to_cart", "Prismatic", "Y", (-4, 4))
    hinge = Joint("cart_to_pole", "Revolute", "X")
    return [
        Link("slider", None, Joint("root_joint", "Fixed"), 1, (0.03, 8, 0.03)),
        Link("cart", "slider", slide, 1, (0.2, 0.25, 0.2)),
        Link("pole", "cart", hinge, 1, (0.04, 0.06, 1), centre=(0, 0, 0.47), offset=(0.12, 0, 0)),
    ]


def _panda() -> list[Link]:
    """The kinematics and limits are those of Franka's data sheet."""
    arm = [  # offset, roll, limits, mass, centre of mass
        ((0, 0, 0.333), 0, (-2.8973, 2.8973), 3.0, (0, 0, -0.06)),
        ((0, 0, 0), -90, (-1.7628, 1.7628), 3.0, (0, -0.07, 0)),
        ((0, -0.316, 0), 90, (-2.8973, 2.8973), 2.5, (0.04, 0, -0.05)),
        ((0.0825, 0, 0), 90, (-3.0718, -0.0698), 2.5, (-0.04, 0.06, 0)),
        ((-0.0825, 0.384, 0), -90, (-2.8973, 2.8973), 2.5, (0, 0.03, -0.11)),
        ((0, 0, 0), 90, (-0.0175, 3.7525), 1.5, (0.05, 0, 0)),
        ((0.088, 0, 0), 90, (-2.8973, 2.8973), 0.5, (0, 0, 0.07)),
    ]
    links = [Link("panda_link0", None, Joint("root_joint", "Fixed"), 3, (0.2, 0.2, 0.14))]
    for n, (offset, roll, limits, mass, centre) in enumerate(arm, start=1):
        gains = (600, 50) if n <= 4 else (200, 15)
        joint = Joint(f"panda_joint{n}", "Revolute", "Z", limits, gains, armature=0.1)
        size = (0.12, 0.12, 0.2)
        links.append(Link(f"panda_link{n}", links[-1].name, joint, mass, size, centre, offset, (roll, 0, 0)))
    flange = Joint("panda_hand_joint", "Fixed")
    size, centre = (0.06, 0.2, 0.07), (0, 0, 0.03)
    links.append(Link("panda_hand", "panda_link7", flange, 0.7, size, centre, (0, 0, 0.107), (0, 0, -45)))
    for n, side, yaw in ((1, "left", 0), (2, "right", 180)):
        joint = Joint(f"panda_finger_joint{n}", "Prismatic", "Y", (0, 0.04), (350, 20), armature=0.1)
        size, centre, offset = (0.02, 0.02, 0.05), (0, 0.01, 0.025), (0, 0, 0.0584)
        links.append(
            Link(f"panda_{side}finger", "panda_hand", joint, 0.02, size, centre, offset, (0, 0, yaw))
        )
    return links


def _prim(kind: str, name: str, body: Iterable[str] = (), schemas: Sequence[str] = ()) -> str:
    quoted = ", ".join(f'"{schema}"' for schema in schemas)
    applied = f" (prepend apiSchemas = [{quoted}])" if schemas else ""
    return "\n".join([f'def {kind} "{name}"{applied}', "{", *(indent(line, "    ") for line in body), "}"])


def _layer(name: str, children: Iterable[str], schemas: Sequence[str] = ()) -> str:
    header = f'#usda 1.0\n(\n    defaultPrim = "{name}"\n    metersPerUnit = 1\n    upAxis = "Z"\n)\n'
    return f"{header}{_prim('Xform', name, children, schemas)}\n"


def _tuple(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value:.9f}' for value in values)})"


def _orientation(pose: RigidTransform) -> str:
    return _tuple(pose.rotation.as_quat(scalar_first=True))


def _body(link: Link, pose: RigidTransform) -> str:
    squares = np.square(link.size)
    box = [
        "double size = 1",
        f"double3 xformOp:translate = {_tuple(link.centre)}",
        f"float3 xformOp:scale = {_tuple(link.size)}",
        'uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:scale"]',
    ]
    body = [
        f"float physics:mass = {link.mass}",
        f"point3f physics:centerOfMass = {_tuple(link.centre)}",
        f"float3 physics:diagonalInertia = {_tuple(link.mass * (squares.sum() - squares) / 12)}",
        "quatf physics:principalAxes = (1, 0, 0, 0)",
        f"double3 xformOp:translate = {_tuple(pose.translation)}",
        f"quatd xformOp:orient = {_orientation(pose)}",
        'uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:orient"]',
        _prim("Cube", "visual", box),
    ]
    return _prim("Xform", link.name, body, ["PhysicsRigidBodyAPI", "PhysicsMassAPI"])


def _joint(robot: str, link: Link, in_parent: RigidTransform) -> str:
    joint = link.joint
    body = [
        *([f"rel physics:body0 = </{robot}/{link.parent}>"] if link.parent else []),
        f"rel physics:body1 = </{robot}/{link.name}>",
        f"point3f physics:localPos0 = {_tuple(in_parent.translation)}",
        f"quatf physics:localRot0 = {_orientation(in_parent)}",
    ]
    if joint.kind == "Fixed":
        return _prim("PhysicsFixedJoint", joint.name, body)
    # USD gives angles in degrees, and angular gains per degree.
    drive, unit = ("angular", math.degrees(1)) if joint.kind == "Revolute" else ("linear", 1.0)
    body += [
        f'uniform token physics:axis = "{joint.axis}"',
        f"float drive:{drive}:physics:stiffness = {joint.gains[0] / unit}",
        f"float drive:{drive}:physics:damping = {joint.gains[1] / unit}",
        f"float newton:armature = {joint.armature}",
    ]
    if joint.limits:
        lower, upper = (limit * unit for limit in joint.limits)
        body += [f"float physics:lowerLimit = {lower}", f"float physics:upperLimit = {upper}"]
    return _prim(f"Physics{joint.kind}Joint", joint.name, body, [f"PhysicsDriveAPI:{drive}"])


def _robot(name: str, links: Iterable[Link]) -> str:
    poses: dict[str | None, RigidTransform] = {None: RigidTransform.identity()}
    prims = []
    for link in links:
        turn = Rotation.from_euler("xyz", link.turn, degrees=True)
        in_parent = RigidTransform.from_components(link.offset, turn)
        poses[link.name] = poses[link.parent] * in_parent
        prims += [_body(link, poses[link.name]), _joint(name, link, in_parent)]
    return _layer(name, prims, ["PhysicsArticulationRootAPI"])


def _files() -> dict[str, str]:
    plane = _prim("Plane", "CollisionPlane", ['uniform token axis = "Z"'], ["PhysicsCollisionAPI"])
    ground = "Isaac/IsaacLab/Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda"
    return {
        ground: _layer("Ground", [plane]),
        "Isaac/IsaacLab/Robots/Classic/Cartpole/cartpole.usd": _robot("cartpole", _cartpole()),
        "Isaac/IsaacLab/Robots/FrankaEmika/franka_panda.usda": _robot("panda", _panda()),
        "Isaac/Props/UIElements/frame_prim.usd": _layer("Frame", [_prim("Sphere", "origin")]),
    }


def write(cache: Path) -> Path:
    """An asset root under `cache`, named by its content. Many processes may call this at once."""
    files = _files()
    root = cache / f"isaaclab-stand-ins-{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}"
    for name, text in files.items():
        path = root / name
        if not path.is_file() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}.partial")
            draft.write_text(text)
            draft.replace(path)
    return root
