"""An Isaac Lab sweep that format 1's release wrote, ranked by that release's default metric."""

import shutil
from pathlib import Path

import pytest

import seedrace
from seedrace.config.loading import load_sweep
from seedrace.policies.actions import Choice, evaluate
from seedrace.storage.store import Store
from seedrace.sweeps.folders import open_record, sweep_to_train
from seedrace.sweeps.planning import plan_sweep
from tests.support.isaac import NEEDS_ISAAC, quick_collections, saved, tiny_trainer  # noqa: F401

pytestmark = NEEDS_ISAAC
FOLDER = Path(__file__).parent / "format-1/isaaclab_ppo"


def test_it_opens_and_evaluates_as_it_did():
    result = seedrace.load(FOLDER)
    assert (result.state, result.leader, result.metric) == ("finished", "c00", "Metrics/success_rate")
    metrics = evaluate(Choice(Store(FOLDER), None), sets=1, device="cpu")["metrics"]
    assert metrics["Eval/mean_reward"]["mean"] == pytest.approx(0.0924045, abs=1e-6)
    assert metrics["Episode_Reward/cart_vel"]["mean"] == pytest.approx(-0.00352764, abs=1e-7)


def test_its_file_still_resumes_it_by_its_own_metric(tmp_path):
    store = Store(shutil.copytree(FOLDER, tmp_path / "sweep"))
    planned = plan_sweep(load_sweep(FOLDER.with_suffix(".yaml")), starting=True)
    record = open_record(store, planned)
    assert (planned.sweep.metric, record.metric) == ("Train/mean_reward", "Metrics/success_rate")
    assert sweep_to_train(record, planned).metric == "Metrics/success_rate"  # As the workers get it.
    assert record.run(0, 0).iteration == 4


def test_its_checkpoint_trains_on_at_the_rate_that_the_schedule_had_reached(tmp_path):
    (checkpoint,) = FOLDER.glob("runs/c00-s0/checkpoints/*")
    with tiny_trainer(tmp_path, {"agent.actor.hidden_dims": [4], "agent.critic.hidden_dims": [4]}) as trainer:
        trainer.load(checkpoint)
        assert saved(trainer, tmp_path)["optimizer_state_dict"]["param_groups"][0]["lr"] == 0.01
        trainer.step()
        after = saved(trainer, tmp_path)
    assert (after["iter"], after["infos"]["curriculum"]["steps"]) == (4, 20)
