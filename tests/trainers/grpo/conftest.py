import os

import pytest


@pytest.fixture(autouse=True)
def own_back_end():
    """Building an environment may set MUJOCO_GL, which the commands of later tests must not inherit."""
    unset = "MUJOCO_GL" not in os.environ
    yield
    if unset:
        os.environ.pop("MUJOCO_GL", None)
