"""`compare` on sweeps, on an MLflow experiment, and on several sources at once."""

import json
import shutil
from pathlib import Path

import pytest

import seedrace
from seedrace.comparison.comparing import compare
from seedrace.comparison.ranking import rank_runs
from seedrace.comparison.sources.sweeps import StoredSweep, shared, sweep_runs
from seedrace.errors import InputError
from tests.support.raced import learning, race
from tests.support.sweeping import as_json

FINISHED = Path(__file__).parents[1] / "compatibility/format-1/finished"


def sweep(label, rates, bonus=0, params=None, **keys):
    result, _ = race(
        lambda *point: learning(*point) + bonus, search={"lr": {"grid": rates}}, seeds=3, asha=False, **keys
    )
    return StoredSweep(label, result, params or {})


def ranked(*sweeps):
    return rank_runs(sweep_runs(sweeps), (), "return", "max", name="both")[0]


def test_sweeps_are_ranked_together_by_what_differs():
    old = sweep("old", [1e-3, 1e-2], params={"env": "a", "clip": 0.1})
    new = sweep("new", [1e-3], bonus=20, params={"env": "a", "clip": 0.2})
    ranking = ranked(old, new)
    assert [config.id for config in ranking.configs] == ["new/c00", "old/c00", "old/c01"]
    assert ranking.configs[0].params == {"sweep": "new", "clip": 0.2, "lr": 0.001}
    assert (ranking.verdict, ranking.evidence.rivals[0].gap) == ("winner", pytest.approx(20))


def test_a_config_is_not_its_own_rival_in_a_sweep_that_grew():
    ranking = ranked(sweep("old", [1e-3, 1e-2]), sweep("new", [1e-3, 1e-2, 1e-1]))
    assert (ranking.leader, ranking.verdict, len(ranking.configs)) == ("new/c00", "winner", 3)
    assert "old/c00 and old/c01" in ranking.notes[0]


def test_the_same_settings_on_other_code_stay_apart():
    ranking = ranked(sweep("before", [1e-3]), sweep("after", [1e-3], bonus=-20))
    assert (ranking.leader, ranking.verdict) == ("before/c00", "winner")


def test_sweeps_that_are_not_alike_are_pointed_out():
    sweeps = (
        sweep("a", [1e-3]),
        sweep("b", [1e-3], iterations=20, metric="success", until=25, state="stopped"),
    )
    assert ranked(*sweeps).warnings[:2] == [
        "Not finished, so the verdict may change: b.",
        "The sweeps train for different numbers of iterations: a has 10 and b has 20.",
    ]
    with pytest.raises(InputError, match=r"a has return and b has success\. Choose one with --metric"):
        shared(sweeps, "metric")


def test_a_finalist_under_a_tolerance_keeps_the_score_of_its_fresh_seeds():
    result, _ = race(search={"lr": {"grid": [1e-3, 1.01e-3]}}, tolerance=2.0)
    assert {run.fresh for run in result.configs[0].runs} == {True, False}
    ranking = ranked(StoredSweep("a", result, {}))
    assert ranking.config(f"a/{result.leader}").seed_scores == result.configs[0].seed_scores


def test_sweeps_across_the_same_tasks_share_one_scale():
    across = {"env": ["x", "y"]}
    ranking = ranked(sweep("a", [1e-3], across=across), sweep("b", [1e-2], bonus=500, across=across))
    assert (ranking.leader, ranking.verdict, len(ranking.tasks)) == ("b/c00", "winner", 2)
    assert [config.score for config in ranking.configs] == pytest.approx([1, 0], abs=0.05)


def test_sweeps_can_be_ranked_on_another_metric():
    ranking = compare(FINISHED, metric="iteration", mode="min")
    assert (ranking.metric, ranking.mode, ranking.configs[0].score) == ("iteration", "min", 5.5)


@pytest.mark.slow
def test_report_takes_another_metric(tmp_path):
    copy = shutil.copytree(FINISHED, tmp_path / "sweep")
    result = as_json("report", copy, "--metric", "iteration", "--mode", "min")
    assert (result["metric"], result["mode"], result["steered_by"]) == ("iteration", "min", "score")


@pytest.mark.slow
def test_the_command_takes_sweep_folders_and_gives_a_sweeps_own_scores(tmp_path):
    copies = [shutil.copytree(FINISHED, tmp_path / name) for name in ("first", "second")]
    own, ranking = seedrace.load(FINISHED), as_json("compare", *copies)
    assert (ranking["leader"], ranking["verdict"]) == (f"second/{own.leader}", own.verdict)
    scores = {config["id"].partition("/")[2]: config["score"] for config in ranking["configs"]}
    assert {key: scores[key] for key in scores if own.config(key).finalist} == {
        config.id: config.score for config in own.configs if config.finalist
    }


def test_the_seeds_of_two_tables_are_not_pooled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("lr,seed,score\n1,0,1\n1,1,3")
    Path("b.jsonl").write_text(json.dumps({"lr": 1, "seed": 0, "score": 7}))
    found = [
        (each.params, each.score) for each in compare("a.csv", "b.jsonl", by="lr", metric="score").configs
    ]
    assert found == [({"source": "b.jsonl", "lr": 1}, 7), ({"source": "a.csv", "lr": 1}, 2)]


@pytest.mark.slow
def test_an_mlflow_experiment(tmp_path, monkeypatch):
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    monkeypatch.chdir(tmp_path)
    client = MlflowClient(uri := f"sqlite:///{tmp_path}/mlflow.db")
    experiment = client.create_experiment("reach")

    def run(params, curve=(), parent=None, status="FINISHED"):
        run_id = client.create_run(experiment, tags=parent and {"mlflow.parentRunId": parent}).info.run_id
        metrics = [Metric("eval/return", value, step, step) for step, value in enumerate(curve)]
        client.log_batch(run_id, metrics, [Param(key, str(value)) for key, value in params.items()])
        client.set_terminated(run_id, status)
        return run_id

    for lr in (1, 2):
        parent = run({"lr": lr}, [999])
        for seed in range(3):
            run({"seed": seed}, [10 * lr * step + seed for step in range(4)], parent)
    run({"lr": 1, "seed": 0}, status="FAILED")
    run({"lr": 3, "seed": 0}, [999], status="FAILED")
    run({"job": "plot"})
    run({"lr": 3, "seed": 1})  # It has the params of a training, so it is not left out.

    ranking = compare(uri=uri, metric="return")
    found = [(config.params, config.state, config.score) for config in ranking.configs]
    assert found == [({"lr": 2}, "finished", 51), ({"lr": 1}, "finished", 26), ({"lr": 3}, "out", None)]
    assert (ranking.verdict, len(ranking.configs[-1].runs)) == ("winner", 2)
    assert ranking.notes[:2] == ["Left out 2 parent runs.", "Left out 1 finished run with no eval/return."]
    with pytest.raises(InputError, match=r"no experiment 'reech'\. Did you mean 'reach'"):
        compare(uri=uri, experiment="reech", metric="return")


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "Give a table"),
        (["runs.csv"], {"metric": None}, "--metric"),
        (["mlflow.db"], {}, "--uri sqlite:///mlflow.db"),
        (["http://127.0.0.1:5000"], {}, "--uri"),
        ([FINISHED.parent], {}, "holds sweeps"),
        ([], {"experiment": "reach"}, "Say where MLflow is"),
        ([], {"uri": "sqlite:///missing.db"}, "no MLflow store"),
    ],
)
def test_a_wrong_source_says_what_to_give(tmp_path, monkeypatch, sources, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        compare(*sources, **{"metric": "return"} | options)
    assert not list(tmp_path.iterdir())
