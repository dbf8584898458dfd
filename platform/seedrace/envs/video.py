"""Writing frames as an MP4 or a GIF."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from seedrace.errors import InputError, SeedraceError

GIF_MAX_FPS = 25
"""Viewers slow down GIFs whose frames are much shorter than this, so faster clips drop frames."""


def write_video(frames: Iterable[np.ndarray], fps: float, path: str | Path) -> None:
    """Write uint8 frames [height, width, 3] in the format of the path's suffix: .mp4 or .gif."""
    path = Path(path)
    writers = {".mp4": _write_mp4, ".gif": _write_gif}
    if path.suffix.lower() not in writers:
        raise InputError(f"Cannot tell the video format of '{path}'. End its name with .mp4 or .gif.")
    partial = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            writers[path.suffix.lower()](iter(frames), fps, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SeedraceError(f"Cannot write {path}: {error.strerror or error}.") from error


def _first(frames: Iterator[np.ndarray]) -> np.ndarray:
    if (frame := next(frames, None)) is None:
        raise SeedraceError("The clip has no frames.")
    return frame


def _write_mp4(frames: Iterator[np.ndarray], fps: float, path: Path) -> None:
    try:
        import imageio_ffmpeg
    except ImportError:
        raise InputError("MP4 needs `pip install 'seedrace[video]'`. A .gif needs nothing more.") from None
    first = _first(frames)
    height, width = (side - side % 2 for side in first.shape[:2])  # H.264 takes even sizes only.
    encoder = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        (width, height),
        fps=fps,
        quality=7,
        macro_block_size=2,
        ffmpeg_log_level="error",
    )
    encoder.send(None)
    try:
        for frame in itertools.chain([first], frames):
            encoder.send(np.ascontiguousarray(frame[:height, :width]))
    finally:
        encoder.close()


def _write_gif(frames: Iterator[np.ndarray], fps: float, path: Path) -> None:
    from PIL import Image

    stride = math.ceil(fps / GIF_MAX_FPS)
    kept = itertools.islice(frames, 0, None, stride)
    Image.fromarray(_first(kept)).save(
        path,
        save_all=True,
        append_images=(Image.fromarray(frame) for frame in kept),
        duration=10 * round(100 * stride / fps),  # GIF counts in hundredths of a second.
        loop=0,
    )
