"""When Ray or the terminal fails, the user gets one error, the right exit status, and JSON."""

import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.sweeping import SEEDRACE, Sweep, as_json, runs_of

GIB = 2**30
STORED = Path(__file__).parents[1] / "compatibility/format-1/finished"


@pytest.mark.ray
@pytest.mark.skipif(psutil.virtual_memory().total < 20 * GIB, reason="needs 20 GiB of memory")
def test_the_memory_monitor_costs_only_the_config_that_takes_the_memory(tmp_path):
    memory = psutil.virtual_memory()
    threshold = (memory.total - memory.available + 6 * GIB) / memory.total
    sweep = Sweep(
        tmp_path,
        os.environ | {"RAY_memory_usage_threshold": str(threshold)},
        trainer="toys:Greedy",
        iterations=100,
        params={"sleep": 0.1},
        search={"ballast": {"grid": [0, 12 * GIB]}},
        seeds=1,
        asha=False,
    )
    runs = runs_of(sweep.run())
    assert runs["c00-s0"]["state"] == "finished" and runs["c01-s0"]["failure"].startswith("out of memory")


@pytest.mark.ray
def test_a_dead_gcs_fails_the_sweep_with_a_result(tmp_path):
    sweep = Sweep(tmp_path, iterations=10**6, seeds=1, params={"sleep": 0.1})
    with sweep.started() as driver:
        sweep.wait_for(lambda result: result["compute"]["iterations"])
        (gcs,) = (child for child in psutil.Process(driver.pid).children() if child.name() == "gcs_server")
        gcs.kill()
        result = json.loads(driver.communicate()[0])
    assert (driver.returncode, result["state"]) == (1, "failed") and "Ray failed" in result["error"]
    assert "Traceback" not in (tmp_path / "driver.log").read_text()


@pytest.mark.ray
@pytest.mark.usefixtures("without_nohup")
def test_closing_the_terminal_is_a_stop(tmp_path, on_head):
    sweep = Sweep(tmp_path, on_head, iterations=10**6, seeds=1, params={"sleep": 0.1})
    window, terminal = os.openpty()
    command = ["setsid", "--ctty", "--wait", *SEEDRACE, "run", sweep.file, "--out", sweep.out]
    with subprocess.Popen(command, env=on_head, stdin=terminal, stdout=terminal, stderr=terminal) as driver:
        os.close(terminal)
        while not sweep.trace_file.exists():
            os.read(window, 1 << 16)
        os.close(window)
    run = runs_of(result := as_json("status", sweep.out))["c00-s0"]
    assert (driver.returncode, result["state"]) == (130, "stopped")
    assert Path(run["checkpoint"]).name.startswith(f"{run['iterations']:06d}")


@pytest.mark.parametrize("arguments", [("status", STORED, "--json"), ("leader", STORED), ("--help",)])
def test_output_that_cannot_be_written_is_one_line_of_error(arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*SEEDRACE, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert (
        done.stderr
        == "Error: Cannot write to standard output: No space left on device. Send it somewhere else.\n"
    )
