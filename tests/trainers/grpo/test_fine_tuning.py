"""The noise and the rate of a run that starts from a trained policy."""

import numpy as np
import pytest

from seedrace.trainers.grpo import fine_tuning
from seedrace.trainers.grpo.collector import Decisions, Episode
from tests.support.grpo import POINT, make_trainer, plan, repeatable
from tests.support.grpo_worlds import Aim

CLONING = {"demonstrations": "shown.npz", "updates": 300, "batch_size": 64, "learning_rate": 0.01}


def aiming(folder, unit=1.0, tolerance=0.3, **params):
    """The params of a policy that is cloned from perfect shots."""
    targets = np.random.default_rng(0).uniform(-1, 1, (200, 1, 1))
    np.savez(folder / "shown.npz", observations=targets, actions=unit * targets)
    env = {"env": f"{Aim.__module__}:Aim", "env_kwargs": {"unit": unit, "tolerance": tolerance}}
    return env | {"max_steps": 1, "cloning": CLONING, "eval": {"episodes": 64, "every": 99}} | params


def train(folder, params, iterations):
    trainer = make_trainer(folder, params, iterations=iterations)
    return [trainer.step() for _ in range(iterations)]


def test_the_spread_is_over_executed_steps_and_has_a_floor():
    means = np.float32([[[1, 4, 7], [-1, -4, 7], [99, 99, 99]]])
    decisions = Decisions({}, means, means, np.array([[True, True, False]]))
    assert fine_tuning.spread_of([Episode(None, None, None, decisions)]).tolist() == [1, 4, 0.5]


@pytest.mark.parametrize(("successes", "bearable"), [(10, True), (3, True), (1, False)])
def test_a_policy_that_always_succeeds_bears_the_noise_that_leaves_it_a_fifth(successes, bearable):
    assert fine_tuning.is_bearable(np.ones(10), np.arange(10) < successes) is bearable


@pytest.mark.parametrize(
    ("rate", "moved", "expected"),
    [(1e-5, 0.4, 5e-6), (1e-5, 0.025, 2e-5), (1e-5, 1e-9, 1e-4), (1e-5, 0, 1e-4), (5e-4, 0, 1e-3)],
)
def test_the_next_rate(rate, moved, expected):
    assert fine_tuning.next_rate(rate, moved, wanted=0.1) == pytest.approx(expected)


@pytest.mark.slow
def test_the_noise_follows_the_size_of_the_actions_and_the_precision_of_the_task(tmp_path):
    def noise(**task):
        return train(tmp_path, aiming(tmp_path, **task), 1)[0]["train/noise"]

    spread = 1 / np.sqrt(3)  # Of a uniform draw from -1 to 1.
    assert noise() == pytest.approx(0.4 * spread, rel=0.15)
    assert noise(unit=0.1) == pytest.approx(0.04 * spread, rel=0.15)
    # A fifth of all normal draws lie within 0.25 deviations.
    assert 0.04 < noise(tolerance=0.02) < 0.11


@pytest.mark.slow
@pytest.mark.parametrize("width", [64, 256])
def test_updates_move_a_network_of_any_size_as_far(tmp_path, width):
    network = {"network": {"width": width}, "cloning": CLONING | {"learning_rate": 0.16 / width}}
    # With more noise, the small network would need more than the highest rate.
    params = aiming(tmp_path, tolerance=0.05, noise=0.05, schedule="constant", **network)
    reports = train(tmp_path, params, 25)
    moved = [report["train/moved_kl"] for report in reports]
    assert moved[0] < 0.01
    assert 0.02 < np.median(moved[10:]) < 0.25


@pytest.mark.slow
def test_a_precise_policy_survives_what_the_values_for_a_new_policy_do_to_it(tmp_path):
    params = aiming(tmp_path, unit=0.1, tolerance=0.1, network={"width": 128})
    measured = train(tmp_path, params, 15)
    fixed = train(tmp_path, params | {"noise": 0.2, "learning_rate": 1e-3}, 15)
    assert measured[0]["bc/success"] > 0.95
    assert measured[-1]["eval/success"] > 0.95
    assert fixed[-1]["eval/success"] < 0.7


@pytest.mark.slow
def test_a_checkpoint_continues_with_the_noise_and_the_rate_unless_the_params_give_them(tmp_path):
    params = aiming(tmp_path)
    trainer = make_trainer(tmp_path, params, iterations=8)
    for _ in range(4):
        trainer.step()
    trainer.save(tmp_path)

    def resumed(**change):
        other = make_trainer(tmp_path, params | change, iterations=8)
        other.load(tmp_path)
        return other.step()

    assert repeatable(resumed()) == repeatable(trainer.step())
    given = resumed(noise=0.5, learning_rate=1e-9)
    assert (given["train/noise"], given["train/learning_rate"]) == (0.5, 1e-9)


def test_check_gives_the_rule_for_what_is_unset(tmp_path):
    def notes(params):
        return plan(params, base=tmp_path).notes

    noise, rate = notes(aiming(tmp_path, groups=2))
    assert "0.4 of its spread" in noise
    assert "KL divergence of 0.025. It falls to 0" in rate
    assert notes(aiming(tmp_path, groups=2, noise=0.1)) == [rate]
    assert notes(POINT) == []
