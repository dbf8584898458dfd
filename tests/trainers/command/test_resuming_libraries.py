"""The examples that resume, with the real Stable-Baselines3 and Isaac Lab's rsl_rl command."""

import random
import subprocess
import sys
import threading
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

import seedrace
from seedrace.sweeps.examples import write_example
from tests.support.servers import wait_until
from tests.trainers.command.test_resuming import curves

pytestmark = pytest.mark.slow

WARM = Path(__file__).parents[2] / "support/user/warm_sb3.py"


@pytest.mark.skipif(not find_spec("stable_baselines3"), reason="stable-baselines3 is not installed")
def test_twenty_kills_leave_stable_baselines3s_curves_and_verdict_as_they_were(tmp_path, local):
    file = write_example("sb3_resume", tmp_path)
    file.write_text(file.read_text().replace("command: python", f"command: python -S {WARM} run {tmp_path}"))
    settings = ["steps=640", "iterations=10", "params.n-steps=64", "params.save-every=128", "retries=20"]
    settings += ["search.learning-rate={grid: [1e-4, 1e-2]}", "seeds=2", "asha=false", "tracking=false"]
    runs = ["c00-s0", "c00-s1", "c01-s0", "c01-s1"]
    rng = random.Random(0)
    kills = rng.sample([(run, f"training {step}") for run in runs for step in range(64, 641, 64)], 13)
    kills += rng.sample([(run, f"saving {step}") for run in runs for step in range(128, 641, 128)], 7)
    with subprocess.Popen([sys.executable, WARM, "serve", tmp_path], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            calm = seedrace.run(file, tmp_path / "calm", overrides=settings, progress=False)
            (tmp_path / "trained").unlink()
            for run, moment in kills:
                (tmp_path / f"kill {run} {moment}").touch()
            rough = seedrace.run(file, tmp_path / "rough", overrides=settings, progress=False)
        finally:
            server.kill()
    assert rough.state == "finished" and not list(tmp_path.glob("kill *"))
    assert curves(tmp_path / "rough") == curves(tmp_path / "calm")
    assert len({tuple(curve.values()) for curve in curves(tmp_path / "calm").values()}) == 4
    assert (rough.leader, rough.verdict) == (calm.leader, calm.verdict)
    rollouts, killed = Counter((tmp_path / "trained").read_text().split()), Counter(run for run, _ in kills)
    assert all(10 <= rollouts[run] <= 10 + 2 * killed[run] for run in runs)


@pytest.mark.skipif(not find_spec("isaaclab"), reason="the isaac extra is not installed")
def test_isaac_labs_rsl_rl_goes_on_after_a_kill(tmp_path, local):
    file = write_example("isaaclab_resume", tmp_path)
    settings = ["steps=12", "iterations=12", "params.num_envs=32", "params.agent.save_interval=3", "seeds=1"]
    settings += ["search.agent.algorithm.learning_rate={grid: [1e-3]}", "tracking=false"]
    folder = tmp_path / "out/runs/c00-s0"

    def kill_after_the_third_save():
        wait_until(lambda: list(folder.glob("files/logs/**/model_6.pt")), "a checkpoint", 900)
        for process in psutil.Process().children(recursive=True):
            if "rsl_rl" in process.cmdline():
                process.kill()

    killer = threading.Thread(target=kill_after_the_third_save, daemon=True)
    killer.start()
    result = seedrace.run(file, tmp_path / "out", overrides=settings, progress=False)
    assert result.state == "finished" and not [each for each in result.warnings if "went back" in each]
    _, again = [line for line in (folder / "output.log").read_text().splitlines() if line.startswith("$ ")]
    step = int(Path(again.split("--checkpoint ")[1]).stem.removeprefix("model_"))
    assert step >= 3 and f"--max_iterations {12 - step} " in again
    assert result.configs[0].runs[0].checkpoint.endswith("model_11.pt")
    assert set(curves(tmp_path / "out")["c00-s0"]) >= set(range(3, 13))
