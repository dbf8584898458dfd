"""A GRPO sweep that format 1's release stopped after one iteration, its export, and two more checkpoints.

The expected figures are what that release computed from them.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

import seedrace
from seedrace.config.loading import load_sweep
from seedrace.policies.actions import Choice, evaluate
from seedrace.storage.store import Store
from seedrace.trainers.grpo.cli import rollouts
from tests.support.grpo import make_trainer
from tests.support.grpo_worlds import walk
from tests.trainers.grpo.conftest import own_back_end  # noqa: F401

FOLDER = Path(__file__).parent / "format-1/grpo"
PARAMS = load_sweep(FOLDER / "grpo.yaml").sweep.params_at({})


def test_the_sweep_opens_and_evaluates():
    result = seedrace.load(FOLDER / "sweep")
    assert (result.state, result.configs[0].runs[0].iterations) == ("stopped", 1)
    evaluation = evaluate(Choice(Store(FOLDER / "sweep"), "c00-s0"), sets=1, device="cpu")
    assert evaluation["metrics"]["eval/return"]["mean"] == pytest.approx(-1.588951, abs=1e-5)


def test_its_run_resumes_with_its_optimiser_reference_and_bank(tmp_path):
    shutil.copytree(FOLDER / "sweep/runs/c00-s0/files/rollouts", tmp_path / "rollouts")
    trainer = make_trainer(tmp_path, PARAMS, iterations=8)
    trainer.load(next(FOLDER.glob("sweep/runs/c00-s0/checkpoints/*")))
    expected = {
        "train/return": -2.6792,
        "train/branch_groups": 0.5,
        "train/kl": 0.4096,
        "eval/return": -1.7059,
    }
    report = trainer.step()
    assert {name: report[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert rollouts(tmp_path).document["iterations"] == [1, 2]


def test_its_rollouts_replay():
    printout = rollouts(FOLDER / "sweep", verify=True)
    summary = printout.document
    assert (summary["episodes"], summary["groups"], summary["without_digest"]) == (4, 2, 4)
    assert "no digest of the final state" in printout.text
    # Another processor may differ in the last bits of the return, and in nothing else.
    for mismatch in summary["mismatches"]:
        replayed, recorded = map(float, mismatch["problem"].removeprefix("R is ").split(", recorded "))
        assert replayed == pytest.approx(recorded)


def test_the_export_starts_a_new_run(tmp_path):
    params = PARAMS | {"checkpoint": str(FOLDER / "export"), "epochs": 1}
    score = json.loads((FOLDER / "export/policy.json").read_text())["score"]
    assert make_trainer(tmp_path, params).step()["start/return"] == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize("how", ["resumed", "started from"])
def test_a_policy_that_saw_flattened_pixels_still_does(tmp_path, how):
    params = walk("Picture") | {"network": {"width": 2, "depth": 1}}
    if how == "resumed":
        (trainer := make_trainer(tmp_path, params)).load(FOLDER / "pixels")
        assert trainer.evaluate()["eval/return"] == pytest.approx(-3.310498, abs=1e-5)
    else:
        trainer = make_trainer(tmp_path, params | {"checkpoint": str(FOLDER / "pixels")})
    assert trainer.step().get("start/return") == (
        None if how == "resumed" else pytest.approx(-3.310498, abs=1e-5)
    )
    assert trainer.policy.inputs.shapes == {"observation": (48,)}


def test_the_act_resumes_from_the_snapshots_in_its_bank(tmp_path):
    network = {"width": 4, "depth": 1, "heads": 1, "latent": 2}
    params = {"env": "StackTwoBlocks", "max_steps": 8, "policy": "act", "network": network, "chunk": 2}
    sampling = {"groups": 2, "group_size": 2, "bank": {"share": 0.5}, "eval": {"episodes": 2}}
    trainer = make_trainer(tmp_path, params | sampling)
    trainer.load(FOLDER / "stacking-act")
    actions = trainer.policy(torch.ones(1, 50))[0, 0, :3]
    assert actions.tolist() == pytest.approx([0.080522, -0.658516, -0.652227], abs=1e-5)
    report = trainer.step()
    assert (report["train/branch_groups"], report["train/env_steps"]) == (0.5, 56)


@pytest.mark.slow
def test_a_sweep_that_fine_tuned_keeps_the_noise_and_the_rate_that_were_the_defaults(tmp_path, local):
    folder = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    stored = json.loads((folder / "sweep.json").read_text())
    stored["sweep"]["params"]["checkpoint"] = str(FOLDER / "export")
    (folder / "sweep.json").write_text(json.dumps(stored))
    overrides = [f"params.checkpoint={FOLDER / 'export'}", "tracking=false"]
    for _ in range(2):  # The second run finds a folder of the newest format.
        result = seedrace.run(FOLDER / "grpo.yaml", folder, overrides=overrides, progress=False)
    last = result.curves_table().iloc[-1]
    assert last["iteration"] == 8
    assert (last["train/noise"], last["train/learning_rate"]) == pytest.approx((0.2, 1e-3))
