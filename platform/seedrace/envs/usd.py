"""MuJoCo models as USD files that Isaac Lab can spawn.

The files are written as text, because Isaac Sim must start before `pxr` is imported.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from textwrap import indent

import mujoco
import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

MESH_CELL = 0.012
"""In m. A visual mesh's vertices are merged on a grid of this size, so it is quick to load and to draw."""

_Geom, _Joint = mujoco.mjtGeom, mujoco.mjtJoint


def robot_layer(
    model: mujoco.MjModel, name: str, collider_variants: Mapping[str, Collection[str]] | None = None
) -> str:
    """The model's one kinematic tree, in which a body has at most one joint, as an articulation.

    Bodies and joints keep their names, and lie directly under the root prim, where Isaac Lab's contact
    sensors look. A geom with `contype` or `conaffinity` is a collider, and any other is only drawn.
    Actuators are left out. A joint's stiffness and damping become the gains of its drive, and an
    equality of two joints makes the first mimic the second.

    `collider_variants` are the options of the variant set `Colliders`, each with the bodies that collide.
    """
    floating = model.body_jntnum[1] == 1 and model.jnt_type[0] == _Joint.mjJNT_FREE
    poses, prims = [RigidTransform.identity()], []
    for body in range(1, model.nbody):
        if floating and body == 1:
            poses.append(poses[0])
            prims.append(_body(model, body, poses[body], ["PhysicsArticulationRootAPI"]))
        else:
            in_parent = _pose(model.body_pos[body], model.body_quat[body])
            poses.append(poses[model.body_parentid[body]] * in_parent)
            prims += [_body(model, body, poses[body], []), _joint(model, name, body, in_parent)]
    schemas = [] if floating else ["PhysicsArticulationRootAPI"]
    if not collider_variants:
        return _layer(name, _prim("Xform", name, prims, schemas))
    variants = [_collider_variant(model, option, bodies) for option, bodies in collider_variants.items()]
    prims.append(_block('variantSet "Colliders" =', variants))
    return _layer(name, _prim("Xform", name, prims, schemas, ['prepend variantSets = "Colliders"']))


def ground_layer() -> str:
    plane = _prim("Plane", "CollisionPlane", ['uniform token axis = "Z"'], ["PhysicsCollisionAPI"])
    return _layer("Ground", _prim("Xform", "Ground", [plane]))


def marker_layer() -> str:
    return _layer("Marker", _prim("Xform", "Marker", [_prim("Sphere", "origin")]))


def _body(model: mujoco.MjModel, body: int, pose: RigidTransform, schemas: Sequence[str]) -> str:
    lines = [
        f"float physics:mass = {model.body_mass[body]}",
        f"point3f physics:centerOfMass = {_tuple(model.body_ipos[body])}",
        f"float3 physics:diagonalInertia = {_tuple(model.body_inertia[body])}",
        f"quatf physics:principalAxes = {_tuple(model.body_iquat[body])}",
        *_placement(pose),
        *(_geom(model, geom) for geom in _geoms_of(model, body)),
    ]
    return _prim("Xform", model.body(body).name, lines, ["PhysicsRigidBodyAPI", "PhysicsMassAPI", *schemas])


def _geoms_of(model: mujoco.MjModel, body: int) -> list[int]:
    return np.flatnonzero(model.geom_bodyid == body).tolist()


def _geom(model: mujoco.MjModel, geom: int) -> str:
    shape, size, scale = _Geom(model.geom_type[geom]), model.geom_size[geom], np.ones(3)
    if shape == _Geom.mjGEOM_BOX:
        kind, lines, scale = "Cube", ["double size = 2"], size
    elif shape == _Geom.mjGEOM_SPHERE:
        kind, lines = "Sphere", [f"double radius = {size[0]}"]
    elif shape in (_Geom.mjGEOM_CAPSULE, _Geom.mjGEOM_CYLINDER):
        kind = "Capsule" if shape == _Geom.mjGEOM_CAPSULE else "Cylinder"
        lines = [f"double radius = {size[0]}", f"double height = {2 * size[1]}", 'uniform token axis = "Z"']
    elif shape == _Geom.mjGEOM_MESH:
        kind, lines = "Mesh", list(_mesh(model, geom))
    else:
        raise ValueError(f"A geom of type {shape.name} cannot be written as USD.")
    material = model.geom_matid[geom]
    colour = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material]
    lines += [
        f"color3f[] primvars:displayColor = [{_tuple(colour[:3])}]",
        *_placement(_pose(model.geom_pos[geom], model.geom_quat[geom]), scale),
    ]
    if not _collides(model, geom):
        return _prim(kind, f"visual_{geom}", lines)
    schemas = ["PhysicsCollisionAPI"]
    lines.append('uniform token purpose = "guide"')
    if shape == _Geom.mjGEOM_MESH:  # MuJoCo collides a mesh's convex hull.
        schemas.append("PhysicsMeshCollisionAPI")
        lines.append('uniform token physics:approximation = "convexHull"')
    return _prim(kind, f"collider_{geom}", lines, schemas)


def _collides(model: mujoco.MjModel, geom: int) -> bool:
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom])


def _collider_variant(model: mujoco.MjModel, option: str, colliding: Collection[str]) -> str:
    """A variant that switches off the colliders of every other body."""
    bodies = []
    for body in range(1, model.nbody):
        if model.body(body).name not in colliding:
            geoms = [geom for geom in _geoms_of(model, body) if _collides(model, geom)]
            switched_off = [_block(f'over "collider_{geom}" (active = false)') for geom in geoms]
            bodies.append(_block(f'over "{model.body(body).name}"', switched_off))
    return _block(f'"{option}"', bodies)


def _mesh(model: mujoco.MjModel, geom: int) -> Iterator[str]:
    mesh = model.geom_dataid[geom]
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    if not _collides(model, geom):
        points, faces = _coarsened(points, faces)
    yield f"point3f[] points = [{', '.join(map(_tuple, points))}]"
    yield f"int[] faceVertexCounts = {[3] * len(faces)}"
    yield f"int[] faceVertexIndices = {faces.ravel().tolist()}"
    yield 'uniform token subdivisionScheme = "none"'


def _coarsened(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, cell, counts = np.unique(
        np.round(vertices / MESH_CELL), axis=0, return_inverse=True, return_counts=True
    )
    points = np.stack([np.bincount(cell, coordinate) / counts for coordinate in vertices.T], axis=1)
    faces = np.unique(cell[faces], axis=0)
    return points, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]


def _joint(model: mujoco.MjModel, robot: str, body: int, in_parent: RigidTransform) -> str:
    name, parent, index = model.body(body).name, model.body_parentid[body], model.body_jntadr[body]
    lines = [f"rel physics:body0 = </{robot}/{model.body(parent).name}>"] if parent else []
    lines.append(f"rel physics:body1 = </{robot}/{name}>")
    if index < 0:
        lines += _joint_frames(in_parent, RigidTransform.identity())
        return _prim("PhysicsFixedJoint", f"{name}_joint", lines)
    joint = model.joint(index)
    along_x, _ = Rotation.align_vectors(joint.axis, [1, 0, 0])
    lines += _joint_frames(in_parent, RigidTransform.from_components(joint.pos, along_x))
    # USD gives angles in degrees, and angular gains per degree.
    kind, drive, unit = "Prismatic", "linear", 1.0
    if joint.type[0] == _Joint.mjJNT_HINGE:
        kind, drive, unit = "Revolute", "angular", math.degrees(1)
    lines += [
        'uniform token physics:axis = "X"',
        f"float drive:{drive}:physics:stiffness = {joint.stiffness[0] / unit}",
        f"float drive:{drive}:physics:damping = {joint.damping[0] / unit}",
        f"float newton:armature = {joint.armature[0]}",
    ]
    if joint.limited[0]:
        lower, upper = joint.range * unit
        lines += [f"float physics:lowerLimit = {lower}", f"float physics:upperLimit = {upper}"]
    schemas = [f"PhysicsDriveAPI:{drive}"]
    follows = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj1id == index)
    for equality in np.flatnonzero(follows).tolist():
        schemas += ["NewtonMimicAPI", "MjcEqualityJointAPI"]
        lines += _mimic(model, robot, equality, unit)
    return _prim(f"Physics{kind}Joint", joint.name, lines, schemas)


def _mimic(model: mujoco.MjModel, robot: str, equality: int, unit: float) -> Iterator[str]:
    """The joint's position is `offset + ratio * leader's`, held as firmly as MuJoCo holds it."""
    offset, ratio = model.eq_data[equality, :2]
    yield f"rel newton:mimicJoint = </{robot}/{model.joint(model.eq_obj2id[equality]).name}>"
    yield f"float newton:mimicCoef0 = {offset * unit}"
    yield f"float newton:mimicCoef1 = {ratio}"
    yield f"uniform double[] mjc:solref = {model.eq_solref[equality].tolist()}"
    yield f"uniform double[] mjc:solimp = {model.eq_solimp[equality].tolist()}"


def _joint_frames(body_in_parent: RigidTransform, in_body: RigidTransform) -> Iterator[str]:
    for side, frame in enumerate((body_in_parent * in_body, in_body)):
        yield f"point3f physics:localPos{side} = {_tuple(frame.translation)}"
        yield f"quatf physics:localRot{side} = {_tuple(frame.rotation.as_quat(scalar_first=True))}"


def _pose(position: np.ndarray, quaternion: np.ndarray) -> RigidTransform:
    return RigidTransform.from_components(position, Rotation.from_quat(quaternion, scalar_first=True))


def _placement(pose: RigidTransform, scale: Iterable[float] = (1, 1, 1)) -> list[str]:
    return [
        f"double3 xformOp:translate = {_tuple(pose.translation)}",
        f"quatd xformOp:orient = {_tuple(pose.rotation.as_quat(scalar_first=True))}",
        f"double3 xformOp:scale = {_tuple(scale)}",
        'uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:orient", "xformOp:scale"]',
    ]


def _layer(name: str, root: str) -> str:
    header = f'#usda 1.0\n(\n    defaultPrim = "{name}"\n    metersPerUnit = 1\n    upAxis = "Z"\n)\n'
    return f"{header}{root}\n"


def _prim(
    kind: str, name: str, body: Iterable[str] = (), schemas: Sequence[str] = (), metadata: Sequence[str] = ()
) -> str:
    if schemas:
        quoted = ", ".join(f'"{schema}"' for schema in schemas)
        metadata = [f"prepend apiSchemas = [{quoted}]", *metadata]
    in_brackets = f" ({'; '.join(metadata)})" if metadata else ""
    return _block(f'def {kind} "{name}"{in_brackets}', body)


def _block(head: str, body: Iterable[str] = ()) -> str:
    return "\n".join([f"{head} {{", *(indent(line, "    ") for line in body), "}"])


def _tuple(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value:.9g}' for value in values)})"
