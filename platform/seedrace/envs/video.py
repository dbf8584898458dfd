"""Writing frames as an MP4 or a GIF."""

import itertools
import math
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np

from seedrace.atomic import replacing
from seedrace.errors import InputError, SeedraceError

GIF_MAX_FPS = 25
"""Viewers slow down GIFs whose frames are much shorter than this, so faster clips drop frames."""


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"Cannot tell the video format of '{path}'. End its name with .mp4 or .gif.")
    if path.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise InputError(
            'MP4 needs `pip install ".[video]"` in a clone of seedrace. A .gif needs nothing more.'
        )


def write_video(frames: Iterable[np.ndarray], fps: float, path: str | Path) -> None:
    """Write uint8 frames [height, width, 3] in the format of the path's suffix: .mp4 or .gif."""
    check_format(path := Path(path))
    stride, multiple = 1, 2  # H.264 takes even sizes only.
    options: dict[str, Any] = {"fps": fps, "quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    if path.suffix.lower() == ".gif":
        stride, multiple = math.ceil(fps / GIF_MAX_FPS), 1
        options = {"duration": 10 * round(100 * stride / fps), "loop": 0}  # GIF counts in steps of 10 ms.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.absolute(), suffix=path.suffix) as draft:  # The suffix chooses the format.
            frame = None
            with imageio.get_writer(draft, mode="I", **options) as writer:
                for frame in itertools.islice(frames, 0, None, stride):
                    height, width = (side - side % multiple for side in frame.shape[:2])
                    writer.append_data(frame[:height, :width])
            if frame is None:
                raise SeedraceError("The clip has no frames.")
    except OSError as error:
        raise SeedraceError(f"Cannot write {path}: {error.strerror or error}.") from error
