"""Drawing MuJoCo poses with no display.

MuJoCo and PyOpenGL fix their back end on import, and a broken driver can crash the process that loads it.
So a child process draws videos, and each back end is tried in a child of its own.
"""

import functools
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeAlias

import mujoco
import numpy as np

from seedrace.envs.egl_devices import first_visible_card
from seedrace.errors import InputError, SeedraceError, suggest

Camera: TypeAlias = int | str | mujoco.MjvCamera
_CAMERA_FIELDS = ("type", "fixedcamid", "trackbodyid", "lookat", "distance", "azimuth", "elevation")
ADVICE = (
    "Drawing without a display needs EGL or OSMesa: install one, "
    "such as with `apt-get install libosmesa6`, or set MUJOCO_GL to a back end that works here."
)


def render_poses(
    model: mujoco.MjModel, qpos: np.ndarray, *, camera: Camera = -1, size: tuple[int, int] = (480, 640)
) -> Iterator[np.ndarray]:
    """One uint8 frame [height, width, 3] for each row of `qpos` [T, nq]. `size` is (height, width).

    `camera` is the name or index of one in the model, an `MjvCamera`, or -1 for the default free camera.
    """
    if np.ndim(qpos) != 2 or np.shape(qpos)[1] != model.nq:
        raise ValueError(f"qpos has shape {np.shape(qpos)}; this model needs [T, {model.nq}].")
    names = [model.camera(index).name for index in range(model.ncam)]
    if isinstance(camera, str) and camera not in names:
        raise InputError(f"The model has no camera '{camera}'. {suggest(camera, names)}")
    view = (
        {name: getattr(camera, name) for name in _CAMERA_FIELDS}
        if isinstance(camera, mujoco.MjvCamera)
        else camera
    )
    return _frames(pickle.dumps((model, np.asarray(qpos), view, size)), len(qpos), size)


def choose_back_end() -> None:
    """Let an environment draw in this process and its children, unless MUJOCO_GL says how already."""
    _choose_card()
    if os.environ.get("MUJOCO_GL"):
        return
    from mujoco.rendering.classic import gl_context

    # Gymnasium and dm_control read the variable, and MuJoCo read it on import.
    if back_end := _first_that_works()[0]:
        os.environ["MUJOCO_GL"] = back_end
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads cost more than they save on small frames.
    mujoco.GLContext = gl_context.GLContext = _context


def _choose_card() -> None:
    """Draw on the card that this run was given. MuJoCo would take EGL's first, whoever has it."""
    if not os.environ.get("CUDA_VISIBLE_DEVICES") or "MUJOCO_EGL_DEVICE_ID" in os.environ:
        return
    index = first_visible_card()
    if index is not None:
        os.environ["MUJOCO_EGL_DEVICE_ID"] = str(index)


def _context(width: int, height: int) -> Any:
    """Loads the driver only for an environment that really draws."""
    back_end = os.environ.get("MUJOCO_GL") or _first_that_works()[0]
    if not (back_end or os.environ.get("DISPLAY")):
        raise SeedraceError(ADVICE + _first_that_works()[1])
    module = back_end if back_end in ("egl", "osmesa", "cgl") else "glfw"
    # PyOpenGL keeps the stack that imports it, which would keep the caller's environment from being freed.
    with ThreadPoolExecutor(1) as elsewhere:
        driver = elsewhere.submit(importlib.import_module, f"mujoco.{module}").result()
    return driver.GLContext(width, height)


@functools.cache
def _first_that_works() -> tuple[str, str]:
    """A back end that draws here, or none; and why the others do not."""
    job = pickle.dumps((mujoco.MjModel.from_xml_string("<mujoco/>"), np.zeros((1, 0)), -1, (8, 8)))
    failures = ""
    for back_end in _back_ends():
        with tempfile.TemporaryFile() as log:
            if list(_frames_of_child(job, (8, 8), back_end, log)):
                return back_end, failures
            failures += f"\n  {back_end}: {_reason(log)}"
    return "", failures


def _reason(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2] or "it crashed"


def _back_ends() -> list[str]:
    usual = {"linux": ["egl", "osmesa"], "darwin": ["cgl"]}.get(sys.platform, ["glfw"])
    return list(dict.fromkeys([os.environ.get("MUJOCO_GL") or usual[0], *usual]))


def _frames(job: bytes, count: int, size: tuple[int, int]) -> Iterator[np.ndarray]:
    failures = []
    for back_end in _back_ends():
        drawn = 0
        with tempfile.TemporaryFile() as log:
            for frame in _frames_of_child(job, size, back_end, log):
                drawn += 1
                yield frame
            reason = _reason(log)
        if drawn == count:
            return
        if drawn:
            raise SeedraceError(f"Drawing with {back_end} stopped at frame {drawn} of {count}: {reason}")
        failures.append(f"\n  {back_end}: {reason}")
    raise SeedraceError(ADVICE + "".join(failures))


def _frames_of_child(
    job: bytes, size: tuple[int, int], back_end: str, log: IO[bytes]
) -> Iterator[np.ndarray]:
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    with tempfile.TemporaryFile() as request:
        request.write(job)
        request.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=request,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment | {"MUJOCO_GL": back_end},
        ) as child:
            assert child.stdout is not None
            try:
                while len(pixels := child.stdout.read(size[0] * size[1] * 3)) == size[0] * size[1] * 3:
                    yield np.frombuffer(pixels, np.uint8).reshape(*size, 3).copy()
            finally:
                child.kill()


def _draw() -> None:
    """The child: reads its parent's job from standard input, and writes raw frames to standard output."""
    frames = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a driver prints must not land among the pixels.
    model, poses, camera, (height, width) = pickle.load(sys.stdin.buffer)
    if isinstance(camera, dict):
        fields, camera = camera, mujoco.MjvCamera()
        for name, value in fields.items():
            setattr(camera, name, value)
    model.vis.global_.offheight, model.vis.global_.offwidth = height, width
    data = mujoco.MjData(model)
    with frames, mujoco.Renderer(model, height, width) as renderer:
        for pose in poses:
            data.qpos[:] = pose
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, camera)
            frames.write(renderer.render().tobytes())


if __name__ == "__main__":
    try:
        _draw()
    except Exception as error:
        # Exit at once: the destructors of a half-made GL context would print over the reason.
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", file=sys.stderr, flush=True)
        os._exit(1)
