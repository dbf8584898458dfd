import math

import pytest

from seedrace.config.loading import load_sweep
from seedrace.config.writing import to_yaml
from seedrace.policies.refining import refined
from tests.support.raced import race


def next_sweep(tmp_path, axis, score, **keys):
    def curve(params, seed, share):
        return score(params["x"]) + seed / 1e6

    result, record = race(curve, search={"x": axis}, iterations=1, **keys)
    sweep, lines = refined(record, result)
    (tmp_path / "next.yaml").write_text(to_yaml(sweep, brief=True))
    assert load_sweep(tmp_path / "next.yaml").sweep == sweep
    return sweep, lines


@pytest.mark.parametrize(
    ("values", "best", "expected"),
    [
        ([1e-4, 1e-3, 1e-2], 1e-3, [0.00032, 0.001, 0.0032]),
        ([0.05, 0.2], 0.2, [0.1, 0.2, 0.8]),
        ([32, 64, 128], 128, [64, 128, 256]),
        ([0.9, 0.99], 0.99, [0.968, 0.99, 0.99908]),
        ([0, 1, 2], 0, [0, 1]),
    ],
)
def test_a_grid_closes_in_or_steps_beyond_its_edge(tmp_path, values, best, expected):
    sweep, _ = next_sweep(tmp_path, {"grid": values}, lambda x: x == best)
    assert sweep.search == {"x": {"grid": expected}}


def test_a_range_narrows_around_a_peak(tmp_path):
    sweep, lines = next_sweep(
        tmp_path, {"loguniform": [1e-6, 1]}, lambda x: -abs(math.log(x / 1e-3)), samples=32
    )
    low, high = sweep.search["x"]["loguniform"]
    assert 1e-5 < low < 1e-3 < high < 0.1 and lines[0].startswith("x is narrowed")


@pytest.mark.parametrize(
    ("axis", "sign", "end"),
    [
        ({"loguniform": [1e-4, 1e-2]}, 1, 0.1),
        ({"uniform": [0, 0.8]}, 1, 0.9),
        ({"qrandint": [4, 128, 4]}, -1, 4),
    ],
)
def test_a_range_widens_at_its_edge_but_not_past_0_or_1(tmp_path, axis, sign, end):
    sweep, _ = next_sweep(tmp_path, axis, lambda x: sign * x, samples=32)
    assert next(iter(sweep.search["x"].values()))[sign > 0] == end


def test_the_one_best_option_is_fixed_and_a_budget_is_kept(tmp_path):
    keys = {"budget": 20, "seeds": {"start": 2}}
    sweep, lines = next_sweep(tmp_path, {"grid": ["adam", "sgd"]}, lambda x: x == "sgd", **keys)
    assert (sweep.search, sweep.params, sweep.budget) == ({}, {"x": "sgd"}, 20)
    assert lines == ["x is fixed at sgd, since it did best there."]
