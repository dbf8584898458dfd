"""Importing Isaac Lab, which fixes its asset root for the life of the process."""

import importlib
import os
from importlib.util import find_spec
from unittest.mock import patch

from seedrace.errors import InputError, SeedraceError
from seedrace.trainers.isaaclab_ppo.assets import Assets, require_reachable

_roots_imposed: set[str] = set()


def require_installed() -> None:
    if not all(find_spec(name) for name in ("isaaclab", "rsl_rl")):
        raise InputError(
            "The isaaclab_ppo trainer needs Isaac Lab, which is not installed. "
            'In a clone of seedrace, run `make install`, or `pip install ".[isaac]"` on Python 3.12.'
        )


def import_isaac_lab(assets: Assets) -> None:
    """Register Isaac Lab's tasks, with their files under `assets`. Call it before any import of Isaac Lab."""
    require_installed()
    if assets.root is not None:
        require_reachable(assets.root)

    import warp

    # As in Isaac Lab's own scripts: nothing differentiates the physics, so compile no gradient kernels.
    warp.config.enable_backward = False
    # The variables are taken back at once, or a later sweep's workers would inherit this one's assets.
    with patch.dict(os.environ, assets.variables):
        root = importlib.import_module("isaaclab.utils.assets").NUCLEUS_ASSET_ROOT_DIR
    if root == assets.root:
        _roots_imposed.add(root)
    elif assets.root is not None or root in _roots_imposed:
        raise SeedraceError(
            "Isaac Lab was already imported in this process with another asset root, and cannot change it. "
            "Start a new Python process."
        )
    require_reachable(root)
    importlib.import_module("isaaclab_tasks")
