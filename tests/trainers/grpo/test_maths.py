import math

import numpy as np
import pytest
import torch

from seedrace.envs.batch import Outcome
from seedrace.trainers.grpo.cloning import chunks_of
from seedrace.trainers.grpo.collector import Start
from seedrace.trainers.grpo.demonstrations import Demonstration
from seedrace.trainers.grpo.groups import advantages, rewards_of, select
from seedrace.trainers.grpo.learner import objective
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy
from seedrace.trainers.grpo.seeding import EVALUATION_SET_SIZE, evaluation_seeds, training_seeds
from tests.support.grpo import POINT, make_trainer


def group(*episodes):
    return [Outcome(end, 1, reward, 0.0) for end, reward in episodes]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("group_mean", [[-1, 1], [-7, 7]]),
        ("group_std", [[-1, 1], [-1, 1]]),
        ("batch_std", [[-0.2, 0.2], [-1.4, 1.4]]),  # The deviation of (1, 1, 7, 7) about 0 is 5.
    ],
)
def test_advantages(kind, expected):
    assert advantages(np.array([[1.0, 3.0], [10.0, 24.0]]), kind) == pytest.approx(
        np.array(expected), abs=1e-5
    )


def test_groups_are_selected_in_draw_order_without_those_that_teach_nothing():
    flat = group(("budget", 1), ("budget", 1))
    failing = group(("budget", 0), ("fail", 1))
    mixed = group(("success", 1), ("fail", 0))
    drawn = [flat, failing, mixed, mixed, mixed]
    assert select(drawn, 3, mixed_only=False) == [1, 2, 3]
    assert select(drawn, 2, mixed_only=True) == [2, 3]
    assert select([flat, failing], 2, mixed_only=True) == []


def test_blowing_up_early_never_pays():
    assert rewards_of(group(("budget", -5), ("unhealthy", -0.1), ("budget", -9))).tolist() == [-5, -9, -9]


@pytest.mark.parametrize(
    ("mean", "advantage", "ratio", "loss", "gradient"),
    [
        # The sample is 1 and the old mean 0, with deviation 0.5: log ratio = 2 (1 - (1 - mean)^2).
        (
            0.05,
            2.0,
            math.exp(0.195),
            -2 * math.exp(0.195),
            -2 * math.exp(0.195) * 3.8,
        ),  # over 1.2, under 1.28
        (0.5, 2.0, math.exp(1.5), -2 * 1.28, 0.0),
        (0.5, -2.0, math.exp(1.5), 2 * math.exp(1.5), 2 * math.exp(1.5) * 2),
        (-0.5, -2.0, math.exp(-2.5), 2 * 0.8, 0.0),
        (-0.5, 2.0, math.exp(-2.5), -2 * math.exp(-2.5), -2 * math.exp(-2.5) * 6),
    ],
)
def test_each_step_has_its_own_asymmetrically_clipped_ratio(mean, advantage, ratio, loss, gradient):
    means = torch.tensor([[[mean], [0.0]]], requires_grad=True)
    zeros, ones = torch.zeros(1, 2, 1), torch.ones(1, 2, 1)
    ((first, second),) = objective(
        means, zeros, ones, ones, torch.tensor([advantage]), torch.tensor(0.5), GrpoParams(env="")
    )
    clipped = float(not 0.8 <= ratio <= 1.28)
    assert first.tolist() == pytest.approx([loss, 2 * (mean - 1) ** 2, clipped, ratio, 2 * mean**2], rel=1e-5)
    assert second.tolist() == [-advantage, 2, 0, 1, 0]
    first[0].backward()
    assert means.grad.ravel().tolist() == pytest.approx([gradient, 0], rel=1e-5)


def test_each_action_is_measured_in_its_own_noise():
    zeros, mean = torch.zeros(1, 1, 2), torch.tensor([[[0.1, 4.0]]])
    statistics = objective(
        mean, zeros, zeros, mean, torch.ones(1), torch.tensor([0.1, 2.0]), GrpoParams(env="")
    )
    assert statistics[0, 0, [1, 3]].tolist() == pytest.approx([(1 + 4) / 2, math.exp((1 + 4) / 2)])


def test_steps_that_were_not_executed_do_not_train(tmp_path):
    def weights_after(tamper):
        trainer = make_trainer(tmp_path, POINT | {"chunk": 6, "execute": 5})
        episodes = trainer.collector.play([Start(1), Start(1)], 0.2, np.random.default_rng(0))
        assert episodes[0].decisions.mask.tolist() == [[True] * 5, [True] * 3 + [False] * 2]
        tamper(episodes[0].decisions.sampled)
        decisions = [episode.decisions for episode in episodes]
        trainer.learner.update(
            decisions, np.array([1.0, -1.0]), trainer.noise, 1e-2, np.random.default_rng(0)
        )
        return torch.cat([weight.ravel() for weight in trainer.policy.parameters()])

    untouched = weights_after(lambda sampled: None)
    assert weights_after(lambda sampled: sampled[1, 3:].fill(0.7)).equal(untouched)
    assert not weights_after(lambda sampled: sampled[1, 2:].fill(0.7)).equal(untouched)


@pytest.mark.slow
def test_the_kl_penalty_holds_the_policy_near_its_start(tmp_path):
    def drift(kl_coef):
        trainer = make_trainer(tmp_path, POINT | {"kl_coef": kl_coef})
        return [trainer.step() for _ in range(8)][-1]["train/kl"]

    assert drift(30.0) < drift(0.0) / 5


def test_target_kl_ends_an_update_before_the_first_step_that_starts_beyond_it(tmp_path):
    def updated(**params):
        trainer = make_trainer(tmp_path, POINT | {"minibatches": 1, "learning_rate": 1e-4} | params)
        report = trainer.step()
        return report, torch.cat([weight.ravel() for weight in trainer.policy.parameters()])

    # An epoch is one step here. The mean over two is half the distance after the first.
    two, after_two = updated(epochs=2)
    after_one_step = 2 * two["train/update_kl"]
    stopped, weights = updated(epochs=9, target_kl=1.01 * after_one_step)
    assert (stopped["train/gradient_steps"], weights.equal(after_two)) == (2, True)
    assert updated(epochs=9, target_kl=0.99 * after_one_step)[0]["train/gradient_steps"] == 1
    assert updated(epochs=9, target_kl=1e9)[0]["train/gradient_steps"] == 9


def test_chunks_stop_at_the_end_of_their_demonstration():
    shown = [Demonstration(None, np.array(actions)[:, None]) for actions in ([1, 2, 3], [7])]
    actions, masks = chunks_of(shown, 2)
    assert actions[..., 0].tolist() == [[1, 2], [2, 3], [3, 3], [7, 7]]
    assert masks.tolist() == [[True, True], [True, True], [True, False], [True, False]]


def test_actions_are_scaled_to_their_bounds_unless_they_have_none():
    policy = Policy(torch.nn.Identity(), None, np.array([0, -np.inf]), np.array([10, np.inf]), 1, 1)
    assert policy.unscale(torch.tensor([[0.5, 0.5], [-3.0, -3.0]])).tolist() == [[7.5, 0.5], [0, -3]]
    assert policy.scale(torch.tensor([7.5, 4.0])).tolist() == [0.5, 4]


def test_evaluation_sets_are_held_out_and_apart():
    first, second = (evaluation_seeds(which, EVALUATION_SET_SIZE) for which in (0, 1))
    assert max(training_seeds(np.random.default_rng(0), 50_000)) < first[0]
    assert first[-1] < second[0]
