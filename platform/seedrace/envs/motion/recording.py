"""A motion as its file has it, and what must be known to read one."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from seedrace.errors import InputError

QuaternionOrder = Literal["xyzw", "wxyz"]
ROOT_COLUMNS = 7
"""A free base's position and quaternion."""


@dataclass(frozen=True)
class FileLayout:
    """What a frame of a robot's motion files holds."""

    robot: str
    """Its name, for messages."""
    joints: tuple[str, ...]
    """In the order of a file that names none."""
    free_base: bool
    quaternion: QuaternionOrder | None = None
    """The order in a table with no header. None: there is no usual one, so the user must say."""
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Orders of the joints that have a name."""
    positive_axes: bool = False
    """Whether every joint turns about a positive coordinate axis, as reading `pose_aa` needs."""

    @property
    def root_columns(self) -> int:
        return ROOT_COLUMNS if self.free_base else 0

    @property
    def columns(self) -> int:
        return self.root_columns + len(self.joints)

    @property
    def description(self) -> str:
        root = "root x y z, root quaternion, and " if self.free_base else ""
        return f"{root}{len(self.joints)} joint angles"


@dataclass(frozen=True)
class Recording:
    name: str
    qpos: np.ndarray
    """[frames, columns], with any quaternion as MuJoCo's w, x, y, z."""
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

    layout: FileLayout
    fps: float = 30
    quaternion: QuaternionOrder | None = None
    joint_order: str | Sequence[str] | None = None
    height_offset: float = 0.0

    def table_quaternion(self, place: str) -> QuaternionOrder:
        """The order in a table that does not state it."""
        order = self.quaternion or self.layout.quaternion
        if order is None and self.layout.free_base:
            raise InputError(
                f"{place} does not say where its quaternion has w. Set env.motion_quaternion: wxyz for "
                "MuJoCo's qpos, or xyzw for Unitree's files."
            )
        return order or "wxyz"


class OtherFormat(InputError):
    """A file that is no motion at all, as opposed to a faulty one."""


def checked_qpos(
    rows: np.ndarray, layout: FileLayout, quaternion: QuaternionOrder, place: Callable[[int], str]
) -> np.ndarray:
    """From rows of any root's position and quaternion, and joint angles. `place` names a row by its index."""

    def refuse(faulty: np.ndarray, problem: str) -> None:
        if faulty.any():
            raise InputError(f"{place(int(faulty.argmax()))}: {problem}")

    refuse(~np.isfinite(rows).all(axis=1), "a value is not finite. Mend or remove this frame.")
    qpos = rows.copy()
    if layout.free_base:
        length = np.linalg.norm(rows[:, 3:7], axis=1)
        problem = f"the root's quaternion does not have length 1. A frame is {layout.description}."
        refuse(np.abs(length - 1) > 0.1, problem)
        refuse(np.abs(rows[:, 2]) > 10, "the root is over 10 m from the ground. Positions are in metres.")
        qpos[:, 3:7] = np.roll(rows[:, 3:7], quaternion == "xyzw", axis=1) / length[:, None]
    largest = np.abs(rows[:, layout.root_columns :]).max(axis=1)
    refuse(largest > 2 * np.pi, "a joint angle is beyond a full turn. Angles are in radians.")
    return qpos


def short_names(joints: Iterable[str]) -> list[str]:
    """Files and models differ in whether a joint's name ends in `_joint`."""
    return [name.removesuffix("_joint") for name in joints]


def joint_columns(order: str | Sequence[str] | None, layout: FileLayout, place: str) -> list[int]:
    """Where each of the layout's joints is in a file with this order. None is the layout's own."""
    names = short_names(layout.orders[order] if isinstance(order, str) else order or layout.joints)
    ours = short_names(layout.joints)
    if sorted(names) != sorted(ours):
        odd = ", ".join(sorted(set(names) ^ set(ours))[:4]) or "a repeat"
        raise other_robot(place, f"its {len(names)} joints differ from ours in {odd}", layout)
    return [names.index(joint) for joint in ours]


def other_robot(place: str, evidence: str, layout: FileLayout) -> InputError:
    return InputError(
        f"{place}: {evidence}. It is another robot's motion: "
        f"retarget it to the {layout.robot} with {len(layout.joints)} joints."
    )


def control_frames(frames: int, fps: float, control_rate: int) -> int:
    """How many control steps start before the last of `frames`."""
    return math.ceil(round((frames - 1) * control_rate / fps, 6))


def cut(
    recordings: Iterable[Recording], seconds: float, min_frames: int, control_rate: int
) -> Iterator[Recording]:
    """Whole clips of `seconds`. A shorter recording is kept as it is; what is left of a longer one is not."""
    for recording in recordings:
        if control_frames(len(recording.qpos), recording.fps, control_rate) < min_frames:
            needed = math.floor((min_frames - 1) * recording.fps / control_rate) + 2
            raise InputError(
                f"{recording.end}: the clip ends after {len(recording.qpos)} frames, and needs at least "
                f"{needed} at {recording.fps:g} frames/s. Lengthen or remove it."
            )
        length = max(2, round(seconds * recording.fps))
        pieces = max(1, len(recording.qpos) // length)
        for piece in range(pieces):
            name = recording.name if pieces == 1 else f"{recording.name}_{piece}"
            yield replace(recording, name=name, qpos=recording.qpos[piece * length : (piece + 1) * length])
