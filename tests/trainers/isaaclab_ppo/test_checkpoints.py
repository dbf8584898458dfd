import json
import os

import pytest
import torch

from seedrace.errors import SeedraceError
from tests.support.isaac import (
    NEEDS_ISAAC,
    NORMALISED,
    OWN_TASK,
    assert_same_networks,
    saved,
    tiny_trainer,
    train,
)

pytestmark = NEEDS_ISAAC


def test_a_resume_keeps_the_learner_and_the_curriculum(tmp_path):
    notices = []
    with tiny_trainer(tmp_path, OWN_TASK | NORMALISED) as trainer:
        rate = train(trainer, 3)[-1]["Loss/learning_rate"]
        before = saved(trainer, tmp_path / "before")
    with tiny_trainer(tmp_path, OWN_TASK | NORMALISED, listener=notices.append) as trainer:
        trainer.load(tmp_path / "before")
        loaded = saved(trainer, tmp_path / "loaded")
        (report,) = train(trainer, 1)
        after = saved(trainer, tmp_path / "after")
        episodes_ended = trainer._learner.logger._ended

    assert_same_networks(loaded, before)
    assert loaded["optimizer_state_dict"]["param_groups"][0]["lr"] == rate != 1e-3
    assert (after["iter"], after["infos"]["curriculum"]["steps"]) == (3, 16)
    assert report["Curriculum/alive"] == 50
    levels = [each["infos"]["curriculum"]["earned"]["curriculum.level"]["levels"] for each in (before, after)]
    assert levels[1].tolist() == (levels[0] + episodes_ended).tolist()
    assert [notice for notice in notices if notice.kind == "mark"] == []


def test_params_win_over_a_checkpoint(tmp_path):
    with tiny_trainer(tmp_path) as trainer:
        adapted = train(trainer, 1)[0]["Loss/learning_rate"]
        trainer.save(tmp_path)
    mutated = {"learning_rate": 2e-4, "agent.algorithm.optimizer": "adamw", "env.rewards.alive.weight": 3}
    with tiny_trainer(tmp_path, mutated | {"agent.algorithm.schedule": "fixed"}) as trainer:
        trainer.load(tmp_path)
        report = train(trainer, 2)[-1]
        (group,) = saved(trainer, tmp_path / "fixed")["optimizer_state_dict"]["param_groups"]
    assert report["Loss/learning_rate"] == group["lr"] == 2e-4 != adapted
    assert (group["weight_decay"], report["Episode_Reward/alive"]) == (0.01, pytest.approx(3))

    notices = []
    with tiny_trainer(tmp_path, mutated, listener=notices.append) as trainer:
        trainer.load(tmp_path)
        assert saved(trainer, tmp_path / "adaptive")["optimizer_state_dict"]["param_groups"][0]["lr"] == 2e-4
    assert ["schedule to fixed" in each.text for each in notices if each.kind == "warning"] == [True]


def test_a_clone_draws_its_random_numbers_from_its_own_seed(tmp_path):
    with tiny_trainer(tmp_path) as trainer:
        trainer.step()
        trainer.save(tmp_path)
    reports = []
    for seed in (0, 1, 1):
        with tiny_trainer(tmp_path, seed=seed) as trainer:
            trainer.load(tmp_path)
            reports.append(train(trainer, 1))
    assert reports[0] != reports[1] == reports[2]


def test_an_export_builds_few_environments(tmp_path):
    with tiny_trainer(tmp_path, {"num_envs": 4096}, purpose="export") as trainer:
        assert trainer._simulation.env.num_envs == 4


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_truncated_newer_foreign_or_executable_checkpoint_is_refused(tmp_path):
    file = tmp_path / "model.pt"
    with tiny_trainer(tmp_path) as trainer:
        good = saved(trainer, tmp_path)
        whole = file.read_bytes()
        for size in (0, len(whole) // 2):
            file.write_bytes(whole[:size])
            with pytest.raises(SeedraceError, match="damaged"):
                trainer.load(tmp_path)
        for change, message in [
            ({"infos": {"seedrace_format": 2}}, "Upgrade seedrace"),
            ({"infos": None}, "not a checkpoint of isaaclab_ppo"),
            ({"actor_state_dict": {}}, "another task or network"),
            ({"iter": RunsCode(tmp_path / "ran")}, "damaged"),
        ]:
            torch.save(good | change, file)
            with pytest.raises(SeedraceError, match=message):
                trainer.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_evaluation_depends_on_the_policy_and_its_own_seed_only(tmp_path):
    with tiny_trainer(tmp_path, OWN_TASK, seed=1) as trainer:
        train(trainer, 3)
        trainer.save(tmp_path)
        first, other = trainer.evaluate(seed=0), trainer.evaluate(seed=1)
        after_evaluating = train(trainer, 1)
    with tiny_trainer(tmp_path, OWN_TASK | {"num_envs": 4}, seed=2) as trainer:
        trainer.load(tmp_path)
        assert trainer.evaluate(seed=0) == first != other
    with tiny_trainer(tmp_path, OWN_TASK, seed=1) as trainer:
        trainer.load(tmp_path)
        assert train(trainer, 1) == after_evaluating

    # Six steps of 1/60 s, each worth the 50 that the curriculum had reached. Terms are logged per second.
    assert first["Eval/mean_episode_length"] == 6
    assert first["Episode_Reward/alive"] == pytest.approx(50)
    terms = sum(value for name, value in first.items() if name.startswith("Episode_Reward/"))
    assert first["Eval/mean_reward"] == pytest.approx(0.1 * terms)


def test_evaluation_counts_one_episode_for_each_environment(tmp_path):
    # A cart that starts out of bounds fails in its first step, so it has time to fail again.
    settings = {"env.terminations.cart_out_of_bounds.params.bounds": [-9, 0], "eval_episodes": 32}
    still = {
        "env.actions.joint_effort.scale": 0,
        "env.events.reset_cart_position.params.velocity_range": [0, 0],
    }
    with tiny_trainer(tmp_path, settings | still) as trainer:
        result = trainer.evaluate()
    survived = result["Metrics/success_rate"]
    assert 0.2 < survived < 0.8
    assert result["Eval/mean_episode_length"] == pytest.approx(6 * survived + 1 * (1 - survived))


def test_a_back_end_that_cannot_be_rebuilt_evaluates_in_place_and_gives_up_its_worker(tmp_path, monkeypatch):
    from seedrace.trainers.isaaclab_ppo.task import Task

    monkeypatch.setattr(Task, "back_end_packages", lambda task: ["isaacsim"])
    with tiny_trainer(tmp_path) as trainer:
        trainer.step()
        assert trainer.evaluate(seed=3) == pytest.approx(trainer.evaluate(seed=3))
        assert "Loss/value" in trainer.step()
        assert not trainer.reusable
    assert (tmp_path / "isaaclab.log").read_text().count("Completed setting up") == 1


def test_the_exported_files_compute_the_policy_from_raw_observations(tmp_path):
    import onnxruntime

    with tiny_trainer(tmp_path, NORMALISED) as trainer:
        train(trainer, 2)
        description = json.loads(json.dumps(trainer.export(tmp_path)))
        weights = saved(trainer, tmp_path)["actor_state_dict"]

    observations = torch.linspace(-2, 2, 20).reshape(5, 4)
    expected = (observations - weights["obs_normalizer._mean"]) / (weights["obs_normalizer._std"] + 0.01)
    for layer in (0, 2, 4):
        expected = expected @ weights[f"mlp.{layer}.weight"].T + weights[f"mlp.{layer}.bias"]
        expected = torch.nn.functional.elu(expected) if layer < 4 else expected
    (from_onnx,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        None, {"obs": observations.numpy()}
    )
    torch.testing.assert_close(torch.from_numpy(from_onnx), expected)
    torch.testing.assert_close(torch.jit.load(tmp_path / "policy.pt")(observations), expected)
    assert description["observations"] == [
        {"name": "policy.joint_pos_rel", "start": 0, "size": 2},
        {"name": "policy.joint_vel_rel", "start": 2, "size": 2},
    ]
    assert description["joints"] == {"robot": ["slider_to_cart", "cart_to_pole"]}


def test_a_camera_policy_exports_with_its_image(tmp_path):
    with tiny_trainer(tmp_path, {"task": "Isaac-Cartpole-Camera", "num_envs": 2}) as trainer:
        description = trainer.export(tmp_path)
    assert description["onnx"]["inputs"]["policy"][2:] == [96, 96]
    assert description["onnx"]["onnxruntime_difference"] < 1e-5


def test_a_recurrent_policy_exports_with_its_memory_and_trains_on_undisturbed(tmp_path):
    recurrent = OWN_TASK | {"agent_config": "rsl_rl_recurrent_cfg_entry_point"}
    with tiny_trainer(tmp_path, recurrent) as trainer:
        expected = train(trainer, 2)[-1]
    with tiny_trainer(tmp_path, recurrent) as trainer:
        trainer.step()
        description = trainer.export(tmp_path)
        assert train(trainer, 1) == [expected]
        assert trainer.evaluate()["Eval/mean_episode_length"] == 6
    assert description["onnx"]["inputs"] == {"obs": [1, 4], "h_in": [1, 1, 8], "c_in": [1, 1, 8]}
