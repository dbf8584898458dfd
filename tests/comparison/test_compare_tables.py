"""Tables of curves, and what Tune, W&B and Optuna export."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedrace.comparison.comparing import compare as compare_sources
from seedrace.comparison.sources.runs import outcome
from seedrace.errors import InputError
from seedrace.loggers.log import Curve
from seedrace.race.scores import mean, window

SLOPES = {"a2c": 10, "td3": 20}
CURVES = pd.DataFrame(
    {"method": method, "seed": seed, "step": 1000 * tick, "return": slope * tick + seed}
    for method, slope in SLOPES.items()
    for seed in range(3)
    for tick in range(4)
)
ENDS = {"a2c": (26, 3), "td3": (51, 3)}
"""(score, seeds). The last 30% of four values is two, and the seeds add 1 on average."""


@pytest.fixture
def compare(tmp_path):
    def run(table, by=("method",), metric="return", name="runs.csv", **options):
        (tmp_path / name).write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return compare_sources(tmp_path / name, by=by, metric=metric, **options)

    return run


def scores(ranking, key="method"):
    return {config.params[key]: (pytest.approx(config.score), config.seeds) for config in ranking.configs}


def with_id(table, name):
    return table.assign(**{name: table["method"] + table["seed"].astype(str)}).drop(columns="seed")


@pytest.mark.parametrize(
    "table",
    [
        CURVES,
        CURVES.sample(frac=1, random_state=0),
        CURVES.rename(columns={"step": "time/total_timesteps", "seed": "random_seed"}),
        CURVES.rename(columns={"step": "Epoch", "seed": "run"}),
        CURVES.assign(step=[f"{step:,}".replace(",", "\u202f") for step in CURVES["step"]]),
        CURVES.drop(columns="seed"),
        with_id(CURVES, "trial_id").rename(columns={"step": "training_iteration", "method": "config/method"}),
        with_id(CURVES, "run_id").rename(columns={"step": "_step"}).sort_values("_step"),
        pd.concat([CURVES, CURVES.assign(step=CURVES["step"] + 1, **{"return": None})]),
    ],
    ids=[
        "plain",
        "shuffled",
        "sb3",
        "numbered runs",
        "thousands",
        "no seed",
        "tune",
        "wandb history",
        "sparse",
    ],
)
def test_curves_are_scored_on_their_ends(compare, table):
    ranking = compare(table)
    assert (scores(ranking), ranking.verdict, ranking.warnings) == (ENDS, "winner", [])
    assert "the curves of 6 runs" in ranking.notes[0]


@pytest.mark.parametrize("dropped", [[], ["trial_id"]])
def test_the_rows_of_one_run_are_not_seeds(compare, dropped):
    ranking = compare(with_id(CURVES[CURVES["seed"] == 0], "trial_id").drop(columns=dropped))
    assert (scores(ranking), ranking.verdict) == ({"a2c": (25, 1), "td3": (50, 1)}, "undecided")


def test_an_unusual_step_column_can_be_named(compare):
    table = with_id(CURVES, "trial_id").rename(columns={"step": "x"})
    with pytest.raises(InputError, match=r"lines 2 and 3: trial_id 'a2c0' appears twice.*--step"):
        compare(table)
    assert scores(compare(table, step="x")) == ENDS


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CURVES.drop(columns="seed").sort_values("step", kind="stable"), "Add a seed column"),
        (pd.concat([CURVES.assign(env="a"), CURVES.assign(env="b")]), "twice in one run.*differ in env"),
        (CURVES.astype({"step": str}).replace({"step": {"3000": "end"}}), "line 5: step is 'end'"),
        (
            "method,batch,seed,steps,return\na,8,0,90,1\na,8,1,90,2\na,16,0,45,3\na,16,1,45,4",
            "seed 0 appears twice.*differ in batch",
        ),
    ],
    ids=["unnamed seeds", "a param left out", "no number", "final steps"],
)
def test_rows_that_cannot_be_told_apart_are_refused(compare, table, message):
    with pytest.raises(InputError, match=message):
        compare(table)


def test_rows_after_a_restore_replace_those_of_the_same_step(compare):
    abandoned = CURVES[:4].assign(**{"return": -99})[3:]
    assert scores(compare(pd.concat([CURVES[:3], abandoned, CURVES[2:]]))) == ENDS


@pytest.mark.parametrize("dropped", [[], ["seed"]])
def test_all_the_episodes_of_a_test_count_with_step_none(compare, dropped):
    table = CURVES.rename(columns={"step": "episode"}).drop(columns=dropped)
    assert "--step none" in compare(table).notes[0]
    assert scores(compare(table, step="none")) == {"a2c": (16, 3), "td3": (31, 3)}


def test_a_run_may_hold_its_curve_as_two_lists(compare):
    table = CURVES.groupby(["method", "seed"]).agg(list).reset_index()
    assert scores(compare(table)) == ENDS
    assert (
        scores(compare(table.rename(columns={"step": "xs"}).to_json(orient="records"), name="a.json")) == ENDS
    )
    with pytest.raises(InputError, match=r"return holds lists.*--step none"):
        compare(table.drop(columns="step"))
    assert scores(compare(table.drop(columns="step"), step="none")) == {"a2c": (16, 3), "td3": (31, 3)}


def test_a_column_of_final_steps_does_not_make_curves(compare):
    ranking = compare("method,steps,return\na,950,1\na,990,2\na,999,3\nb,970,4\nb,980,5\nb,1000,6")
    assert (scores(ranking), ranking.notes) == ({"a": (2, 3), "b": (5, 3)}, [])


def test_a_short_curve_and_grouping_by_step_are_pointed_out(compare):
    assert "end well before, and are scored on their own ends: line 24" in compare(CURVES[:-1]).warnings[0]
    assert "step looks like the step of a curve" in compare(CURVES, by=["method", "step"]).warnings[0]


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=70), st.integers(0, 9), st.integers(0, 2048))
def test_even_steps_give_the_score_of_a_sweep(values, first, spacing):
    points = [(first + index * spacing, value) for index, value in enumerate(values)]
    assert outcome(Curve.of(points))["score"] == mean(values[-window(len(values)) :])


def test_many_early_episodes_do_not_weigh_on_the_score():
    points = [*((step, 1) for step in range(50)), (500, 5), (800, 8), (1000, 10)]
    assert outcome(Curve.of(points))["score"] == 9


@pytest.mark.parametrize(
    ("values", "state", "score"),
    [("nan 1 2", "finished", 2), ("nan 1 nan", "diverged", None), ("1 nan 3 nan", "finished", 3)],
)
def test_a_curve_has_diverged_if_it_ends_in_its_first_nan(values, state, score):
    found = outcome(Curve.of(enumerate(map(float, values.split()))))
    assert (found["state"], found.get("score")) == (state, score)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["256,128", "64,64"], ["256,128", "64,64"]),
        (["256,256", "128,128"], ["256,256", "128,128"]),
        (["8,8", "64"], ["8,8", 64]),
        (["0,1", "0,1,2"], ["0,1", "0,1,2"]),
        (["(64,)", "(256,128)"], ["(64,)", "(256,128)"]),
        (["256 128", "64 64"], ["256 128", "64 64"]),
        (["4,096", "16,384"], [4096, 16384]),
        (["0,5", "1,5"], [0.5, 1.5]),
    ],
)
@pytest.mark.parametrize("score", [7, 7.5])
def test_a_list_stays_a_list_and_a_number_a_number(compare, cells, values, score):
    ranking = compare(pd.DataFrame({"method": cells, "return": [score, 1]}))
    assert [config.params["method"] for config in ranking.configs] == values


def test_sizes_stay_lists_beside_decimal_commas(compare):
    text = "method;gain;return\n256,128;1,5;2,5\n64,64;2,5;1,5"
    assert compare(text, by=["method", "gain"]).configs[0].params == {"method": "256,128", "gain": 1.5}
    assert compare(text, decimal=",").configs[0].params == {"method": 256.128}


def test_the_delimiter_and_the_decimal_mark_can_be_given(compare):
    ranking = compare("method:return\na:1,234\nb:2", sep=":", decimal=",")
    assert (scores(ranking), ranking.warnings) == ({"a": (1.234, 1), "b": (2, 1)}, [])
    with pytest.raises(InputError, match="one character"):
        compare(CURVES, sep=";;")


@pytest.mark.parametrize(
    "text",
    [
        "method,batch,loss,return\na,8,.1,1\na,9,.2,2\nb,8,.3,3\nb,9,.4,4",
        "method,seed,batch,host,return\na,0,8,x,1\na,1,9,y,2\nb,0,8,x,3\nb,1,8,y,4",
        "config/method,config/batch,wins,return\na,5,0,1\na,6,1,2\nb,7,0,3\nb,8,1,4",
    ],
)
def test_seeds_that_differ_in_another_param_are_pointed_out(compare, text):
    [warning] = compare(text).warnings
    assert warning.endswith("differ in batch. If that is a param, add --by batch.")


def test_a_quoted_cell_may_span_lines(compare):
    table = CURVES.assign(space="MultiDiscrete([" + "3 3 3 3 3 3 3 3\n " * 6 + "3])")
    assert scores(compare(table)) == ENDS


def test_tunes_result_json(compare):
    records = (
        {
            "env_runners": {"return": row["return"]},
            "trial_id": f"{row['method']}{row['seed']}",
            "training_iteration": row["step"] // 1000 + 1,
            "config": {"model": {"method": row["method"]}, "seed": None, "env_config": {"seed": row["seed"]}},
        }
        for row in CURVES.to_dict("records")
    )
    text = "\n".join(map(json.dumps, records))
    ranking = compare(text, name="result.json")
    assert (scores(ranking), [run.seed for run in ranking.configs[0].runs]) == (ENDS, [0, 1, 2])
    with pytest.raises(InputError, match="line 24: this is not a whole JSON object"):
        compare(text[:-5], name="result.json")


@pytest.mark.parametrize("dump", [repr, json.dumps])
def test_wandbs_api_export_needs_no_by(compare, dump):
    table = pd.DataFrame(
        {
            "summary": dump({"return": row["return"], "loss": float("nan"), "_wandb": {"runtime": 3}}),
            "config": dump({"method": row["method"], "seed": row["seed"], "lr": -1e-3, "run_name": f"r{n}"}),
            "name": f"run-{n}",
        }
        for n, row in enumerate(CURVES[CURVES["step"] == 3000].to_dict("records"))
    )
    ranking = compare(table.to_csv(), by=())
    assert [(config.params, config.score) for config in ranking.configs] == [
        ({"method": "td3"}, 61),
        ({"method": "a2c"}, 31),
    ]
    assert compare(table.to_csv()).configs == ranking.configs


def wandb_chart(label):
    wide = CURVES.pivot_table(index="step", columns=["method", "seed"], values="return")
    lines = {
        f"{label.format(*run)} - return{end}": wide[run] for run in wide for end in ("", "__MIN", "__MAX")
    }
    return pd.DataFrame(lines).rename_axis("Step").to_csv()


def test_a_wandb_chart_is_read_by_its_runs_names(compare):
    assert scores(compare(wandb_chart("{}-seed{}"), by=()), "name") == ENDS


@pytest.mark.parametrize("label", ["method: {}", "{}-seed{}"])
def test_a_wandb_chart_without_the_param_says_what_to_export(compare, label):
    with pytest.raises(InputError, match=r"export of a W&B chart.*Export the runs table"):
        compare(wandb_chart(label))


@pytest.mark.parametrize("by", [[], ["lr"]])
@pytest.mark.parametrize(
    ("text", "metric", "message"),
    [
        ("trial_id,training_iteration,return\na,1,5", "return", "give the experiment's folder"),
        ("Wall time,Step,Value\n0,1,5", "Value", "give the folder of them"),
    ],
)
def test_the_file_of_one_run_says_to_give_the_folder(compare, by, text, metric, message):
    with pytest.raises(InputError, match=message):
        compare(text, by=by, metric=metric)


def test_what_optuna_really_writes(compare):
    import optuna

    def objective(trial):
        discount = trial.suggest_categorical("discount", [0.5, 0.9, 0.99])
        trial.set_user_attr("seed", trial.number // 3)
        if discount == 0.5:
            raise optuna.TrialPruned
        return 100 * discount + trial.number // 3

    study = optuna.create_study()
    for discount in [0.5, 0.9, 0.99] * 3:
        study.enqueue_trial({"discount": discount})
    study.optimize(objective, n_trials=9)
    for by in ([], ["discount"]):
        ranking = compare(study.trials_dataframe(), by=by, metric="value", mode="max")
        found = [(config.params["discount"], config.state, config.score) for config in ranking.configs]
        assert found == [(0.99, "finished", 100), (0.9, "finished", 91), (0.5, "cut", None)]
        assert [run.seed for run in ranking.configs[0].runs] == [0, 1, 2]
