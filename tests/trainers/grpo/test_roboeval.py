"""What `seedrace init roboeval` writes, on a stand-in with RoboEval's interface."""

import pytest
from PIL import Image

import seedrace
from seedrace.policies import actions
from seedrace.policies.choice import Choice
from seedrace.storage.store import Store
from seedrace.sweeps.examples import write_example
from tests.support import roboeval

SMALL = {
    "iterations": 1,
    "seeds": 1,
    "tracking": "false",
    "resources.cpu": 1,
    "params.max_steps": 16,
    "params.env_kwargs.pixels": 32,
    "params.group_size": 2,
    "params.eval.episodes": 2,
}


@pytest.mark.slow
def test_the_example_runs_plays_and_exports(tmp_path, monkeypatch, local):
    roboeval.install(monkeypatch)
    file, out = write_example("roboeval", tmp_path), tmp_path / "sweep"
    result = seedrace.run(file, out=out, overrides=[f"{key}={value}" for key, value in SMALL.items()])
    assert (result.state, result.warnings) == ("finished", [])
    choice = Choice(Store(out), None)

    task = roboeval.StackTwoBlocksPositionAndOrientation
    monkeypatch.setattr(task, "drawn", 0)
    metrics = actions.evaluate(choice, sets=1, device="cpu")["metrics"]
    assert metrics["eval/success"]["mean"] == 0 < metrics["eval/return"]["mean"]
    assert task.drawn == 2 * 16 / 8

    actions.play(choice, 0, tmp_path / "stack.gif")
    with Image.open(tmp_path / "stack.gif") as video:
        assert (video.size, video.info["duration"] % 50) == ((32, 32), 0)
    layout = actions.export(choice, tmp_path / "policy")["layout"]
    assert (layout["images"][0]["name"], layout["outputs"]["actions"]) == ("rgb_head", ["batch", 16, 16])
