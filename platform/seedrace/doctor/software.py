"""A node's packages, its compiler and its rendering."""

import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata

from seedrace.doctor.checks import Check, attempt
from seedrace.trainers.compiler import compiler_problem

OPTIONAL = ("isaaclab", "rsl-rl-lib")
"""A node may lack these: a head seldom has the simulator."""
_BALL = """<mujoco><worldbody><light pos="0 0 3"/>
<body><joint type="slide"/><geom size="1" rgba="1 0 0 1"/></body></worldbody></mujoco>"""


def versions(packages: Iterable[str]) -> dict[str, str]:
    """Without a build's suffix, since a head may well have torch's +cpu."""
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package).partition("+")[0]
    return found


def check_versions(node: str, drivers: Mapping[str, str]) -> Check:
    own = versions(drivers.keys() - {"python"})
    different = [
        f"{package} is {own.get(package, 'missing')} here and {version} on the driver"
        for package, version in drivers.items()
        if own.get(package, version if package in OPTIONAL else None) != version
    ]
    if different:
        fix = "Give every node one image, or run `make install` from one commit on each."
        return Check("versions", node, False, f"{'; '.join(different)}.", fix)
    return Check("versions", node, True, ", ".join(f"{name} {own[name]}" for name in drivers if name in own))


def check_compiler(node: str) -> Check:
    if problem := compiler_problem():
        return Check("compiler", node, False, problem, "Install it on this node, or set compile to false.")
    return Check("compiler", node, True, "compiled C against Python.h, as torch.compile does")


def check_rendering(node: str) -> Check:
    fix = "Install EGL or OSMesa, as with `apt-get install libosmesa6`. Videos and cameras need one."
    return attempt("rendering", node, fix, _render)


def _render() -> str:
    import mujoco
    import numpy as np

    from seedrace.envs.rendering import render_poses

    (frame,) = render_poses(mujoco.MjModel.from_xml_string(_BALL), np.zeros((1, 1)), size=(32, 32))
    red, green, _ = frame[16, 16]
    if red <= green:
        raise ValueError("a red ball was drawn, and the frame does not show it")
    return "drew a MuJoCo frame with no display"
