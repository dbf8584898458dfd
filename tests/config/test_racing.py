import pytest

import seedrace
from seedrace.config.loading import load_sweep
from seedrace.sweeps.race_planning import race_warnings
from tests.support.sessions import InProcess

TOY = {"trainer": "toys:Toy", "iterations": 10, "search": {"quality": {"uniform": [0, 5]}}}


def test_check_says_how_a_budget_is_spent():
    plan = seedrace.check(TOY | {"budget": 40})
    assert plan["estimate"] == {"candidates": 256, "configs": 53, "runs": 61, "iterations_at_most": 400}
    assert plan["notes"] == [
        "The budget of 40 full runs will try 53 of 256 candidates on 1 seed to iteration 5, "
        "finish the best 11, bring the best 4 to 2 seeds and bring the best 2 to 4 seeds."
    ]
    assert "8 h 0 min is divided" in seedrace.check(TOY | {"budget": "8h"})["notes"][0]


def test_a_tolerance_raises_the_default_of_seeds():
    plan = seedrace.check(TOY | {"tolerance": "10 %"})
    assert (plan["sweep"]["tolerance"], plan["sweep"]["seeds"]["max"]) == ("10%", 20)
    assert "compared at 10, 13 and 18" in plan["notes"][0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"budget": 0.5}, "budget: 0.5 full runs are too few"),
        ({"budget": 2, "across": {"env": ["a", "b", "c"]}}, "Give at least 3"),
        ({"budget": True}, "a number of full runs, as 40, or a wall time"),
        ({"budget": -3}, "a number of full runs"),
        ({"tolerance": "small"}, "not a tolerance"),
        ({"across": ["a", "b"]}, "name the param and list its values"),
        ({"across": {"env": ["a", "a"]}}, "lists a task twice"),
        ({"across": {"quality": [1, 2]}}, "also under search"),
    ],
)
def test_mistakes_name_their_fix(keys, words):
    with pytest.raises(seedrace.InputError, match=words):
        seedrace.check(TOY | keys)


def test_searching_a_built_in_trainers_task_is_warned_of():
    sweep = load_sweep(TOY | {"trainer": "grpo", "search": {"env": {"grid": ["Hopper-v5", "Ant-v5"]}}}).sweep
    assert "across: {env: [Hopper-v5, Ant-v5]}" in next(race_warnings(sweep))


def test_all_three_keys_in_a_live_sweep_that_is_resumed(tmp_path):
    keys = TOY | {
        "samples": 12,
        "budget": 34,
        "tolerance": 1,
        "across": {"note": ["a", "b"]},
        "iterations": 4,
    }
    first = InProcess(tmp_path, **keys)
    for _ in range(9):
        first.train(first.suggest())
    result = InProcess(tmp_path, **keys).run()
    assert result.state == "finished" and result.verdict != "undecided" and result.compute.iterations <= 136
    assert result.config(result.leader).params["quality"] == max(c.params["quality"] for c in result.configs)
