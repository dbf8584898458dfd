"""A G1 checkpoint and an export that format 1's release wrote, with what it computed from them.

The export's ONNX files are left out: seedrace never reads them back.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from seedrace.trainers.fb_cpr.prompting import PromptableModel
from tests.support.fb_cpr import trainer_for

FOLDER = Path(__file__).parent / "format-1/fb_cpr"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("stored", ["checkpoint", "export"])
def test_it_is_prompted_and_acts_as_it_did(stored):
    model = PromptableModel.load(FOLDER / stored)
    z = model.reward("crouch")
    observation = {name: np.full((1, size), 0.1) for name, size in model.policy.spaces.groups.items()}
    assert z == pytest.approx(EXPECTED["crouch"], abs=1e-4)
    assert model.act(observation, z)[0] == pytest.approx(EXPECTED["action"], abs=1e-4)


def test_the_checkpoint_evaluates_and_resumes_as_it_did_and_nothing_stays_mapped(tmp_path):
    folder = shutil.copytree(FOLDER / "checkpoint", tmp_path / "checkpoint")
    trainer = trainer_for(EXPECTED["params"], tmp_path)
    trainer.load(folder)
    assert str(folder) not in Path("/proc/self/maps").read_text()
    for metrics, expected in ((trainer.evaluate(1), "evaluation"), (trainer.step(), "next_iteration")):
        assert {name: metrics[name] for name in EXPECTED[expected]} == pytest.approx(
            EXPECTED[expected], abs=1e-3
        )
