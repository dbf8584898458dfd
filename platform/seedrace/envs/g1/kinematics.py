"""Forward kinematics of many G1 states at once.

MuJoCo's own sensors lag the state by a substep, and motion files have no simulator, so both use this.
"""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.joints import TORSO
from seedrace.envs.motion.arrays import Array, like, namespace

HEAD_HEIGHT = 0.35  # m along the torso's z axis


@dataclass(frozen=True)
class Bodies:
    """The pelvis, the 29 links in joint order and a virtual head, in the world frame."""

    position: Array  # [n, 31, 3]
    rotation: Array  # [n, 31, 3, 3], whose columns are a body's axes
    velocity: Array  # [n, 31, 3], of a body's origin
    spin: Array  # [n, 31, 3]


def rotation_of(quaternion: np.ndarray) -> Rotation:
    """From MuJoCo's w, x, y, z."""
    return Rotation.from_quat(quaternion, scalar_first=True)


def matrix_of(quaternion: Array) -> Array:
    """[n, 3, 3] from [n, 4], as `rotation_of` but on any device."""
    xp = namespace(quaternion)
    w, x, y, z = (quaternion / xp.linalg.norm(quaternion, axis=1)[:, None]).T
    halves = [
        *(0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    ]
    return 2 * xp.stack(halves, axis=1).reshape(-1, 3, 3)


class Skeleton:
    def __init__(self, model: mujoco.MjModel) -> None:
        ids = model.jnt_bodyid.tolist()
        links = ids[1:]
        # The head is one more link, whose joint never turns.
        self._parents = [*(ids.index(parent) for parent in model.body_parentid[links]), TORSO]
        self._offsets = np.vstack([model.body_pos[links], [0, 0, HEAD_HEIGHT]])
        self._axes = np.vstack([model.jnt_axis[1:], [0, 0, 1]])
        rest = rotation_of(np.vstack([model.body_quat[links], [1, 0, 0, 0]])).as_matrix()
        cross = np.cross(np.eye(3), self._axes[:, None])
        # Rodrigues: a link's rotation in its parent is these three times 1, sin q and 1 - cos q.
        self._terms = np.stack([rest, rest @ cross, rest @ cross @ cross], axis=1).reshape(-1, 3, 9)
        # [31, 30]: 1 where a link is that body or lies between it and the pelvis.
        self._chain = np.zeros((len(ids) + 1, len(ids)))
        for link, parent in enumerate(self._parents):
            self._chain[link + 1] = self._chain[parent]
            self._chain[link + 1, link] = 1

    def bodies(self, qpos: Array, qvel: Array) -> Bodies:
        xp = namespace(qpos)
        constants = (self._terms, self._offsets, self._axes, self._chain, self._parents)
        terms, offsets, axes, chain, parents = (like(constant, qpos) for constant in constants)
        still = xp.zeros_like(qpos[None, :, 0])
        angle, rate = xp.vstack([qpos[:, 7:].T, still]), xp.vstack([qvel[:, 6:].T, still])  # [30, n]
        weights = xp.stack([xp.ones_like(angle), xp.sin(angle), 1 - xp.cos(angle)], axis=-1)
        local = (weights @ terms).reshape(-1, len(qpos), 3, 3)
        rotations = [matrix_of(qpos[:, 3:7])]
        for link, parent in enumerate(self._parents):
            rotations.append(rotations[parent] @ local[link])
        rotation = xp.stack(rotations)

        reach = _turn(rotation[parents], offsets)  # from a link's parent to the link
        root_spin = (rotation[0] * qvel[:, None, 3:6]).sum(axis=2)  # qvel has it in the pelvis frame
        spin = root_spin + xp.tensordot(chain, _turn(rotation[1:], axes) * rate[..., None], 1)
        position = qpos[:, :3] + xp.tensordot(chain, reach, 1)
        velocity = qvel[:, :3] + xp.tensordot(chain, xp.linalg.cross(spin[parents], reach), 1)
        return Bodies(*(part.swapaxes(0, 1) for part in (position, rotation, velocity, spin)))


def _turn(rotation: Array, vector: Array) -> Array:
    """[links, n, 3, 3] times one vector a link."""
    links, count = rotation.shape[:2]
    return (rotation.reshape(links, -1, 3) @ vector[..., None]).reshape(links, count, 3)
