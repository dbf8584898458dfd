"""One sweep is killed, stopped in every way and damaged, and still ends as if nothing had happened."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.sweeping import Sweep, as_json, assert_mirrored, runs_of, seedrace

pytestmark = pytest.mark.ray

ITERATIONS = 200


def progress(result):
    return [run["iterations"] for run in runs_of(result).values() if run["state"] != "cut"]


def furthest(result):
    return max(progress(result))


def test_nothing_is_lost(tmp_path):
    gate = tmp_path / "gate"
    sweep = Sweep(
        tmp_path,
        iterations=ITERATIONS,
        params={"gate": str(gate), "gate_at": 3},
        search={"quality": {"grid": [100, 200, 300]}},
        seeds=1,
        tracking=True,
        asha={"rungs": [0.01], "protect": 1},
        checkpoint_every="0.5s",
        resources={"cpu": os.cpu_count() / 2},
    )

    with sweep.started() as driver:
        # Two runs train at once. Both get past a checkpoint, however late the second one's worker starts.
        sweep.wait_for(lambda result: min(sorted(progress(result))[-2:]) > 8)
        assert "already running" in sweep.run(status=2)["error"]
        driver.kill()
    assert as_json("status", sweep.out)["state"] == "interrupted"
    killed = as_json("report", sweep.out)
    assert killed["state"] == "interrupted" and "running" not in {
        run["state"] for run in runs_of(killed).values()
    }

    damaged = max(runs_of(killed).values(), key=lambda run: run["iterations"])
    Path(damaged["checkpoint"], "state.json").write_text("")
    reached = furthest(killed)
    for interrupt in (
        lambda: os.killpg(driver.pid, signal.SIGINT),  # As a terminal sends it.
        lambda: os.killpg(driver.pid, signal.SIGTERM),  # As `timeout` and systemd do.
        lambda: seedrace("stop", sweep.out),
    ):
        with sweep.started() as driver:
            sweep.wait_for(lambda result, reached=reached: furthest(result) > reached + 2)
            interrupt()
            stopped = json.loads(driver.communicate()[0])
        assert (driver.returncode, stopped["state"]) == (130, "stopped")
        for run in runs_of(stopped).values():
            assert not run["iterations"] or Path(run["checkpoint"]).name.startswith(
                f"{run['iterations']:06d}"
            )
        assert max(len(list(folder.iterdir())) for folder in sweep.out.glob("runs/*/checkpoints")) == 2
        reached = furthest(stopped)
    assert f"seedrace run {sweep.file} --out {sweep.out}<" in (sweep.out / "report.html").read_text()
    assert "Traceback" not in (tmp_path / "driver.log").read_text()

    gate.touch()
    sweep.change(timeout="1h", resources={"cpu": 1})
    result = sweep.run()
    assert (result["state"], result["leader"]) == ("finished", "c02")
    assert any("damaged" in warning for warning in result["warnings"])
    assert (
        all(3 < iteration <= furthest(killed) + 10 for *_, iteration in sweep.repeats()) and sweep.repeats()
    )
    for run in runs_of(result).values():
        assert run["last"]["iteration"] == run["iterations"] == (2 if run["state"] == "cut" else ITERATIONS)
    assert_mirrored(result)
