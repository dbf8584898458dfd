"""A policy beside the clip that it tracks."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from seedrace.envs.motion.interface import Motion, Robot
from seedrace.envs.rendering import render_poses
from seedrace.trainers.interface import Clip

SIDE = 400  # pixels
MAX_FPS = 30


def side_by_side(robot: Robot, qpos: np.ndarray, motion: Motion) -> Clip:
    stride = math.ceil(robot.control_rate / MAX_FPS)
    fps = robot.control_rate / stride
    scene, seconds = robot.scene(), len(qpos) / robot.control_rate
    views = [
        render_poses(scene, poses[::stride], camera="track", size=(SIDE, SIDE))
        for poses in (qpos, motion.qpos)
    ]

    def frames() -> Iterator[np.ndarray]:
        for index, pair in enumerate(zip(*views, strict=True)):
            image = Image.fromarray(np.hstack(pair))
            labels = {
                (10, 8): "policy",
                (SIDE + 10, 8): f"clip {motion.name[-36:]}",
                (10, SIDE - 28): f"{index / fps:.1f} / {seconds:.1f} s",
            }
            for corner, text in labels.items():
                ImageDraw.Draw(image).text(
                    corner, text, "white", stroke_width=1, stroke_fill="black", font_size=16
                )
            yield np.asarray(image)

    return Clip(frames(), fps)
