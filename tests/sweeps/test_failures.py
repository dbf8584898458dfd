import pytest

from tests.support.servers import can_mount, is_alive, wait_until
from tests.support.sweeping import LocalSweep, Sweep, as_json, mlflow_runs, runs_of

TWO_WORKERS = {"cpu": 4}


@pytest.mark.ray
def test_each_fault_ends_its_own_config_and_the_sweep_goes_on(tmp_path, on_head):
    sweep = Sweep(
        tmp_path,
        on_head,
        params={"fault_seeds": [1], "sleep": 0.01},
        search={"fault": {"grid": [None, "die_once", "raise", "oom", "nan", "hang", "die", "sigterm_once"]}},
        seeds=2,
        asha={"protect": 9},
        timeout="6s",
        retries=1,
        tracking=True,
        resources=TWO_WORKERS,
    )
    result = sweep.run()
    runs = runs_of(result)
    assert [
        (runs[f"c0{index}-s1"]["state"], (runs[f"c0{index}-s1"]["failure"] or "").split(":")[0])
        for index in range(8)
    ] == [
        ("finished", ""),
        ("finished", ""),
        ("failed", "exception"),
        ("failed", "out of memory"),
        ("diverged", "diverged"),
        ("failed", "timeout"),
        ("failed", "worker died"),
        ("finished", ""),
    ]
    assert [(config["state"], config["score"] is None) for config in result["configs"]] == [
        ("finished", False)
    ] * 3 + [("out", True)] * 5
    assert all(
        runs[f"c0{index}-s0"]["state"] == "cut" and runs[f"c0{index}-s1"]["hint"] for index in range(2, 7)
    )
    assert "the robot fell over" in runs["c02-s1"]["failure"]
    assert "process has died" in runs["c06-s1"]["failure"] and "namespace" not in runs["c06-s1"]["failure"]
    assert "_misbehave" in (sweep.out / "runs/c05-s1/output.log").read_text()
    children = [int(file.name.partition("-")[2]) for file in sweep.out.glob("runs/*/files/child-*")]
    assert len(children) == 4
    wait_until(lambda: not any(map(is_alive, children)), "the forked children to end")
    _, mirrored = mlflow_runs(result["mlflow"])
    cut = "c05-s0"  # It trained while its sibling hung. The others may be cut before they have a worker.
    assert [mirrored[key].info.status for key in ("c00-s0", cut, "c02-s1")] == [
        "FINISHED",
        "KILLED",
        "FAILED",
    ]


def test_a_bug_that_every_run_hits_stops_the_sweep_until_it_is_mended(tmp_path):
    sweep = LocalSweep(
        tmp_path,
        params={"fault": "raise"},
        search={"quality": {"grid": list(range(30))}},
        seeds=1,
    )
    result = sweep.run(status=1)
    assert (result["state"], result["leader"]) == ("failed", None)
    assert "all failed the same way" in result["error"] and "the robot fell over" in result["error"]
    assert sum(run["state"] == "failed" for run in runs_of(result).values()) == 5

    toys = tmp_path / "toys.py"
    toys.write_text(toys.read_text().replace('raise ValueError("the robot fell over")', "pass"))
    result = sweep.run()
    assert result["leader"] == "c29"
    assert {run["state"] for run in runs_of(result).values()} == {"finished", "cut"}


def test_retry_failed_lets_a_config_that_went_out_win(tmp_path):
    cases = [{"quality": 1}, {"quality": 2, "fault": "raise_once"}]
    sweep = LocalSweep(tmp_path, search={"case": {"cases": cases}}, seeds=1)
    assert (sweep.run()["leader"], sweep.run("--retry-failed")["leader"]) == ("c00", "c01")


def test_a_metric_that_is_never_reported_stops_the_sweep_and_can_be_corrected(tmp_path):
    sweep = LocalSweep(
        tmp_path,
        metric="scor",
        mode="min",
        search={"quality": {"grid": [1, 2, 3]}},
        seeds=1,
    )
    assert "It reports: score, iteration. Did you mean 'score'?" in sweep.run(status=2)["error"]
    assert len(sweep.trace()) == 6

    sweep.change(metric="score")
    result = sweep.run()
    assert (result["leader"], sweep.repeats()) == ("c00", set())
    assert result["configs"][0]["score"] == pytest.approx((5 / 6 + 1) / 2, abs=0.03)


def test_a_sweep_in_which_nothing_finished_has_no_leader(tmp_path):
    result = LocalSweep(tmp_path, params={"fault": "nan"}, seeds=2).run(status=1)
    assert (result["state"], result["leader"]) == ("failed", None)
    assert [run["state"] for run in runs_of(result).values()] == ["diverged"] * 2


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace")
def test_a_full_disk_is_named_and_the_sweep_resumes_elsewhere(tmp_path):
    disk, rescued = tmp_path / "disk", tmp_path / "rescued"
    disk.mkdir()
    sweep = LocalSweep(tmp_path, out=disk / "out", params={"ballast": 400_000}, seeds=4)
    script = (
        f'mount -t tmpfs -o size=1m none {disk}; "$@"; status=$?; cp -r {sweep.out} {rescued}; exit $status'
    )
    failed = sweep.run(prefix=["unshare", "--mount", "--map-root-user", "sh", "-c", script, "sh"], status=1)
    assert "The disk is full" in failed["error"]

    states = [run["state"] for run in runs_of(as_json("report", rescued)).values()]
    assert "pending" in states and "failed" not in states
    sweep.out = rescued
    assert [run["state"] for run in runs_of(sweep.run()).values()] == ["finished"] * 4
