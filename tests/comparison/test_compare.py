import json
import math
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedrace.errors import InputError
from seedrace.race.verdict import detectable_gap
from tests.support.comparing import compare_runs

CLEAN = "lr,seed,score\n0.001,0,10.5\n0.001,1,11.5\n0.001,2,12.5\n0.01,0,1.5\n0.01,1,2.5\n0.01,2,3.5\n"
MEANS = {0.001: 11.5, 0.01: 2.5}


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "runs.csv"

    def run(text, by=("lr",), metric="score", mode="max"):
        path.write_text(text, encoding="utf-8")
        return compare_runs(path, by, metric, mode)

    return run


def table(**scores):
    rows = (f"{name},{seed},{score}" for name, each in scores.items() for seed, score in enumerate(each))
    return "\n".join(["lr,seed,score", *rows])


def means(ranking):
    return {config.params["lr"]: config.score for config in ranking.configs}


def leader(ranking):
    return ranking.config(ranking.leader).params["lr"]


def test_a_clear_gap_has_a_winner(compare):
    ranking = compare(CLEAN)
    assert (ranking.leader, ranking.verdict, ranking.warnings, ranking.notes) == ("c00", "winner", [], [])
    # Each SD is 1, so t = 9 / sqrt(2/3) on 4 degrees of freedom; and t(0.975, 2) = 4.3027.
    assert ranking.evidence.rivals[0].p == pytest.approx(0.000385, rel=0.01)
    assert ranking.configs[0].interval == pytest.approx((11.5 - 2.4841, 11.5 + 2.4841), abs=1e-3)
    assert [run.id for run in ranking.configs[0].runs] == ["c00-s0", "c00-s1", "c00-s2"]


def test_mode_min_keeps_the_sign_of_the_scores(compare):
    ranking = compare(CLEAN, mode="min")
    assert (ranking.leader, ranking.verdict, ranking.evidence.rivals[0].gap) == ("c01", "winner", 9)
    assert means(ranking) == MEANS


def test_the_real_reach_runs_give_the_check_values(test_data):
    ranking = compare_runs(test_data / "samples/reach_runs.csv", ["lr"], "final_reward")
    assert means(ranking) == pytest.approx({3e-4: -0.320, 1e-3: -0.245, 3e-3: -0.405})
    assert (leader(ranking), ranking.verdict) == (1e-3, "undecided")
    rival, spread = ranking.evidence.rivals[0], ranking.evidence.seed_sd
    assert (rival.gap, rival.p, spread) == pytest.approx((0.075, 0.82, 0.22), abs=0.005)
    gaps = ranking.evidence.detectable_gap[5], detectable_gap(spread, 10)
    assert gaps == pytest.approx((0.54, 0.34), abs=0.005)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", ",\r\n,,,\r\n"),
        "Sweep over lr, by score\nExported,today,by me,really\n\n" + CLEAN,
        CLEAN.replace("lr,seed,score", "LR, Seed ,Score"),
        CLEAN.replace("0.001,1", "1e-3,1.0").replace("0.001,2", '"0,001",2'),
        CLEAN.replace("0.01,0", "lr,seed,score\n0.01,0"),
        CLEAN.replace("lr,seed,score", "params.lr,params.seed,metrics.score"),
    ],
    ids=["german", "tabs", "empty rows", "titles", "case", "spellings", "joined files", "prefixes"],
)
def test_other_ways_of_saving_give_the_same_ranking(compare, text):
    assert compare(text) == compare(CLEAN)


@pytest.mark.parametrize(
    "row",
    ["Total,6,42", "Mean,,7", "0.01,mean,2.5", "0.01 Total,,7.5", ",,42", ",-,m/s", "Made by Ana", "```"],
)
def test_a_row_that_is_no_run_is_left_out_and_named(compare, row):
    ranking = compare(CLEAN + row)
    assert (means(ranking), ranking.notes) == (MEANS, ["Left out 1 total or remark: line 8."])


@pytest.mark.parametrize("row", ["-,-,-", ",\u2013,", "1/step,[-],m/s", "---,---,---", "float,int,float"])
def test_a_units_row_is_no_run(compare, row):
    ranking = compare(CLEAN.replace("\n", f"\n{row}\n", 1))
    assert (means(ranking), ranking.notes) == (MEANS, ["Left out 1 units row: line 2."])


def test_true_is_1_and_false_is_0(compare):
    assert means(compare(table(a=[True, "TRUE", "yes", False], b=["false", "No"]))) == {"a": 0.75, "b": 0}


def test_mean_and_sum_can_be_a_params_values(compare):
    assert means(compare(table(mean=[1, 3], sum=[4, 6]) + "\nTotal,2,14")) == {"mean": 2, "sum": 5}
    assert means(compare("lr,score\nmean,1\nsum,2\nnone,3")) == {"mean": 1, "sum": 2, "none": 3}


def test_params_keep_their_types(compare):
    text = 'net,n,norm,score\n"[64, 64]",1e3,TRUE,2\n"[64,64]",1000,true,4\n"(64, 64)",8,,1'
    first, second = compare(text, by=["net", "n", "norm"]).configs
    assert (json.dumps(first.params), first.score) == ('{"net": [64, 64], "n": 1000, "norm": true}', 3)
    assert second.params == {"net": "(64, 64)", "n": 8, "norm": None}


def test_another_columns_commas_do_not_change_the_scores(compare):
    assert means(compare("lr\tnet\tscore\na\t64,64\t1.234\nb\t32,32\t2.5")) == {"a": 1.234, "b": 2.5}


def test_a_guess_at_thousands_is_declared(compare):
    ranking = compare('lr,score\na,"1,234"\nb,987')
    assert means(ranking) == {"a": 1234, "b": 987}
    assert "'1,234' was read as 1234" in ranking.warnings[0]


@pytest.mark.parametrize("typed", ["LEAKY_RELU", "leaky_relu.", "LeakyReLU", "leaky relu", "\uff4ceaky-relu"])
def test_values_that_differ_only_in_spelling_are_one(compare, typed):
    ranking = compare(f"lr,seed,score\n{typed},0,1\nleaky_relu,1,2\nleaky_relu,2,6\ntanh,0,1")
    assert means(ranking) == {"leaky_relu": 3, "tanh": 1}
    assert "differ only in spelling" in ranking.warnings[0]


def test_spellings_that_share_a_seed_are_refused_and_digits_are_kept_apart(compare):
    with pytest.raises(
        InputError, match="'ADAM' and 'Adam' differ only in spelling, and have the same seeds"
    ):
        compare(table(Adam=[2], ADAM=[1]))
    assert (
        len(compare(table(**{"v1-10": [1], "v11-0": [2], "v1.10": [3], "a+": [4], "a-": [5]})).configs) == 5
    )
    assert len(compare("lr,score\ncaf\u00e9,1\ncafe\u0301,2").configs) == 1


def test_a_download_from_mlflows_ui(compare):
    ranking = compare(
        "Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,lr,seed,lr,score\n"
        "2026-03-01 10:00:00,9.1min,p0,sweep,LOCAL,a.py,ana,FAILED,,,,\n"
        "2026-03-01 10:00:00,4.0min,p1,lr 0.1,LOCAL,a.py,ana,FINISHED,0.1,,,\n"
        "2026-03-01 10:00:00,2.0min,r1,a,LOCAL,a.py,ana,FINISHED,0.1,0,0.004,1\n"
        "2026-03-01 10:00:00,2.0min,r2,b,LOCAL,a.py,ana,FINISHED,0.1,1,0.007,3\n"
        "2026-03-01 10:00:00,0.5min,r3,c,LOCAL,a.py,ana,FAILED,0.2,0,0.009,9\n"
    )
    assert (means(ranking), ranking.notes) == (
        {0.1: 2, 0.2: None},
        ["Left out 2 parent runs: lines 2 and 3."],
    )


_SEARCH_RUNS = """
import sys, mlflow
for lr, scores in {0.1: [1, 3], 0.2: [9, None]}.items():
    with mlflow.start_run():
        mlflow.log_param("lr", lr)
        mlflow.log_metric("score", 100)
        for seed, score in enumerate(scores):
            with mlflow.start_run(nested=True):
                mlflow.log_params({"lr": lr, "seed": seed})
                mlflow.log_metrics({"score": score} if score else {})
mlflow.search_runs().to_csv(sys.argv[1])
"""


@pytest.mark.slow
def test_what_mlflows_search_runs_really_writes(tmp_path):
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_MODEL_CATALOG_URI": ""}
    env = os.environ | quiet | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    subprocess.run([sys.executable, "-c", _SEARCH_RUNS, "runs.csv"], cwd=tmp_path, env=env, check=True)
    ranking = compare_runs(tmp_path / "runs.csv", ["lr"], "score")
    assert means(ranking) == {0.1: 2, 0.2: None}
    assert ranking.notes[0].startswith("Left out 2 parent runs")


@pytest.mark.parametrize(
    ("cell", "state"),
    [("NaN", "diverged"), ("inf", "diverged"), ("", "failed"), ("#DIV/0!", "failed"), ("crashed", "failed")],
)
def test_a_run_with_no_score_puts_its_config_out(compare, cell, state):
    ranking = compare(table(a=[cell, 9, 9, 9], b=[1, 2, 3]))
    out = ranking.configs[-1]
    assert (leader(ranking), ranking.verdict) == ("b", "undecided")
    assert (out.state, out.score, out.runs[0].state) == ("out", None, state)
    assert "c00 (lr=a). See line 2." in ranking.warnings[0]


@pytest.mark.parametrize(
    ("status", "state", "score", "said"),
    [
        ("FAILED", "out", None, "Out"),
        ("KILLED", "cut", 6, "Dropped"),
        ("RUNNING", "running", 9, "have not finished"),
        ("OUT_OF_MEMORY", "out", None, "Out"),
        ("CANCELLED by 1000", "cut", 6, "Dropped"),
    ],
)
def test_a_status_is_honoured_and_reported(compare, status, state, score, said):
    ranking = compare(f"lr,status,score\na,FINISHED,9\na,{status},3\nb,FINISHED,1\nb,FINISHED,2")
    assert (ranking.config("c00").state, ranking.config("c00").score) == (state, score)
    assert said in ranking.warnings[0]


def test_if_all_are_out_the_fewest_failures_lead(compare):
    ranking = compare(table(a=["nan", "nan", 9], b=["nan", 1, 1]))
    assert (leader(ranking), ranking.verdict) == ("b", "undecided")
    assert "All configs are out" in ranking.warnings[-1]


def test_a_better_mean_on_fewer_seeds_leads_and_is_no_winner(compare):
    ranking = compare(table(many=[1, 2, 3, 4, 5], few=[2, 4, 6], lucky=[50]))
    assert (leader(ranking), ranking.verdict) == ("lucky", "undecided")


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
def test_a_finalist_that_beats_the_one_with_most_seeds_takes_its_place(compare, mode, sign):
    ranking = compare(
        table(old=[sign * n for n in range(5)], new=[sign * n for n in (20, 21, 22)]), mode=mode
    )
    assert (leader(ranking), ranking.configs[0].id, ranking.verdict) == ("new", "c01", "winner")


@pytest.mark.parametrize(("mode", "best"), [("max", 2), ("min", 1)])
def test_effects_tell_the_param_that_matters_from_the_one_that_does_not(compare, mode, best):
    rows = [f"{lr},{n},{10 * lr + (seed + n) % 3}" for lr in (1, 2) for n in (8, 9) for seed in range(3)]
    lr, n = compare("\n".join(["lr,n,score", *rows]), by=["lr", "n"], mode=mode).effects
    assert (lr.param, lr.matters, lr.best[0], n.matters) == ("lr", True, best, False)


def test_two_seeds_never_make_a_winner(compare):
    assert compare(table(a=[100, 100.1], b=[1, 1.1])).verdict == "undecided"


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (CLEAN, {"metric": "scroe"}, "line 1: there is no column 'scroe'. Did you mean 'score'"),
        ("Title\nparams.rate,score\n1,2", {"by": ["rates"]}, "line 2: .*Did you mean 'rate'"),
        (CLEAN + "1e-3,1.0,5", {}, "lines 3 and 8: seed 1 appears twice for lr=0.001"),
        ("lr,n,seed,score\n1,8,0,1\n1,8,1,2\n1,9,0,3\n1,9,1,4", {}, "lines 2 and 4.*They differ in n"),
        (CLEAN + "0.1,0,about 3", {}, "line 8: score is 'about 3'"),
        (CLEAN + "0,1,0,3,5", {}, "line 8: 5 cells, where the header has 3"),
        ("lr,state,score\n1,done,1\n1,odd,2", {}, "line 3: did a run whose state is 'odd' finish"),
        (
            CLEAN.replace("score", "val_loss"),
            {"metric": "val_loss", "mode": None},
            "--mode max or --mode min",
        ),
        (CLEAN + ",3,4.5", {}, "line 8: this run has no lr"),
        ("lr,score,score\n1,2,3", {}, "two columns are named 'score'"),
        ("lr,score\n1,\n2,", {}, "no run with a number"),
        ("lr,score\n", {}, "no rows below its header"),
        ("\n", {}, "is empty"),
        (CLEAN, {"by": ["score"]}, "both --by and --metric"),
        (CLEAN, {"by": []}, "as in --by lr"),
        (CLEAN, {"mode": "best"}, "max or min"),
    ],
)
def test_bad_input_names_the_cause(compare, text, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(text, **arguments)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.floats()), max_size=12), st.sampled_from(["max", "min"]))
def test_every_run_is_accounted_for(compare, runs, mode):
    ranking = compare("\n".join(["lr,score", "z,1", *(f"{lr},{score}" for lr, score in runs)]), mode=mode)
    assert sum(len(config.runs) for config in ranking.configs) == len(runs) + 1
    assert ranking.leader == ranking.configs[0].id
    assert all(math.isfinite(config.score) for config in ranking.configs if config.state != "out")
