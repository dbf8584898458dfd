"""Motions in numpy files and pickles: GMR's, BeyondMimic's, retargeted AMASS and the published trainer's."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.motion.recording import (
    Conventions,
    FileLayout,
    OtherFormat,
    QuaternionOrder,
    Recording,
    checked_qpos,
    joint_columns,
    other_robot,
)
from seedrace.errors import InputError

MAX_UNPACKED_BYTES = 4 * 2**30


class Format(NamedTuple):
    """The keys of a record. Where the root's are of all bodies, the pelvis is the first or is named."""

    name: str
    position: str
    rotation: str
    angles: str
    quaternion: QuaternionOrder
    in_model_order: bool
    """Whether a file that names no joints has them in the model's order."""


FORMATS = (
    Format("GMR", "root_pos", "root_rot", "dof_pos", "xyzw", True),
    Format("BeyondMimic", "body_pos_w", "body_quat_w", "joint_pos", "wxyz", False),
    Format("AMASS", "body_positions", "body_rotations", "dof_positions", "wxyz", True),
)
_RECORD_KEYS = {"pose_aa", "poses", *(form.angles for form in FORMATS)}


def read_numpy(path: Path, name: str, conventions: Conventions, allow_pickle: bool) -> list[Recording]:
    try:
        content: Any = np.load(path, allow_pickle=allow_pickle)
        if isinstance(content, np.lib.npyio.NpzFile):
            with content as archive:
                assert archive.zip is not None
                sizes = [entry.file_size for entry in archive.zip.infolist()]
                if sum(sizes) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
                content = dict(archive)
    except Exception as error:  # unzipping and unpickling can raise anything
        if "allow_pickle" in str(error):
            raise OtherFormat(
                f"{path} is not plain numpy arrays, and loading Python objects can run code. "
                "If you trust it, set env.allow_pickle: true in the sweep file."
            ) from None
        raise InputError(
            f"{path} cannot be read as a numpy file ({error}). Copy or export it again."
        ) from error
    if isinstance(content, np.ndarray) and content.shape == ():
        content = content.item()
    return _recordings(content, path, name, conventions)


def read_pickle(path: Path, name: str, conventions: Conventions) -> list[Recording]:
    try:
        import joblib
    except ImportError:
        raise InputError(
            f'Reading {path} needs joblib. In a clone, run `pip install ".[humanoid]"`.'
        ) from None
    try:
        content = joblib.load(path)
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"{path} cannot be read as a joblib pickle: {error!r}") from error
    return _recordings(content, path, name, conventions)


def _recordings(content: Any, path: Path, name: str, conventions: Conventions) -> list[Recording]:
    """From one table of frames, one record, or records by name."""
    if isinstance(content, np.ndarray):
        return [_from_table(content, path, name, conventions)]
    if isinstance(content, Mapping) and content and all(isinstance(one, Mapping) for one in content.values()):
        return [
            _from_record(record, f"{path}, clip '{key}'", str(key), conventions)
            for key, record in content.items()
        ]
    return [_from_record(content, str(path), name, conventions)]


def _from_table(table: np.ndarray, path: Path, name: str, conventions: Conventions) -> Recording:
    layout, place = conventions.layout, str(path)
    if table.ndim != 2 or table.shape[1] != layout.columns:
        raise OtherFormat(
            f"{path} has the shape {list(table.shape)}, where a frame has {layout.columns}: "
            f"{layout.description}."
        )
    root, angles = np.hsplit(_numbers(table, "it", place), [layout.root_columns])
    rows = np.hstack([root, angles[:, joint_columns(conventions.joint_order, layout, place)]])
    stated = re.search(r"_(\d+)_jpos$", path.stem)
    fps = int(stated[1]) if stated else conventions.fps
    return _recording(rows, conventions.table_quaternion(place), fps, place, name, layout)


def _from_record(record: Any, place: str, name: str, conventions: Conventions) -> Recording:
    if not isinstance(record, Mapping) or not _RECORD_KEYS & record.keys():
        found = ", ".join(map(str, record))[:100] if isinstance(record, Mapping) else type(record).__name__
        known = ", ".join(f"{form.angles} ({form.name})" for form in FORMATS)
        raise OtherFormat(
            f"{place} holds no {conventions.layout.robot} motion ({found or 'nothing'}). "
            f"One has pose_aa, {known}."
        )
    layout = conventions.layout
    if not layout.free_base:
        raise InputError(
            f"{place} is the motion of a robot with a free base, and the {layout.robot} has a fixed one. "
            f"Give a CSV or .npy table of its {layout.description}."
        )
    form = next(
        (form for form in FORMATS if {form.position, form.rotation, form.angles} <= record.keys()), None
    )
    if "root_trans_offset" in record or (form is None and "pose_aa" in record):
        rows, quaternion = _from_rotation_vectors(record, place, layout), FORMATS[0].quaternion
    elif form:
        rows, quaternion = _rows(record, form, place, conventions), conventions.quaternion or form.quaternion
    elif "poses" in record:
        raise OtherFormat(
            f"{place} is a human (SMPL) motion. Retarget it to the {layout.robot} first, such as with GMR."
        )
    else:
        form = next(form for form in FORMATS if form.angles in record)
        raise InputError(
            f"{place}: beside {form.angles}, {form.name} has {form.position} and {form.rotation}."
        )
    return _recording(rows, quaternion, record.get("fps", conventions.fps), place, name, layout)


def _recording(
    rows: np.ndarray, quaternion: QuaternionOrder, rate: Any, place: str, name: str, layout: FileLayout
) -> Recording:
    fps = _numbers(rate, "fps", place).ravel()
    if fps.shape != (1,) or not 1 <= fps[0] <= 10_000:
        raise InputError(f"{place}: fps must be one number from 1 to 10,000, but it is {fps[:3]}.")
    if not len(rows):
        raise InputError(f"{place} holds no frames. Remove it.")
    qpos = checked_qpos(rows, layout, quaternion, lambda frame: f"{place}, frame {frame}")
    return Recording(name, qpos, float(fps[0]), f"{place}, frame {len(rows) - 1}", place, quaternion)


def _numbers(value: Any, key: str, place: str) -> np.ndarray:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{place}: {key} is not an array of numbers.") from None


def _names(value: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in np.ravel(value).tolist()]


def _rows(record: Mapping[str, Any], form: Format, place: str, conventions: Conventions) -> np.ndarray:
    keys, layout = (form.position, form.rotation, form.angles), conventions.layout
    joints = len(layout.joints)
    position, rotation, angles = (_numbers(record[key], key, place) for key in keys)
    if angles.ndim == 2 and angles.shape[1] != joints:
        raise other_robot(place, f"{form.angles} has {angles.shape[1]} joints", layout)
    if position.ndim == rotation.ndim == 3:
        bodies = _names(record.get("body_names", []))
        root = bodies.index("pelvis") if "pelvis" in bodies else 0
        if root < min(position.shape[1], rotation.shape[1]):
            position, rotation = position[:, root], rotation[:, root]
    frames = angles.shape[:1]
    if [part.shape for part in (position, rotation, angles)] != [(*frames, n) for n in (3, 4, joints)]:
        found = ", ".join(f"{key} {list(np.shape(record[key]))}" for key in keys)
        raise InputError(f"{place}: a {form.name} frame has 3, 4 and {joints} values, but this has {found}.")
    stated = next((_names(record[key]) for key in ("joint_names", "dof_names") if key in record), None)
    order = stated or conventions.joint_order
    if not order and not form.in_model_order:
        advice = (
            "isaac if Isaac Lab wrote it, or unitree if mjlab or MuJoCo did"
            if "isaac" in layout.orders
            else "their names, in the file's order"
        )
        raise InputError(
            f"{place} is a {form.name} file, which does not name its joints. "
            f"Set env.motion_joint_order: {advice}."
        )
    return np.hstack([position, rotation, angles[:, joint_columns(order, layout, place)]])


def _from_rotation_vectors(record: Mapping[str, Any], place: str, layout: FileLayout) -> np.ndarray:
    if not layout.positive_axes:
        raise InputError(f"{place}: pose_aa is read only for the G1. Give a CSV or .npy table of qpos.")
    root, turns = (_numbers(record.get(key, []), key, place) for key in ("root_trans_offset", "pose_aa"))
    needs = "a record needs root_trans_offset [T, 3] and pose_aa [T, 30+, 3]"
    if turns.ndim != 3 or turns.shape[2] != 3 or root.shape != (len(turns), 3):
        raise InputError(f"{place}: {needs}, but has {list(root.shape)} and {list(turns.shape)}.")
    if turns.shape[1] <= len(layout.joints):
        known = " ASAP's G1, which has 23 joints, has 27." if turns.shape[1] == 27 else ""
        raise other_robot(
            place, f"{needs}, but its pose_aa has {turns.shape[1]} rows.{known}".rstrip("."), layout
        )
    # Every joint's axis is a positive coordinate axis, so its angle is the sum of its rotation vector.
    angles = turns[:, 1 : 1 + len(layout.joints)].sum(axis=2)
    return np.hstack([root, Rotation.from_rotvec(turns[:, 0]).as_quat(), angles])
