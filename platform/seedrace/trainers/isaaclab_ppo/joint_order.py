"""Giving a policy its joints in the order that it was trained with.

PhysX lists a robot's joints and bodies breadth first, and Newton depth first. Observations and actions follow
that order unless the robot's config sets `joint_ordering`, so the same weights would drive other joints.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.isaaclab_ppo.task import settings

Names = dict[str, dict[str, list[str]]]
"""Under `joints` and `bodies`, the names of each robot's in order. A checkpoint's `infos` holds both."""

_ATTRIBUTES = {"joints": ("joint_names", "joint_ordering"), "bodies": ("body_names", "body_ordering")}
"""Where a robot lists them, and where its config orders them."""


def names_in_scene(core: Any) -> Names:
    robots = core.scene.articulations
    return {
        kind: {name: list(getattr(robot, listed)) for name, robot in robots.items()}
        for kind, (listed, _) in _ATTRIBUTES.items()
    }


def names_in_checkpoint(infos: Any) -> Names:
    """Both entries are empty for a file of rsl_rl's, or of an earlier seedrace."""
    return {kind: infos.get(kind, {}) if isinstance(infos, dict) else {} for kind in _ATTRIBUTES}


def needed_settings(core: Any, env_cfg: Any, stored: Names) -> dict[str, list[str]]:
    """The overrides, by dotted key, that would give the running scene the `stored` order."""
    needed = {}
    for key, robot in _running_robots(core, env_cfg).items():
        for kind, (listed, setting) in _ATTRIBUTES.items():
            own = list(getattr(robot, listed))
            wanted = _same_names(own, stored[kind].values())
            if wanted and wanted != own:
                needed[f"{key}.{setting}"] = wanted
    return needed


def in_doubt(core: Any, env_cfg: Any, stored: Names, params: IsaacLabPpoParams) -> list[str]:
    """The keys of the running robots whose order depends on the physics, and which nothing has settled."""
    robots = _running_robots(core, env_cfg)
    return [
        key
        for key in unstated(env_cfg, params)
        if key in robots
        and not _same_names(robots[key].joint_names, stored["joints"].values())
        and _orders_differ(robots[key])
    ]


def unstated(env_cfg: Any, params: IsaacLabPpoParams) -> dict[str, Any]:
    """By dotted key, the configs of the robots for which the params set no `joint_ordering`."""
    given = settings(params)
    return {
        key: cfg for key, cfg in _robot_configs(env_cfg).items() if not given.get(f"{key}.joint_ordering")
    }


def question(key: str) -> str:
    return (
        f"The checkpoint does not name the joints of {key}, which PhysX and Newton list in different orders. "
        f"Set `{key}.joint_ordering: physx` if it was trained on PhysX, as in all of Isaac Lab 2.x, "
        f"or `{key}.joint_ordering: mjwarp` if on Newton."
    )


def orders_differ_in_file(usd: Path) -> bool:
    """For `check`, which starts no simulation."""
    import newton

    orders = []
    for walk in ("bfs", "dfs"):
        builder = newton.ModelBuilder()
        builder.add_usd(str(usd), joint_ordering=walk, load_visual_shapes=False, skip_mesh_approximation=True)
        joints = zip(builder.joint_label, builder.joint_type, strict=True)
        orders.append([label for label, kind in joints if kind != newton.JointType.FIXED])
    return orders[0] != orders[1]


def _orders_differ(robot: Any) -> bool:
    from isaaclab.assets.articulation import get_articulation_name_ordering

    try:
        physx, newton = (get_articulation_name_ordering(robot, each, "joint") for each in ("physx", "mjwarp"))
    except NotImplementedError:  # Isaac Lab cannot work out the other order, as for a closed chain.
        return True
    return bool(physx != newton)


def _same_names(names: list[str], candidates: Iterable[list[str]]) -> list[str] | None:
    """A robot is known by its joints, since two tasks may call the same one differently."""
    return next((each for each in candidates if sorted(each) == sorted(names)), None)


def _robot_configs(env_cfg: Any) -> dict[str, Any]:
    """By dotted key. A direct task may keep its robot outside the scene's config."""
    from isaaclab.assets import ArticulationCfg

    return {
        f"{prefix}.{name}": entry
        for prefix, section in (("env", env_cfg), ("env.scene", env_cfg.scene))
        for name, entry in vars(section).items()
        if isinstance(entry, ArticulationCfg)
    }


def _running_robots(core: Any, env_cfg: Any) -> dict[str, Any]:
    """By the dotted key of the config that each was made from. They share the last part of a prim path."""
    by_prim = {Path(robot.cfg.prim_path).name: robot for robot in core.scene.articulations.values()}
    prims = {key: Path(cfg.prim_path).name for key, cfg in _robot_configs(env_cfg).items()}
    return {key: by_prim[prim] for key, prim in prims.items() if prim in by_prim}
