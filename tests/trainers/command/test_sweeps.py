"""The examples of code that users already have, from `init` to MLflow, and a notebook's trainers."""

import subprocess
import sys
from importlib.util import find_spec

import psutil
import pytest

from tests.support.sweeping import as_json, mlflow_runs, runs_of, seedrace

pytestmark = pytest.mark.ray


def example(name, folder, env, *settings):
    seedrace("init", name, cwd=folder)
    arguments = [f"{name}.yaml", *(word for setting in settings for word in ("--set", setting))]
    return as_json("check", *arguments, cwd=folder, env=env), as_json("run", *arguments, cwd=folder, env=env)


def in_mlflow(result, run_id, metric):
    client, runs = mlflow_runs(result["mlflow"])
    return {each.step: each.value for each in client.get_metric_history(runs[run_id].info.run_id, metric)}


def test_a_script_that_logs_to_runs_is_raced_and_a_dropped_one_is_ended(tmp_path, on_head):
    settings = ("search.learning-rate={grid: [0.0, 0.03]}", "search.gamma={grid: [0.99]}", "steps=300000")
    race = ("seeds=1", "asha={rungs: [0.1], protect: 1}", "resources.cpu=8")
    plan, result = example("own_script", tmp_path, on_head, *settings, *race)
    runs, folder = runs_of(result), tmp_path / "sweeps/own_script/runs"
    assert (runs["c00-s0"]["state"], runs["c01-s0"]["state"]) == ("cut", "finished")
    assert (folder / "c01-s0/files/policy.npy").exists() and not (folder / "c00-s0/files/policy.npy").exists()
    scripts = [each for each in psutil.process_iter(["cmdline"]) if f"{tmp_path}/reinforce.py" in words(each)]
    assert scripts == []
    assert f"$ {plan['estimate']['first_command']}\n" in (folder / "c01-s0/output.log").read_text()
    curve = in_mlflow(result, "c01-s0", "charts/episodic_return")
    assert sorted(curve) == list(range(1, 51)) and curve[50] > 100
    assert 15 < in_mlflow(result, "c00-s0", "charts/episodic_return")[5] < 30  # A random policy's.

    exported = as_json("export", "sweeps/own_script", "--to", "best", cwd=tmp_path)
    assert exported["run"] == "c01-s0" and (tmp_path / "best/policy.npy").exists()


def words(process):
    return process.info["cmdline"] or []


def test_stable_baselines3_is_a_function(tmp_path, on_head):
    pytest.importorskip("stable_baselines3")
    settings = ("search.learning_rate={grid: [1e-3]}", "seeds=1", "iterations=3", "params.n_steps=128")
    _, result = example("sb3_function", tmp_path, on_head, *settings)
    assert sorted(in_mlflow(result, "c00-s0", "return")) == [1, 2, 3]
    assert in_mlflow(result, "c00-s0", "train/learning_rate") == {2: 1e-3, 3: 1e-3}
    assert (tmp_path / "sweeps/sb3_function/runs/c00-s0/files/model.zip").exists()


@pytest.mark.skipif(not find_spec("isaaclab"), reason="the isaac extra is not installed")
def test_isaac_labs_own_command_runs_unmodified(tmp_path, on_head):
    settings = (
        "search.agent.algorithm.learning_rate={grid: [0.00390625]}",
        "seeds=[7]",
        "params.num_envs=16",
    )
    _, result = example("isaaclab_command", tmp_path, on_head, *settings, "steps=4", "iterations=4")
    assert in_mlflow(result, "c00-s7", "Loss/learning_rate") == dict.fromkeys([1, 2, 3, 4], 0.00390625)
    assert 4 in in_mlflow(result, "c00-s7", "Train/mean_reward")
    (agent,) = (tmp_path / "sweeps/isaaclab_command/runs/c00-s7/files").glob("logs/**/agent.yaml")
    assert "seed: 7" in agent.read_text()


CELLS = """
import seedrace

offset = 10

def train(params, run):
    for _ in range(run.iterations):
        run.report({"r": offset + params["x"]})

class Steps:
    def __init__(self, params, run): self.x = params["x"]
    def step(self): return {"r": offset * self.x}

keys = {"iterations": 2, "seeds": 1, "metric": "r", "mode": "max", "params": {"x": 3}}
for out, trainer in (("function", train), ("class", "__main__:Steps")):
    print(seedrace.run({"trainer": trainer, **keys}, out, progress=False).configs[0].score)
"""


def test_trainers_from_a_notebook_cell_reach_the_workers(tmp_path, on_head):
    done = subprocess.run(
        [sys.executable, "-c", CELLS], cwd=tmp_path, env=on_head, capture_output=True, text=True
    )
    assert done.stdout.split() == ["13.0", "30.0"], done.stderr
