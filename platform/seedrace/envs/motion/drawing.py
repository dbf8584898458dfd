"""Making a robot's model cheap to draw without a GPU."""

import mujoco
import numpy as np

DRAWN_CELL = 0.012
"""In m. A drawn mesh keeps one vertex in each cell of a grid of this size."""


def simplify_drawing(model: mujoco.MjModel) -> None:
    """Software rendering is bound by triangles (the G1 has 393,000), shadows and reflections."""
    model.vis.quality.offsamples = 0
    model.light_castshadow[:], model.mat_reflectance[:] = False, 0
    for mesh in range(model.nmesh):
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        place = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
        _, firsts, cells = np.unique(
            np.round(vertices / DRAWN_CELL), axis=0, return_index=True, return_inverse=True
        )
        faces = firsts[cells][model.mesh_face[place]]
        kept = np.flatnonzero((faces != np.roll(faces, 1, axis=1)).all(axis=1))
        model.mesh_face[place][: len(kept)] = faces[kept]
        model.mesh_facenormal[place][: len(kept)] = model.mesh_facenormal[place][kept]
        model.mesh_facenum[mesh] = len(kept)
