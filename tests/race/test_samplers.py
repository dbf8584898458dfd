import math

from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.trial import TrialState

from seedrace.config.axis import distinct
from seedrace.config.space import cells, count
from seedrace.race.events import Judged, PutOut, Released, Reported, Started
from seedrace.race.samplers import tpe
from tests.support.raced import race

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


def proposed(score, search, **keys):
    """(the params of every config, in the order in which they started; the sweep's state)."""
    keys = {"sampler": "tpe", "seeds": 1, "asha": False, "iterations": 1, "workers": 1} | keys
    _, state = race(lambda params, *_: score(params), search=search, **keys)
    return [state.configs[index].params for index in state.header.order], state


def test_tpe_hears_once_of_each_config_and_honestly():
    _, state = race(search={"x": {"grid": [0, 1, 2, 3]}}, seeds=2, until=0, state="running")
    for key, score in {(0, 0): 1, (0, 1): 3, (2, 0): 9, (2, 1): 9}.items():
        for event in (
            Started(key, 0, 0, ""),
            Reported(key, 10, 0, {"return": score}),
            Released(key, "finished", 0),
        ):
            state.apply(event)
    state.apply(Judged(1, 5, score=0.5, bar=1, cut=True))
    state.apply(PutOut(2, cut_runs=True))
    told = [tpe.observation(state, config, {}, {}) for config in state.configs]
    assert [(trial.state, trial.value, trial.intermediate_values) for trial in told] == [
        (TrialState.COMPLETE, 2, {}),
        (TrialState.PRUNED, None, {5: 0.5}),
        (TrialState.PRUNED, None, {}),
        (TrialState.RUNNING, None, {}),
    ]


def test_tpe_closes_in_and_keeps_its_grid_cell():
    def error(params):
        return abs(math.log10(params["rate"]) + 3)

    search = {
        "rate": {"loguniform": [1e-4, 1.0]},
        "size": {"randint": [2, 6]},
        "layers": {"grid": [[8], [8, 8]]},
    }
    points, state = proposed(lambda params: -error(params), search, samples=20)
    assert [config.params["layers"] for config in state.configs] == [[8], [8, 8]] * 20
    assert sum(map(error, points[-10:])) / 10 < 0.6  # Draws that ignore the results are off by 1.25 decades.


@settings(max_examples=25)
@given(st.lists(CASE, min_size=1, max_size=3), SEARCHES, st.sampled_from(["random", "tpe"]))
def test_no_config_comes_twice_or_from_outside_the_space(cases, outer, sampler):
    search = {"c": outer if isinstance(outer, dict) else {"grid": [outer]}, "label": {"cases": cases}}
    points, state = proposed(lambda params: len(repr(params)), search, samples=6, sampler=sampler)
    assert 0 < len(points) <= count(state.sweep.space, 6)
    assert len(distinct(points)) == len(points)
    assert all(any(cell.holds(point) for cell in cells(state.sweep.space)) for point in points)


def test_tpe_finds_the_best_of_35_in_16_different_configs():
    def bowl(params):
        return -abs(math.log2(params["batch"] / 128)) - 2 * abs(params["depth"] - 2)

    search = {"batch": {"choice": [2**n for n in range(4, 11)]}, "depth": {"choice": [0, 1, 2, 3, 4]}}
    sweeps = [proposed(bowl, search, samples=16, sampler_seed=seed)[0] for seed in range(12)]
    assert all(len(distinct(points)) == 16 for points in sweeps)
    assert sum({"batch": 128, "depth": 2} in points for points in sweeps) >= 10  # By chance, 5.5.
