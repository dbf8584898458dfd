"""The `checkpoint` param, and distillation."""

import pytest
import torch

from seedrace.errors import ParamError
from seedrace.trainers.isaaclab_ppo.networks import find_checkpoint
from tests.support.isaac import NEEDS_ISAAC, NORMALISED, TINY, saved, tiny_trainer, train

pytestmark = NEEDS_ISAAC
DISTIL = TINY | {
    "agent_config": "rsl_rl_distillation_cfg_entry_point",
    "agent": {"num_steps_per_env": 4, "teacher": {"obs_normalization": True}},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A checkpoint's folder, and what it holds."""
    folder = tmp_path_factory.mktemp("trained")
    with tiny_trainer(folder, NORMALISED, seed=5) as trainer:
        train(trainer, 2)
        return folder, saved(trainer, folder)


def as_written_by(version, ours):
    """The layout of an older rsl_rl. Version 2 saved its normalisers beside the model, at first uncounted."""
    actor, critic = dict(ours["actor_state_dict"]), dict(ours["critic_state_dict"])
    std = actor.pop("distribution.std_param")
    if version == 5:
        return ours | {"infos": None}
    if version == 4:
        return {"actor_state_dict": actor | {"log_std": std.log()}, "critic_state_dict": critic}
    model, beside = {"std": std}, {"actor": {}, "critic": {}}
    for role, weights in (("actor", actor), ("critic", critic)):
        for key, value in weights.items():
            part, _, name = key.partition(".")
            if part == "mlp":
                model[f"{role}.{name}"] = value
            elif version == 3:
                model[f"{role}_{key}"] = value
            elif name != "count":
                beside[role][name] = value
    older = {"obs_norm_state_dict": beside["actor"], "privileged_obs_norm_state_dict": beside["critic"]}
    return {"model_state_dict": model} | (older if version == 2 else {})


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_run_starts_with_the_networks_and_nothing_else(tmp_path, trained, version):
    _, ours = trained
    torch.save(as_written_by(version, ours), tmp_path / "model_150.pt")
    settings = NORMALISED | {"checkpoint": "model_150.pt", "learning_rate": 2e-4}
    with tiny_trainer(tmp_path, settings, base=tmp_path) as trainer:
        started = saved(trainer, tmp_path / "started")
    for network in ("actor_state_dict", "critic_state_dict"):
        count = {"obs_normalizer.count": torch.tensor(10**7)} if version == 2 else {}
        torch.testing.assert_close(started[network], ours[network] | count)
    optimiser = started["optimizer_state_dict"]
    assert (started["iter"], optimiser["state"], optimiser["param_groups"][0]["lr"]) == (-1, {}, 2e-4)


def test_a_run_with_a_checkpoint_of_its_own_does_not_read_the_one_that_it_started_from(tmp_path, trained):
    folder, ours = trained
    with tiny_trainer(tmp_path, NORMALISED | {"checkpoint": "moved-away.pt"}) as trainer:
        with pytest.raises(ParamError, match=r"There is no .*moved-away"):
            trainer.step()
        trainer.load(folder)
        trainer.step()
        assert saved(trainer, tmp_path)["iter"] == ours["iter"] + 1


def test_a_policy_for_other_observations_is_refused_with_both_sizes(tmp_path, trained):
    fewer = {"checkpoint": str(trained[0]), "env.observations.policy.joint_vel_rel": None}
    with tiny_trainer(tmp_path, NORMALISED | fewer) as trainer, pytest.raises(ParamError) as refusal:
        trainer.step()
    assert "is [32, 4] there and [32, 2] here" in refusal.value.problem


def test_a_folder_of_logs_gives_its_last_model(tmp_path):
    for name in ("model_0.pt", "model_50.pt", "model_149.pt", "model_best.pt"):
        (tmp_path / name).touch()
    assert find_checkpoint(tmp_path).name == "model_149.pt"


def test_a_small_student_learns_its_teachers_actions_resumes_and_can_be_fine_tuned(tmp_path, trained):
    folder, ours = trained
    settings = {"checkpoint": str(folder), "agent.student.hidden_dims": [8], "learning_rate": 1e-2}
    with tiny_trainer(tmp_path, settings, DISTIL) as trainer:
        first = trainer.step()["Loss/behavior"]
        trainer.save(tmp_path)
    with tiny_trainer(tmp_path, settings, DISTIL) as trainer:
        trainer.load(tmp_path)
        assert train(trainer, 8)[-1]["Loss/behavior"] < first / 3
        assert trainer.evaluate()["Eval/mean_episode_length"] == 6
        distilled = saved(trainer, tmp_path)
    torch.testing.assert_close(distilled["teacher_state_dict"], ours["actor_state_dict"])

    with tiny_trainer(tmp_path, {"checkpoint": str(tmp_path), "agent.actor.hidden_dims": [8]}) as trainer:
        started = saved(trainer, tmp_path / "ppo")
    torch.testing.assert_close(started["actor_state_dict"], distilled["student_state_dict"])
