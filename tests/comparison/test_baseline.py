import pytest

import seedrace

ROWS = {(0.0003, "adam"): [1, 2, 3], (0.001, "adam"): [10, 12, 14], (0.001, "sgd"): [0, 1, 2]}


@pytest.fixture
def compare(tmp_path):
    lines = [f"{lr},{opt},{seed},{x}" for (lr, opt), xs in ROWS.items() for seed, x in enumerate(xs)]
    (tmp_path / "runs.csv").write_text("\n".join(["lr,opt,seed,return", *lines]))
    return lambda *baseline, **options: seedrace.compare(
        tmp_path / "runs.csv", by=["lr", "opt"], metric="return", baseline=baseline, **options
    )


def test_the_interval_allows_for_the_choice_of_the_leader(compare):
    # Two rivals, so t(0.9875, 4) = 3.495, times 2 * sqrt(2 / 3).
    ranking = compare("lr=3e-4")
    assert ranking.baseline.interval == pytest.approx((10 - 5.708, 10 + 5.708), abs=1e-2)
    assert ranking.explanation[0] == "c01 is better than your baseline by 10 (4.29 to 15.7)."


def test_a_gain_is_positive_when_the_leader_is_lower_and_lower_is_better(compare):
    assert compare("lr=0.001", "opt=adam", mode="min").baseline.gain == 11
    assert compare("lr=0.001", "opt=adam").baseline.verdict == "leads"


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ("lr=0.001", "Add another"),
        ("lr=5", "no config has lr=5"),
        ("lrr=1", "Did you mean 'lr'"),
        ("lr", "KEY=VALUE"),
    ],
)
def test_a_baseline_that_names_no_one_config_is_refused(compare, baseline, words):
    with pytest.raises(seedrace.InputError, match=words):
        compare(baseline)
