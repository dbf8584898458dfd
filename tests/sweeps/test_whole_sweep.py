"""One ordinary sweep on the embedded Ray, and everything that a user does with it afterwards."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import seedrace as api
from tests.support.servers import answers, free_port, wait_until
from tests.support.sweeping import SEEDRACE, Sweep, as_json, assert_mirrored, mlflow_runs, runs_of, seedrace

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("whole sweep")]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """On one worker, from recorded curves."""
    folder = tmp_path_factory.mktemp("whole")
    generator = np.random.default_rng(5)
    returns = generator.normal(size=(9, 1, 1)) + generator.normal(size=(9, 8, 10)) + 9 * (np.arange(10) > 0)
    (folder / "returns.json").write_text(json.dumps(returns.tolist()))
    sweep = Sweep(
        folder,
        trainer="toys:Recorded",
        iterations=10,
        tracking=True,
        params={"returns": str(folder / "returns.json")},
        search={"config": {"grid": list(range(9))}},
        asha={"rungs": [0.3, 0.6]},
        resources={"cpu": os.cpu_count() // 2 + 1},
    )
    subprocess.run(
        "git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a",
        shell=True,
        cwd=folder,
        check=True,
    )
    sweep.returns, sweep.result = returns, sweep.run()
    return sweep


@pytest.fixture
def copy(sweep, tmp_path):
    return shutil.copytree(sweep.out, tmp_path / "moved")


def test_a_live_sweep_makes_the_decisions_that_replay_makes(sweep):
    replayed = api.replay(sweep.returns, workers=1, asha=sweep.keys["asha"])
    configs = sorted(sweep.result["configs"], key=lambda config: config["id"])
    assert [index for index, config in enumerate(configs) if config["state"] == "cut"] == replayed.cut != []
    assert [len(config["runs"]) for config in configs] == replayed.seeds
    assert (sweep.result["leader"], sweep.result["verdict"]) == (f"c0{replayed.leader}", replayed.verdict)
    assert sweep.result["compute"]["iterations"] == replayed.reports
    leader = sweep.result["configs"][0]
    assert leader["score"] == pytest.approx(sweep.returns[replayed.leader, :5, -3:].mean())
    assert leader["runs"][1]["first"] == {"score": sweep.returns[replayed.leader, 1, 0]}


def test_every_way_to_read_it_agrees(sweep):
    assert as_json("status", sweep.out) == as_json("report", sweep.out) == sweep.run() == sweep.result
    assert json.loads(api.load(sweep.out).model_dump_json()) == sweep.result
    text = seedrace("report", sweep.out).stdout
    assert all(
        words in text for words in (sweep.result["explanation"][0], "saved", "checkpoints", "seedrace ui")
    )
    assert len(seedrace("report", sweep.out, "--csv").stdout.splitlines()) == 1 + len(runs_of(sweep.result))


def test_each_run_keeps_one_checkpoint(sweep):
    kept = {str(folder) for folder in sweep.out.glob("runs/*/checkpoints/*")}
    assert kept == {run["checkpoint"] for run in runs_of(sweep.result).values()}


def test_mlflow_has_the_tree_the_spread_and_the_verdict(sweep):
    assert_mirrored(sweep.result)
    client, runs = mlflow_runs(sweep.result["mlflow"])
    leader = sweep.result["configs"][0]
    top, config, seed = runs["sweep"], runs[leader["id"]], runs[leader["runs"][0]["id"]]
    assert [run.data.tags.get("mlflow.parentRunId") for run in (top, config, seed)] == [
        None,
        top.info.run_id,
        config.info.run_id,
    ]
    assert seed.data.params["config"] == str(leader["params"]["config"])
    curves = sweep.returns[leader["params"]["config"], :5]
    for name, expected in (("score_mean", curves.mean(0)), ("score_std", curves.std(0, ddof=1))):
        history = sorted(client.get_metric_history(config.info.run_id, name), key=lambda each: each.step)
        assert [each.value for each in history] == pytest.approx(expected)
    cut = {run_id for run_id, run in runs_of(sweep.result).items() if run["state"] == "cut"}
    assert {run_id for run_id, run in runs.items() if run.data.tags.get("seedrace.cut")} == cut
    assert top.data.tags["seedrace.verdict"] == sweep.result["verdict"]
    assert len(top.data.tags["mlflow.source.git.commit"]) == 40 and "seedrace.version.ray" in top.data.tags
    assert {file.path for file in client.list_artifacts(top.info.run_id)} == {
        "report.html",
        "result.json",
        "sweep.yaml",
    }


def test_a_different_sweep_is_refused_with_the_difference(sweep):
    refusal = sweep.run("--set", "iterations=12", "--set", "timeout=1h", status=2)["error"]
    assert "iterations: was 10, now 12" in refusal and "timeout: was" not in refusal


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_both_links_open_what_they_promise(sweep, tmp_path):
    with subprocess.Popen([*SEEDRACE, "ui", sweep.out, "--json"], stdout=subprocess.PIPE) as server:
        try:
            links = json.loads(server.stdout.readline())
            site = links["url"].partition("/#")[0]
            assert wait_until(lambda: answers(f"{site}/health"), "MLflow")
            assert not answers(f"{site.rpartition('/')[0]}/health")
            with sync_playwright() as playwright:
                quiet = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
                page = browser.new_page(viewport={"width": 1600, "height": 1000})
                page.set_default_timeout(120_000)
                page.goto(links["url"])
                page.locator(".js-plotly-plot .scatterlayer .js-fill").first.wait_for(state="attached")
                assert "Group: c0" in page.inner_text("body")
                page.screenshot(path=tmp_path / "curves.png")
                page.goto(links["compare_url"])
                page.get_by_text("Comparing 3 Runs").wait_for()
                page.get_by_text(f"{sweep.result['leader']} config=").first.wait_for()
                page.screenshot(path=tmp_path / "finalists.png")
        finally:
            server.terminate()


def test_eval_gives_an_interval_over_the_leaders_seeds(sweep):
    evaluation = as_json("eval", sweep.out, "--sets", 2)
    finals = sweep.returns[sweep.result["configs"][0]["params"]["config"], :5, -1] + 1.5
    half = 2.776 * finals.std(ddof=1) / 5**0.5
    assert evaluation["metrics"]["score"]["mean"] == pytest.approx(finals.mean())
    assert evaluation["metrics"]["score"]["interval"] == pytest.approx(
        finals.mean() + np.array([-half, half]), abs=1e-3
    )
    assert "Did you mean" in as_json("eval", sweep.out, "--run", "c01-s99", status=2)["error"]
    assert "no play()" in as_json("play", sweep.out, status=2)["error"]


def test_a_moved_sweep_exports_registers_and_gives_a_long_run(sweep, copy, tmp_path):
    exported = as_json("export", copy, "--register", "walker")
    assert (Path(exported["folder"]) / "policy.txt").read_text() == "10"
    assert exported["params"].items() >= sweep.result["configs"][0]["params"].items()
    client, _ = mlflow_runs(as_json("status", copy)["mlflow"])
    assert next((copy / "mlflow/artifacts").rglob("policy.json"))
    source = client.get_model_version("walker", 1).source.removeprefix("models:/")
    assert "policy.json" in {file.path for file in client.list_logged_model_artifacts(source)}
    seedrace("leader", copy, "--iterations", 100, "--to", sweep.folder / "long.yaml")
    long = api.check(sweep.folder / "long.yaml")
    assert (long["configs"], long["sweep"]["iterations"], long["sweep"]["seeds"]) == ([{}], 100, [5])
    assert long["sweep"]["params"] == exported["params"]


def test_extend_adds_seeds_to_the_unbeaten_and_counts_the_look(sweep, copy):
    unbeaten = {rival["id"] for rival in sweep.result["evidence"]["rivals"] if not rival["beaten"]}
    seedrace("extend", copy, "--seeds", 7, "--address", f"127.0.0.1:{free_port()}", status=2)
    assert api.load(copy).leader == sweep.result["leader"]
    extended = json.loads(api.extend(copy, 7, progress=False).model_dump_json())
    assert {config["id"] for config in extended["configs"] if config["seeds"] == 7} == unbeaten | {
        sweep.result["leader"]
    }
    assert unbeaten and extended["evidence"]["looks"] == 2
    assert_mirrored(extended)
    assert as_json("run", sweep.file, "--out", copy) == as_json("extend", copy, "--seeds", 7) == extended
