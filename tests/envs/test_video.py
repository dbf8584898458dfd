import os
import sys

import mujoco
import numpy as np
import pytest
from PIL import Image

from seedrace.envs import rendering
from seedrace.envs.rendering import render_poses
from seedrace.envs.video import write_video
from seedrace.errors import InputError, SeedraceError
from tests.support.grpo import STACKING, make_trainer

BALL = """<mujoco><worldbody><camera name="above" pos="0 0 3"/>
<body><joint type="slide" axis="1 0 0"/><geom size="0.3" rgba="1 0 0 1"/></body></worldbody></mujoco>"""
FRAMES = [np.full((33, 49, 3), 20 * shade, np.uint8) for shade in range(10)]


@pytest.fixture
def ball():
    return mujoco.MjModel.from_xml_string(BALL)


@pytest.mark.slow
def test_poses_are_drawn_with_no_display_past_a_back_end_that_needs_one(ball, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    before = dict(os.environ)
    frames = list(render_poses(ball, np.array([[-0.8], [0.8]]), camera="above", size=(60, 700)))
    left, right = (np.nonzero(frame[..., 0] > 60)[1].mean() for frame in frames)
    assert frames[0].shape == (60, 700, 3)
    assert left < 340 < 360 < right
    assert dict(os.environ) == before


@pytest.mark.slow
def test_with_no_working_back_end_the_error_gives_the_fix(ball, monkeypatch):
    monkeypatch.setattr(rendering, "_back_ends", lambda: ["absent"])
    with pytest.raises(SeedraceError, match=r"(?s)install libosmesa6.*absent: .*MUJOCO_GL"):
        list(render_poses(ball, np.zeros((1, 1))))


def test_an_unknown_camera(ball):
    with pytest.raises(InputError, match="Did you mean 'above'"):
        render_poses(ball, np.zeros((1, 1)), camera="abov")


@pytest.mark.slow
@pytest.mark.parametrize("env", ["StackTwoBlocks", "Reacher-v5"])
def test_play_shows_each_state_of_an_episode(tmp_path, env):
    trainer = make_trainer(tmp_path, STACKING | {"env": env, "max_steps": 3})
    trainer.policy.action_centre += 1
    frames = list(trainer.play().frames)
    assert [frame.shape for frame in frames] == [(480, 640, 3)] * 4
    assert (frames[0] != frames[-1]).any(axis=-1).sum() > 100


def test_a_fast_gif_drops_frames_and_keeps_its_length(tmp_path):
    write_video(iter(FRAMES), 50, tmp_path / "new" / "clip.GIF")
    with Image.open(tmp_path / "new" / "clip.GIF") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.size) == (5, 40, (49, 33))


@pytest.mark.slow
def test_an_mp4_of_odd_size_reads_back(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    write_video(FRAMES, 20, tmp_path / "my clip.mp4")
    about, *frames = ffmpeg.read_frames(str(tmp_path / "my clip.mp4"))
    assert (about["size"], about["fps"]) == ((48, 32), 20)
    assert [frame[0] for frame in frames] == pytest.approx([20 * shade for shade in range(10)], abs=4)


@pytest.mark.parametrize(
    ("name", "frames", "words"),
    [
        ("a.avi", FRAMES, ".mp4 or .gif"),
        ("a.gif", [], "no frames"),
        ("a.mp4", FRAMES, r'install "\.\[video\]"'),
    ],
)
def test_a_video_that_cannot_be_written_leaves_nothing(tmp_path, monkeypatch, name, frames, words):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(SeedraceError, match=words):
        write_video(frames, 20, tmp_path / name)
    assert not list(tmp_path.iterdir())
