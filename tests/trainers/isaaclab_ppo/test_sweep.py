import json
import subprocess
import sys

import pytest

from tests.support.isaac import HERE, NEEDS_ISAAC

pytestmark = [*NEEDS_ISAAC, pytest.mark.ray]

CPU_SIZE = [
    "iterations=4",
    "seeds=1",
    "tracking=false",
    "resources={cpu: 1, gpu: 0}",
    "params.assets=menagerie",
    "params.num_envs=8",
    "params.agent.num_steps_per_env=4",
    "params.env.episode_length_s=0.2",
    "params.env.curriculum.action_rate.params.num_steps=8",
]


def test_the_reach_sweep_runs_at_cpu_size(tmp_path):
    file = HERE.parents[2] / "tune_configs" / "isaaclab_reach_franka.yaml"
    command = [sys.executable, "-m", "seedrace", "run", file, "--out", tmp_path / "out", "--json"]
    done = subprocess.run([*command, *(f"--set={item}" for item in CPU_SIZE)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)

    assert (result["state"], result["metric"], result["mode"]) == ("finished", "Metrics/success_rate", "max")
    assert "changes nothing" not in done.stdout, "no run succeeds yet, which is no fault of the trainer"
    rates = {}
    for config in result["configs"]:
        (run,) = config["runs"]
        assert (run["state"], run["iterations"]) == ("finished", 4)
        assert run["last"]["Train/mean_episode_length"] == 6
        assert run["last"]["Curriculum/action_rate"] == pytest.approx(-0.005)
        rates[config["params"]["learning_rate"]] = run["last"]["Loss/learning_rate"]
    assert rates == {3e-4: 3e-4, 1e-3: 1e-3, 3e-3: 3e-3}, "the schedule overwrote the searched rates"
