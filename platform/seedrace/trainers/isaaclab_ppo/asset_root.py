"""A folder of generated USD files, laid out as NVIDIA's servers lay out theirs."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

from seedrace.atomic import replacing
from seedrace.envs import usd

Files = Mapping[str, Callable[[], str]]
"""By its path under the root, the function that gives each file's text."""

CARTPOLE = "Isaac/IsaacLab/Robots/Classic/Cartpole/cartpole.usd"
PANDA = "Isaac/IsaacLab/Robots/FrankaEmika/franka_panda.usda"
H1 = "Isaac/IsaacLab/Robots/Unitree/H1/h1_minimal.usd"

_GROUND = "Isaac/IsaacLab/Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda"
_SCENERY = {
    _GROUND: usd.ground_layer,
    "Isaac/Props/UIElements/frame_prim.usd": usd.marker_layer,
    "Isaac/Props/UIElements/arrow_x.usd": usd.marker_layer,
}
_SOURCES = [Path(usd.__file__), *map(Path(__file__).with_name, ("menagerie.py", "stand_ins.py"))]


def write(cache: Path, name: str, robots: Files) -> Path:
    """The root under `cache`, named by the code that writes it. Many processes may call this at once."""
    code = b"".join(source.read_bytes() for source in _SOURCES)
    root = cache / f"isaaclab-{name}-{hashlib.sha256(code).hexdigest()[:12]}"
    for file, make in {**_SCENERY, **robots}.items():
        if not (path := root / file).is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_text(make())
    return root
