"""Forward kinematics of many G1 states at once.

MuJoCo's own sensors lag the state by a substep, and motion files have no simulator, so both use this.
"""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.joints import TORSO

HEAD_HEIGHT = 0.35  # m along the torso's z axis


@dataclass(frozen=True)
class Bodies:
    """The pelvis, the 29 links in joint order and a virtual head, in the world frame."""

    position: np.ndarray  # [n, 31, 3]
    rotation: np.ndarray  # [n, 31, 3, 3], whose columns are a body's axes
    velocity: np.ndarray  # [n, 31, 3], of a body's origin
    spin: np.ndarray  # [n, 31, 3]


def rotation_of(quaternion: np.ndarray) -> Rotation:
    """From MuJoCo's w, x, y, z."""
    return Rotation.from_quat(quaternion, scalar_first=True)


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

    def bodies(self, qpos: np.ndarray, qvel: np.ndarray) -> Bodies:
        count, still = len(qpos), np.zeros((1, len(qpos)))
        angle, rate = np.vstack([qpos[:, 7:].T, still]), np.vstack([qvel[:, 6:].T, still])  # [30, n]
        weights = np.stack([np.ones_like(angle), np.sin(angle), 1 - np.cos(angle)], axis=-1)
        local = (weights @ self._terms).reshape(-1, count, 3, 3)
        rotation = np.empty((len(self._chain), count, 3, 3))
        rotation[0] = rotation_of(qpos[:, 3:7]).as_matrix()
        for link, parent in enumerate(self._parents):
            np.matmul(rotation[parent], local[link], out=rotation[link + 1])

        reach = _turn(rotation[self._parents], self._offsets)  # from a link's parent to the link
        root_spin = np.einsum("nij,nj->ni", rotation[0], qvel[:, 3:6])  # qvel has it in the pelvis frame
        spin = root_spin + self._along_chain(_turn(rotation[1:], self._axes) * rate[..., None])
        position = qpos[:, :3] + self._along_chain(reach)
        velocity = qvel[:, :3] + self._along_chain(np.cross(spin[self._parents], reach))
        return Bodies(*(part.swapaxes(0, 1) for part in (position, rotation, velocity, spin)))

    def _along_chain(self, per_link: np.ndarray) -> np.ndarray:
        return np.tensordot(self._chain, per_link, axes=1)


def _turn(rotation: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """[links, n, 3, 3] times one vector a link."""
    links, count = rotation.shape[:2]
    return (rotation.reshape(links, -1, 3) @ vector[..., None]).reshape(links, count, 3)
