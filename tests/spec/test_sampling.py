import math

import pytest
from optuna.trial import TrialState

from seedrace.race.rules import Asha, Rules
from seedrace.race.state import Judged, PutOut, RaceState
from seedrace.spec import tpe
from seedrace.spec.space import Axis, draw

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
