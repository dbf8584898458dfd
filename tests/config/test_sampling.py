import math

import pytest

from seedrace.config.axis import Axis
from seedrace.config.space import draw, parse_space

AXES = {
    "rate": Axis("loguniform", [1e-4, 1.0]),
    "size": Axis("randint", [2, 6]),
    "layers": Axis("grid", [[8], [8, 8]]),
}


@pytest.mark.parametrize("sampler", ["random", "sobol"])
def test_draws_are_repeatable_in_range_and_crossed_with_the_grid(sampler):
    configs = draw(AXES, 32, sampler, 0)
    assert configs == draw(AXES, 32, sampler, 0) != draw(AXES, 32, sampler, 1)
    assert [config["layers"] for config in configs] == [[8], [8, 8]] * 32
    assert [config["rate"] for config in configs[::2]] == [config["rate"] for config in configs[1::2]]
    assert {config["size"] for config in configs} == {2, 3, 4, 5}
    assert all(1e-4 <= config["rate"] <= 1 for config in configs)


def test_sobol_puts_one_draw_in_each_decade():
    rates = [config["rate"] for config in draw({"rate": AXES["rate"]}, 4, "sobol", 0)]
    assert sorted(math.floor(math.log10(rate)) for rate in rates) == [-4, -3, -2, -1]


def test_rounding_keeps_a_narrow_range_apart():
    assert (
        len({str(config) for config in draw({"gamma": Axis("uniform", [0.9999, 0.99999])}, 16, "sobol", 0)})
        == 16
    )


def values_of(written, samples=256, sampler="sobol"):
    return [config["x"] for config in draw({"x": Axis.parse(written)}, samples, sampler, 0)]


@pytest.mark.parametrize("sampler", ["random", "sobol"])
@pytest.mark.parametrize(
    ("written", "values"),
    [
        ({"lograndint": [16, 257]}, list(range(16, 257))),
        ({"qrandint": [4, 32, 4]}, [4, 8, 12, 16, 20, 24, 28, 32]),
        ({"qrandint": [-5, 11, 4]}, [-4, 0, 4, 8]),
        ({"qrandint": [4, 7, 1]}, [4, 5, 6]),
        ({"quniform": [0, 0.3, 0.05]}, [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]),
        ({"choice": [1, 1.0, 2, 2]}, [1, 2]),
    ],
)
def test_a_space_smaller_than_the_samples_gives_each_of_tunes_values_once(written, values, sampler):
    assert sorted(values_of(written, sampler=sampler)) == values


def test_values_at_quantiles():
    assert [Axis.parse({"lograndint": [10, 1000]}).at(q) for q in (0, 0.25, 0.75, 1 - 1e-16)] == [
        10,
        31,
        316,
        999,
    ]
    assert [Axis.parse({"quniform": [0, 1, 0.5]}).at(q) for q in (0.24, 0.26, 0.74, 0.76)] == [0, 0.5, 0.5, 1]
    # Half-way between odds of 9 and of 9999 lie odds of 299.985.
    assert Axis.parse({"logit": [0.9, 0.9999]}).at(0.5) == 0.996678


def test_logit_spreads_a_discount_toward_one():
    assert sum(value > 0.99 for value in values_of({"logit": [0.9, 0.9999]}, 8)) in (5, 6)
    assert len(values_of({"logit": [0.99999, 0.9999999]})) == 256


def test_more_samples_and_more_cases_keep_the_configs_that_there_were():
    cases = [{"optimiser": "adam"}, {"optimiser": "sgd", "momentum": {"uniform": [0, 1]}}]
    more = [*cases, {"optimiser": "lion", "beta": {"logit": [0.9, 0.99]}}]
    few, many = (
        draw(parse_space({"lr": {"loguniform": [1e-4, 1]}, "o": {"cases": each}}, {}), samples, "sobol", 0)
        for each, samples in ((cases, 4), (more, 6))
    )
    assert (len(few), len(many)) == (8, 18)
    assert all(config in many for config in few)
    assert [config["lr"] for config in few[::2]] == [config["lr"] for config in few[1::2]]
    assert all(("momentum" in config) == (config["optimiser"] == "sgd") for config in many)
