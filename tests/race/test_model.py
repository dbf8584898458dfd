"""The budget's Gaussian process."""

import math

import numpy as np
import pytest

from seedrace.race.features import features
from seedrace.race.samplers.kernel import basis_of, strongest_pair
from seedrace.race.samplers.model import Model
from seedrace.race.samplers.posterior import Posterior


def test_the_bumps_give_the_rbf_kernel():
    basis = basis_of(features([{"x": x} for x in range(50)])[0])
    gaps = np.subtract.outer(np.arange(50), np.arange(50)) / 50
    assert basis @ basis.T == pytest.approx(np.exp(-0.5 * (gaps / 0.22) ** 2), abs=0.01)


def test_a_posterior_by_hand():
    """With the offset of 0.3 the kernel is [[1.3, 2.3], [2.3, 4.3]], and a score's noise adds 0.4."""
    kernel = [[np.array([[1.0], [2.0]])]]
    posterior = Posterior(kernel, [0], np.array([3.4]))
    assert posterior.mean == pytest.approx([2.6, 4.6])
    assert posterior.deviation() ** 2 == pytest.approx([1.3 - 1.3**2 / 1.7, 4.3 - 2.3**2 / 1.7])


def test_a_pending_config_narrows_the_deviation_as_its_score_will():
    first, second = np.random.default_rng(0).random((2, 8, 3))
    kernel = [[first], [first, second]]
    waiting = Posterior(kernel, [0, 1], np.zeros(2)).deviation([5, 2])
    assert waiting == pytest.approx(Posterior(kernel, [0, 1, 2, 5], np.ones(4)).deviation())


def test_a_choice_keeps_away_from_what_is_in_training():
    model, scores = Model([{"x": x} for x in range(100)]), {0: 1.0, 1: 1.0, 2: 1.0}
    first = model.best(scores, range(3, 100))
    others = [config for config in range(3, 100) if config != first]
    assert abs(model.best(scores, others) - first) == 1
    assert abs(model.best(scores, others, pending=[first]) - first) > 20


def test_the_strongest_pair_by_hand():
    """In a whole grid of three switches, two of which must agree, their product explains everything."""
    points = [{"a": a, "idle": idle, "b": b} for a in (1, 2) for idle in (1, 2) for b in "xy"]
    goodness = np.array([1.0 if (point["a"] == 1) == (point["b"] == "x") else -1.0 for point in points])
    pair, explained = strongest_pair(features(points), list(range(8)), goodness)
    assert pair == [0, 2]
    assert explained == pytest.approx(1 - math.log(3) / 8)


@pytest.mark.parametrize("seed", range(5))
def test_two_params_that_matter_only_together_are_found(seed):
    points = np.random.default_rng(seed).random((200, 5))
    quality = (points[:, 1] - 0.5) * (points[:, 3] - 0.5)
    model = Model([dict(enumerate(point)) for point in points.tolist()])
    mean, _ = model.summary(dict(enumerate(quality[:60].tolist())))
    assert np.corrcoef(mean[60:], quality[60:])[0, 1] > 0.8
