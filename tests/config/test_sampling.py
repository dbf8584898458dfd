import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.trial import TrialState

from seedrace.config import tpe
from seedrace.config.axis import Axis, distinct
from seedrace.config.space import cells, count, draw, parse_space
from seedrace.race.decisions import Judged, PutOut
from seedrace.race.rules import Asha, Rules
from seedrace.race.state import RaceState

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


def finish(race, index, scores):
    for run, score in zip(race.configs[index].runs, scores, strict=True):
        race.start(run, 0)
        race.report(run, 10, score)
        race.release(run, "finished")


def test_tpe_hears_once_of_each_config_and_honestly():
    race = RaceState(Rules.of(4, 10, [0, 1], Asha()))
    finish(race, 0, [1, 3])
    race.apply(Judged(1, 5, score=0.5, bar=1, cut=True))
    finish(race, 2, [9, 9])
    race.apply(PutOut(2, cut_runs=True))
    told = [tpe.observation(race, config, {}, {}) for config in race.configs]
    assert [(trial.state, trial.value, trial.intermediate_values) for trial in told] == [
        (TrialState.COMPLETE, 2, {}),
        (TrialState.PRUNED, None, {5: 0.5}),
        (TrialState.PRUNED, None, {}),
        (TrialState.RUNNING, None, {}),
    ]


def test_tpe_closes_in_and_keeps_its_grid_cell():
    points = draw(AXES, 20, "tpe", 0)
    race, errors = RaceState(Rules.of(len(points), 10, [0], None)), []
    for index in race.rules.order:
        point = tpe.propose(AXES, race, points, index, 0)
        assert point["layers"] == points[index]["layers"]
        points[index] = point
        errors.append(abs(math.log10(point["rate"]) + 3))
        finish(race, index, [-errors[-1]])
    assert sum(errors[-10:]) / 10 < 0.6  # Draws that ignore the results are off by 1.25 decades.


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


SEARCHES = st.sampled_from(
    [
        1,
        {"grid": [1, 2]},
        {"choice": [1, 2, 2.0, 3]},
        {"choice": [[1], {"a*": 1}, None]},
        {"randint": [1, 3]},
        {"lograndint": [1, 9]},
        {"qrandint": [2, 8, 2]},
        {"quniform": [0, 1, 0.25]},
        {"logit": [0.5, 0.99]},
    ]
)
CASE = st.dictionaries(st.sampled_from("ab"), SEARCHES)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(CASE, min_size=1, max_size=3), SEARCHES, st.sampled_from(["random", "tpe"]), st.booleans())
def test_no_config_comes_twice_or_from_outside_the_space(cases, outer, sampler, knows_proposed):
    space = parse_space({"c": outer, "label": {"cases": cases}}, {})
    points = draw(space, 6, sampler, 0)
    assert 0 < len(points) <= count(space, 6)
    race, proposed = RaceState(Rules.of(len(points), 10, [0], None)), set()
    for index in race.rules.order if sampler == "tpe" else ():
        points[index] = tpe.propose(space, race, points, index, 0, proposed if knows_proposed else None)
        proposed.add(index)
        finish(race, index, [len(repr(points[index]))])
    assert len(distinct(points)) == len(points)
    assert all(any(cell.holds(point) for cell in cells(space)) for point in points)


def tpe_in_a_bowl(seed):
    space = {"batch": Axis("choice", [2**n for n in range(4, 11)]), "depth": Axis("choice", [0, 1, 2, 3, 4])}
    points = draw(space, 16, "tpe", seed)
    race, proposed = RaceState(Rules.of(16, 10, [0], None)), set()
    for index in race.rules.order:
        point = points[index] = tpe.propose(space, race, points, index, seed, proposed)
        proposed.add(index)
        finish(race, index, [-abs(math.log2(point["batch"] / 128)) - 2 * abs(point["depth"] - 2)])
    return points


def test_tpe_finds_the_best_of_35_in_16_different_configs():
    sweeps = [tpe_in_a_bowl(seed) for seed in range(12)]
    assert all(len(distinct(points)) == 16 for points in sweeps)
    assert sum({"batch": 128, "depth": 2} in points for points in sweeps) >= 10  # By chance, 5.5.
