import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seedrace
from tests.support.raced import race

ACROSS = {"env": ["big", "small", "tiny"]}
GRID = {"lr": {"grid": [1, 2, 3]}}


def by_task(params, seed, share):
    scale, best = (1000, 1) if params["env"] == "big" else (1, 3)
    return scale * (5 - abs(params["lr"] - best))


@pytest.mark.parametrize(("mode", "sign", "scores"), [("max", 1, [2, 1.5, 1]), ("min", -1, [1, 1.5, 2])])
def test_the_task_with_the_largest_rewards_has_one_vote(mode, sign, scores):
    result, _ = race(lambda *given: sign * by_task(*given), search=GRID, across=ACROSS, mode=mode)
    assert [config.params["lr"] for config in result.configs] == [3, 2, 1]
    assert [3 * config.score for config in result.configs] == pytest.approx(scores)
    assert result.configs[0].task_scores == [sign * 3000, sign * 5, sign * 5]
    assert [(run.id, run.task) for run in result.configs[0].runs[2:4]] == [
        ("c02-s0-t2", {"env": "tiny"}),
        ("c02-s1-t0", {"env": "big"}),
    ]


@settings(max_examples=12, deadline=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([{}, {"budget": 30}, {"tolerance": "20%"}, {"seeds": {"ahead": True}}]),
)
def test_rescaling_one_task_changes_no_decision(seed, keys):
    generator = np.random.default_rng(seed)
    returns = generator.normal(size=(10, 2, 1, 1)) + generator.normal(size=(10, 2, 8, 4))
    rescaled = returns * np.array([1, 1234.5])[:, None, None] - np.array([0, 77])[:, None, None]
    assert seedrace.replay(returns, 3, **keys) == seedrace.replay(rescaled, 3, **keys)
