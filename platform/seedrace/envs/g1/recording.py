"""A G1 motion as its file has it, and what must be known to read one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from seedrace.envs.g1.joints import JOINT_ORDERS, JOINTS
from seedrace.errors import InputError

COLUMNS = 7 + len(JOINTS)
LAYOUT = "root x y z, root quaternion x y z w, and 29 joint angles"

QuaternionOrder = Literal["xyzw", "wxyz"]


@dataclass(frozen=True)
class Recording:
    name: str
    qpos: np.ndarray
    """[frames, 36], with the quaternion as MuJoCo's w, x, y, z."""
    fps: float
    end: str = ""
    """Where its last frame is, for messages."""
    source: str = ""
    """Its file, and its name there if the file holds several."""
    quaternion: QuaternionOrder = "xyzw"
    """How the file was read."""


@dataclass(frozen=True)
class Conventions:
    """What a file may not say. None stands for its format's usual choice."""

    fps: float = 30
    quaternion: QuaternionOrder | None = None
    joint_order: str | Sequence[str] | None = None
    height_offset: float = 0.0


class OtherFormat(InputError):
    """A file that is no G1 motion at all, as opposed to a faulty one."""


def checked_qpos(rows: np.ndarray, quaternion: QuaternionOrder, place: Callable[[int], str]) -> np.ndarray:
    """From rows of root position, quaternion and joint angles. `place` names a row by its index."""
    length = np.linalg.norm(rows[:, 3:7], axis=1)
    faults = {
        "a value is not finite. Mend or remove this frame.": ~np.isfinite(rows).all(axis=1),
        f"the root's quaternion does not have length 1. A frame is {LAYOUT}.": np.abs(length - 1) > 0.1,
        "a joint angle is beyond a full turn. Angles are in radians.": np.abs(rows[:, 7:]).max(axis=1)
        > 2 * np.pi,
        "the root is over 10 m from the ground. Positions are in metres.": np.abs(rows[:, 2]) > 10,
    }
    for problem, faulty in faults.items():
        if faulty.any():
            raise InputError(f"{place(int(faulty.argmax()))}: {problem}")
    rotation = np.roll(rows[:, 3:7], quaternion == "xyzw", axis=1) / length[:, None]
    return np.hstack([rows[:, :3], rotation, rows[:, 7:]])


def joint_columns(order: str | Sequence[str], place: str) -> list[int]:
    """Where each of our joints is in a file with this order."""
    names = [
        name.removesuffix("_joint") for name in (JOINT_ORDERS[order] if isinstance(order, str) else order)
    ]
    if sorted(names) != sorted(JOINTS):
        odd = sorted(set(names) ^ set(JOINTS))[:4]
        raise other_robot(
            place, f"its {len(names)} joints differ from ours in {', '.join(odd) or 'a repeat'}"
        )
    return [names.index(joint) for joint in JOINTS]


def other_robot(place: str, evidence: str) -> InputError:
    return InputError(
        f"{place}: {evidence}. It is another robot's motion: retarget it to the G1 with 29 joints."
    )
