"""Environments such as RoboEval's: slow to draw, large, and with no reward short of success."""

import gymnasium as gym
import numpy as np
import pytest

from seedrace.errors import ParamError
from seedrace.trainers.grpo.collector import Start
from seedrace.trainers.grpo.resimulate import verify
from seedrace.trainers.grpo.rollouts import find_files
from tests.support.grpo import Point, make_trainer, plan, repeatable
from tests.support.grpo_worlds import OnDemand, walk

CHUNKS = {"max_steps": 16, "chunk": 8, "execute": 8}


def test_only_the_frames_that_the_policy_reads_are_drawn_and_training_is_the_same(tmp_path, monkeypatch):
    params = CHUNKS | {"observations": {"state": "proprioception", "head": "rgb_head"}}
    eager, lazy = (make_trainer(tmp_path, walk(name) | params) for name in ("Seeing", "OnDemand"))
    assert repeatable(lazy.step()) == repeatable(eager.step())
    monkeypatch.setattr(OnDemand, "drawn", 0)
    lazy.collector.play([Start(0), Start(1), Start(2)])
    assert OnDemand.drawn == 3 * 2


class Filmed(Point):
    drawn = 0

    def render(self):
        Filmed.drawn += 1
        return super().render()


def pixels(wrapped):
    env = Filmed()
    env.render_mode = "rgb_array"
    env = gym.wrappers.AddRenderObservation(env)
    return gym.Wrapper(env) if wrapped else env


def test_gymnasiums_pixel_wrapper_draws_on_demand_unless_another_could_read_its_frames(tmp_path):
    played, drawn = [], []
    for wrapped in (True, False):
        params = CHUNKS | {"env": f"{__name__}:pixels", "env_kwargs": {"wrapped": wrapped}}
        trainer = make_trainer(tmp_path, params)
        Filmed.drawn = 0
        (episode,) = trainer.collector.play([Start(0)], 0.2, np.random.default_rng(0))
        played.append((episode.actions.tolist(), episode.outcome, episode.outcome.digest))
        drawn.append(Filmed.drawn)
    # With nothing but pixels to go by, the last frame is drawn for the digest.
    assert (played[0], drawn) == (played[1], [17, 2 + 1])


def test_check_draws_each_camera_once_to_see_that_it_fits(monkeypatch):
    monkeypatch.setattr(OnDemand, "draw", lambda env, name: np.zeros((4, 4, 3), np.uint8))
    with pytest.raises(ParamError, match=r"`rgb_head` does not fit.*\(4, 4, 3\)"):
        plan(walk("OnDemand"))


def test_progress_gives_a_group_of_failures_something_to_teach(tmp_path):
    assert make_trainer(tmp_path, walk(on_step="graded")).step()["train/live_groups"] == 0
    params = walk(on_step="graded") | {"reward": "progress", "rollouts": {"keep": "all"}}
    report = make_trainer(tmp_path, params).step()
    assert report["train/live_groups"] == 1
    assert report["eval/return"] == pytest.approx(0.3 * report["eval/progress"])
    files = find_files(tmp_path)
    assert (len(files), verify(files, params["env"]).mismatches) == (1, [])

    solved = make_trainer(tmp_path, walk(on_step="done") | {"reward": "progress"})
    assert solved.evaluate()["eval/return"] == pytest.approx(1.2 + 0.3 * 0.5)


@pytest.mark.parametrize(("spoiler", "found"), [(None, "absent"), ("percent", "50")])
def test_check_refuses_to_grade_an_environment_without_progress_from_0_to_1(spoiler, found):
    with pytest.raises(ParamError, match=f"needs info.*It was {found}"):
        plan(walk(on_step=spoiler) | {"reward": "progress"})


def test_check_counts_the_memory_of_the_environments_that_run_side_by_side():
    for num_envs, side_by_side in ((5, 5), (128, 12)):
        estimate = plan(walk("Heavy") | {"num_envs": num_envs}).estimate
        assert estimate["environments_bytes"] == pytest.approx(side_by_side * 40 * 2**20, rel=0.1)


def test_an_export_builds_one_environment(tmp_path):
    import onnx

    trainer = make_trainer(tmp_path, walk(), purpose="export")
    trainer.export(tmp_path)
    assert len(trainer.batch._envs) == 1
    assert [each.version for each in onnx.load(tmp_path / "policy.onnx").opset_import] == [18]
