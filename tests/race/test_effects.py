import itertools
import random

import numpy as np
import pytest
from scipy import stats

from seedrace import replay
from seedrace.race.effects import Observation, effects
from seedrace.results.effects import sentences
from tests.support.raced import race


def found(points, score, seeds=2, noise=0.05):
    draws = random.Random(0)
    observed = [Observation(p, [score(p) + draws.gauss(0, noise) for _ in range(seeds)]) for p in points]
    return {effect.param: effect for effect in effects(observed)}


def drawn(count, keys, seed=1):
    draws = random.Random(seed)
    return [{key: draws.random() for key in keys} for _ in range(count)]


def test_options_are_tested_by_an_analysis_of_variance_on_ranks():
    scores = [3, 1, 4, 1.5, 9, 2.6, 5, 8, 7]
    (effect,) = effects(
        [Observation({"net": "abc"[index % 3] if index < 6 else "b"}, [s]) for index, s in enumerate(scores)]
    )
    ranks = stats.rankdata(scores)
    assert effect.p == pytest.approx(
        stats.f_oneway(ranks[[0, 3]], ranks[[1, 4, 6, 7, 8]], ranks[[2, 5]]).pvalue
    )


def test_two_configs_are_tested_on_their_seeds():
    low, high = [1.0, 1.2, 0.9], [2.0, 2.3, 1.8]
    (effect,) = effects([Observation({"noise": 0.05}, low), Observation({"noise": 0.2}, high)])
    assert effect.p == pytest.approx(stats.ttest_ind(low, high).pvalue)
    assert (effect.matters, effect.best, effect.at_edge) == (True, [0.2], True)


def test_a_peak_an_edge_and_a_param_that_does_nothing():
    result = found(drawn(60, "abc"), lambda p: -4 * (p["a"] - 0.4) ** 2 - p["b"])
    assert [result[key].matters for key in "abc"] == [True, True, False]
    assert 0.1 < result["a"].best[0] < 0.4 < result["a"].best[1] < 0.8 and not result["a"].at_edge
    assert (result["b"].edge, result["c"].at_edge) == ("low", False)
    assert sentences(list(result.values()))[-1].startswith("No effect was shown for c, which does not mean")


def test_a_small_effect_is_found_beside_a_large_one_in_a_grid():
    points = [{"lr": lr, "noise": n} for lr, n in itertools.product([1, 2, 3, 4, 5], [0.05, 0.2])]
    result = found(points, lambda p: 10 * p["lr"] + 5 * p["noise"])
    assert (result["lr"].best[0], result["noise"].best, result["noise"].matters) == (5, [0.2], True)


def test_a_key_that_only_one_case_has_is_not_credited_with_the_case():
    points = [{"sgd": True, "momentum": p["m"]} if p["s"] > 0.5 else {"sgd": False} for p in drawn(40, "sm")]
    result = found(points, lambda p: p["sgd"])
    assert (result["sgd"].best, result["sgd"].at_edge, result["momentum"].matters) == ([True], False, False)


def test_keys_that_are_set_together_share_the_finding():
    points = [{"groups": g, "size": 64 // g, "x": p["x"]} for g in (4, 16) for p in drawn(10, "x")]
    result = found(points, lambda p: p["groups"])
    assert result["groups"].matters and result["size"].best == [4] and result["size"].matters


@pytest.mark.slow
def test_unrelated_scores_seldom_give_a_finding():
    generator, points = np.random.default_rng(0), drawn(16, "abcd")
    claims = [
        any(each.matters for each in effects([Observation(p, [generator.normal()]) for p in points]))
        for _ in range(2000)
    ]
    assert np.mean(claims) < 0.06


@pytest.mark.slow
def test_unrelated_scores_seldom_give_a_finding_though_a_budget_chased_them():
    generator, points = np.random.default_rng(0), drawn(128, "abcdefgh")
    sweeps = (replay(generator.random((128, 5, 2)), 8, params=points, budget=50) for _ in range(400))
    assert np.mean([any(each.matters for each in sweep.effects) for sweep in sweeps]) < 0.06


def test_configs_that_go_out_count_as_the_worst():
    observed = [
        Observation(p, [] if p["lr"] > 0.6 else [p["x"]], p["lr"] > 0.6) for p in drawn(40, ["lr", "x"])
    ]
    assert effects(observed)[0].matters and effects(observed)[0].best[1] < 0.6


def test_a_param_that_changes_nothing_is_pointed_out():
    search = {"lr": {"grid": [1, 2, 3]}, "typo": {"grid": [1, 2]}}
    result, _ = race(lambda params, seed, share: params["lr"] * share + seed, search=search)
    assert [(each.param, each.inert) for each in result.effects] == [("lr", False), ("typo", True)]
    assert "typo changes nothing at all" in " ".join(sentences(result.effects))


def test_nothing_is_said_of_a_key_that_never_varied():
    points = [{"fixed": 1, "x": x} for x in range(4)]
    assert list(found(points, lambda point: point["x"])) == ["x"]
    assert found(points[:1], lambda point: 0) == {}
