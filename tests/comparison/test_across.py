"""`compare --across` and `--reference`."""

import pytest

import seedrace
from seedrace.comparison.across import seed_scores
from seedrace.storage.store import Store
from seedrace.sweeps.reports import write_report

SCORES = {
    ("new", "run"): [900, 909, 918],
    ("new", "push"): [9, 9.09, 9.18],
    ("new", "lift"): [0.9, 0.909, 0.918],
    ("old", "run"): [1000, 1010, 1020],
    ("old", "push"): [3, 3.03, 3.06],
    ("old", "lift"): [0.3, 0.303, 0.306],
}
REFERENCE = "task,low,high\nlift,0,1\nunused,0,5\npush,-10,10\nrun,0,2000\n"


@pytest.fixture
def compare(tmp_path):
    def compare(scores=SCORES, key="level", reference=None, more="", **options):
        rows = [
            f"{algo},{task},{seed},{score}\n"
            for (algo, task), each in scores.items()
            for seed, score in enumerate(each)
        ]
        (tmp_path / "runs.csv").write_text(f"algo,{key},seed,score\n" + "".join(rows) + more)
        if reference is not None:
            options["reference"] = tmp_path / "reference.csv"
            options["reference"].write_text(reference, encoding="utf-8-sig")
        options = {"by": ["algo"], "across": key, "mode": "max"} | options
        return seedrace.compare(tmp_path / "runs.csv", metric="score", **options)

    return compare


def test_tasks_are_scaled_from_the_tenth_percentile_to_the_best(compare):
    ranking = compare()
    new, old = ranking.configs
    assert (new.params, old.params, ranking.verdict) == ({"algo": "new"}, {"algo": "old"}, "winner")
    assert ranking.tasks == [{"level": "run"}, {"level": "push"}, {"level": "lift"}]
    assert (ranking.scales[0].low, ranking.scales[0].high) == (904.5, 1020)
    assert new.score == pytest.approx((4.5 / 115.5 + 2 * 6.075 / 6.165) / 3)
    assert new.aggregates.mean.value == pytest.approx(new.score)
    assert (new.seeds, new.task_scores) == (3, pytest.approx([909, 9.09, 0.909]))
    assert len({run.id for run in new.runs}) == 9
    assert any("too narrow" in note for note in ranking.notes)


def test_a_change_of_units_or_of_direction_changes_no_decision(compare):
    costs = {pair: [7 - score * len(pair[1]) for score in each] for pair, each in SCORES.items()}
    higher, lower = compare(), compare(costs, mode="min")
    assert (lower.leader, lower.evidence.rivals[0].p) == (
        higher.leader,
        pytest.approx(higher.evidence.rivals[0].p),
    )
    for first, second in zip(higher.configs, lower.configs, strict=True):
        assert second.score == pytest.approx(1 - first.score)
        assert second.aggregates.optimality_gap.value == pytest.approx(first.aggregates.optimality_gap.value)


@pytest.mark.parametrize("key", ["task", "env", "env_id", "Game"])
@pytest.mark.parametrize("with_task", [False, True])
def test_a_param_that_is_named_like_a_task_is_never_a_rival(compare, key, with_task):
    ranking = compare(key=key, across=None, by=["algo", key] if with_task else ["algo"])
    assert [config.params for config in ranking.configs] == [{"algo": "new"}, {"algo": "old"}]
    assert any("--across none" in note for note in ranking.notes)


def test_across_none_makes_rivals_of_them(compare):
    ranking = compare(key="env", across="none", by=["algo", "env"])
    assert (len(ranking.configs), ranking.tasks) == (6, [])


def test_a_setting_that_follows_from_the_task_tells_no_configs_apart(tmp_path):
    rows = [f"{a},{t},{len(t)},{s},{x}\n" for (a, t), each in SCORES.items() for s, x in enumerate(each)]
    (tmp_path / "runs.csv").write_text("params.algo,params.level,params.horizon,seed,score\n" + "".join(rows))
    ranking = seedrace.compare(tmp_path / "runs.csv", metric="score", across="level")
    assert [config.params for config in ranking.configs] == [{"algo": "new"}, {"algo": "old"}]


def test_a_config_is_not_scored_on_the_tasks_that_it_happens_to_have(compare):
    with pytest.raises(seedrace.InputError, match="algo=lucky has no run on push and lift"):
        compare(SCORES | {("lucky", "run"): [5000, 5001, 5002]})


def test_a_failure_on_one_task_puts_its_config_out(compare):
    new = compare(more="new,lift,3,NaN\n").configs[-1]
    assert (new.params, new.state, new.score, new.aggregates) == ({"algo": "new"}, "out", None, None)


def test_a_seed_that_is_there_twice_on_one_task_is_refused(compare):
    with pytest.raises(seedrace.InputError, match="seed 0 appears twice"):
        compare(more="new,lift,0,0.5\n")


def test_every_run_counts_where_tasks_have_unequal_numbers():
    seeds = seed_scores([[0, 1], [0, 3, 9]])
    assert len(seeds) == 2 and sum(seeds) / 2 == pytest.approx((0.5 + 4) / 2)


def test_a_reference_gives_the_scales(compare):
    new = compare(reference=REFERENCE).configs[0]
    assert new.score == pytest.approx((909 / 2000 + 19.09 / 20 + 0.909) / 3)
    assert new.aggregates.median.value == pytest.approx(0.909)


@pytest.mark.parametrize("ends", ["10,110", "110,10"])
def test_a_reference_for_a_cost_may_name_either_end_first(compare, ends):
    costs = {("a", "walk"): [20, 30], ("b", "walk"): [50, 70]}
    ranking = compare(costs, mode="min", reference=f"task,low,high\nwalk,{ends}\n")
    assert [config.score for config in ranking.configs] == pytest.approx([0.15, 0.5])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("push,", "Push,", "no row for push.*Push"),
        ("unused", "run", "lines 3 and 5 are both for run"),
        ("-10,10", "10,10", "line 4: low is 10 and high is 10"),
        ("-10,10", "10,-10", "line 4: low is 10 and high is -10"),
        ("-10,10", "-10,nan", "line 4: high is 'nan'"),
        ("0,2000", "0,2,000", "line 5 has more cells"),
        ("low,high", "random,human", "task, low and high"),
        (REFERENCE, "", "task, low and high"),
    ],
)
def test_a_wrong_reference_is_refused(compare, old, new, message):
    with pytest.raises(seedrace.InputError, match=message):
        compare(reference=REFERENCE.replace(old, new))


def test_a_reference_needs_tasks(compare):
    with pytest.raises(seedrace.InputError, match="--across"):
        compare(reference=REFERENCE, across=None, by=["algo", "level"])


def test_a_sweep_and_its_table_of_runs_get_one_scale_and_one_verdict(local, tmp_path):
    sweep = {
        "trainer": "toys:Toy",
        "iterations": 4,
        "asha": False,
        "tracking": False,
        "search": {"quality": {"grid": [1, 2, 3, 4]}},
        "across": {"noise": [0.1, 0.3]},
    }
    result = seedrace.run(sweep, out=tmp_path / "out")
    write_report(Store(result.out), csv=True)
    own = seedrace.compare(result.out)
    read = seedrace.compare(tmp_path / "out/runs.csv", metric="score", by=["quality"], across="noise")
    assert len({config.seeds for config in result.configs}) > 1
    assert (read.verdict, read.scales) == (result.verdict, result.scales)
    for first, second in zip(own.configs, read.configs, strict=True):
        assert (second.params, second.score) == (first.params, pytest.approx(first.score))
        assert second.aggregates == first.aggregates
        assert first.aggregates.mean.value == pytest.approx(first.score)

    (tmp_path / "reference.csv").write_text("task,low,high\n0.1,0,10\n0.3,0,10\n")
    leader = seedrace.compare(result.out, reference=tmp_path / "reference.csv").configs[0]
    assert leader.score == pytest.approx(sum(own.configs[0].task_scores) / 20)


def test_methods_that_share_no_task_are_not_merged(compare):
    with pytest.raises(seedrace.InputError, match="algo=new has no run on push"):
        compare({pair: SCORES[pair] for pair in [("new", "run"), ("old", "push")]})
