import pytest
import torch
from torch.testing import assert_close

from seedrace.trainers.fb_cpr import losses
from tests.support.fb_cpr import PENALTIES, fresh_learner, fresh_networks, random_batch, small_settings
from tests.support.fb_reference import Reference

UNUSUAL = {
    "q_loss_coef": 0.3,
    "clip_grad_norm": 0.2,
    "weight_decay": 0.05,
    "weight_decay_discriminator": 0.2,
    "fb_pessimism_penalty": 0.1,
    "critic_pessimism_penalty": 0.2,
    "aux_critic_pessimism_penalty": 0.3,
    "actor_pessimism_penalty": 0.4,
    "fb_target_tau": 0.5,
    "critic_target_tau": 0.3,
    "stddev_clip": 0.04,
    "scale_reg": False,
    "reg_coeff": 0.7,
    "reg_coeff_aux": 1.3,
    "action_l2": 0.6,
    "ortho_coef": 2.0,
}
RATES = {"lr_f": 3e-3, "lr_b": 2e-3, "lr_actor": 4e-3, "lr_discriminator": 5e-3, "lr_critic": 6e-3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "members", "train"),
    [
        ("residual", 2, {}),
        ("simple", 3, UNUSUAL | RATES),
        (
            "simple",
            1,
            {"relabel_ratio": None, "grad_penalty_discriminator": 0.0, "fb_pessimism_penalty": 0.5},
        ),
    ],
)
def test_losses_weights_and_targets_match_plain_loops_over_the_formulas(model, members, train):
    settings = small_settings(model, **train)
    archi = settings.model.archi
    archi.f.num_parallel = archi.critic.num_parallel = archi.aux_critic.num_parallel = members
    learner, _, _ = fresh_learner(settings)
    reference = Reference(settings, *fresh_networks(settings), PENALTIES)
    generator = torch.Generator().manual_seed(1)
    for _ in range(3):
        batch, draws = random_batch(8, generator), learner.draw(generator)
        (z, logged), (expected_z, expected) = learner.update(batch, draws), reference.update(batch, draws)
        assert_close(z, expected_z, rtol=1e-4, atol=1e-4)
        assert_close({name: logged[name] for name in expected}, expected, rtol=1e-3, atol=1e-4)
    for name, network in learner.networks.items():
        # Adam turns the rounding error of a gradient near 0 into a step, so allow a tenth of one.
        tolerance = {"rtol": 0, "atol": getattr(settings.train, f"lr_{name}") / 10}
        assert_close(network.online.state_dict(), reference.nets[name].state_dict(), **tolerance)
        if name in reference.targets:
            assert_close(network.target.state_dict(), reference.targets[name].state_dict(), **tolerance)


def test_pessimism_is_the_minimum_of_two_and_leaves_one_alone():
    assert losses.pessimistic(torch.tensor([[1.0, 7.0], [4.0, 2.0]]), 0.5).tolist() == [1, 2]
    assert losses.pessimistic(torch.tensor([1.0, 2.0, 6.0]), 0.3).item() == pytest.approx(3 - 0.3 * 20 / 6)
    assert losses.pessimistic(torch.tensor([[3.0]]), 0.5).tolist() == [3]


def test_a_noisy_action_is_clamped_but_its_gradient_is_not():
    mean = torch.tensor([0.9, -0.2], requires_grad=True)
    action = losses.perturb(mean, torch.tensor([0.3, 0.1]))
    assert action.tolist() == pytest.approx([1 - 1e-6, -0.1], abs=1e-7)
    assert torch.autograd.grad(action.sum(), mean)[0].tolist() == [1, 1]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_imitation_reward_is_limited(sign):
    discriminator = fresh_networks(small_settings())[1]["discriminator"]
    discriminator.layers[-1].bias.data.fill_(100 * sign)
    reward = losses.imitation_reward(discriminator, torch.zeros(1, 7), torch.zeros(1, 4))
    assert reward.item() == pytest.approx(16.118 * sign, abs=1e-3)


def first_action_after_training(world, updates, **train):
    """The actor's mean first action, where nothing but the one mechanism under test prefers a sign."""
    rates = {
        "lr_f": 0.0,
        "lr_actor": 3e-3,
        "lr_discriminator": 1e-2,
        "lr_critic": 1e-2,
        "lr_aux_critic": 1e-2,
    }
    shared = {"batch_size": 64, "scale_reg": False, "discount": 0.5, "critic_target_tau": 0.3}
    learner, policy, networks = fresh_learner(small_settings("simple", **rates, **shared, **train))
    networks["f"].trunk[-1].weight.data.zero_()
    generator = torch.Generator().manual_seed(0)
    for _ in range(updates):
        batch = random_batch(64, generator)._replace(terminated=torch.zeros(64, 1))
        _, logged = learner.update(world(batch), learner.draw(generator))
    return policy.act(batch.observation, batch.z)[:, 0].mean().item(), logged


@pytest.mark.slow
@pytest.mark.parametrize("side", [1, -1])
def test_the_discriminator_and_its_critic_steer_the_actor_to_where_the_experts_are(side):
    def world(batch):
        """The first action sets the first entry of the next state. The experts keep that entry at `side`."""
        batch.observation[:, 0].tanh_()
        batch.next_observation.sub_(1)[:, 0] = batch.action[:, 0]
        batch.expert[:, 0] = batch.next_expert[:, 0] = side
        return batch

    action, logged = first_action_after_training(
        world, 100, reg_coeff=1.0, reg_coeff_aux=0.0, grad_penalty_discriminator=0.1
    )
    assert logged["discriminator/expert_logit"] > 0 > logged["discriminator/replay_logit"]
    assert side * action > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("side", [1, -1])
def test_the_auxiliary_critic_steers_the_actor_away_from_a_penalty(side):
    def world(batch):
        batch.penalties[:, 1] = (batch.action[:, 0] - side).square()
        return batch

    action, _ = first_action_after_training(world, 50, reg_coeff=0.0, reg_coeff_aux=1.0)
    assert side * action > 0.5
