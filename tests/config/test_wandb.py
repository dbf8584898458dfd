import json
import math
import shlex
import subprocess
import sys

import pytest

import seedrace
from seedrace.config.distributions import search_of
from seedrace.sweeps.converting import convert_sweep

SWEEP = """\
program: ppo.py
method: bayes
project: walkers
run_cap: 20
metric: {name: charts/episodic_return, goal: maximize, target: 500}
early_terminate: {type: hyperband, min_iter: 3, eta: 2}
parameters:
  learning-rate: {distribution: log_uniform_values, min: 1e-5, max: 1e-2}
  batch: {min: 32, max: 256}
  net:
    parameters:
      layers: {values: [[64], [64, 64]], probabilities: [0.2, 0.8]}
  noise: {distribution: beta, a: 1, b: 2}
  env-id: {value: Hopper-v5}
  total-timesteps: {values: [5e4]}
  seed: {values: [1, 2, 3]}
"""
GRID = "program: ppo.py\nmethod: grid\nmetric: {name: loss}\nparameters:\n  depth: {min: 1, max: 3}\n"


@pytest.fixture
def convert(tmp_path):
    def convert(text):
        (tmp_path / "old").mkdir(exist_ok=True)
        (tmp_path / "old/ppo.py").touch()
        (tmp_path / "old/wandb.yaml").write_text(text)
        file, to_check = convert_sweep(tmp_path / "old/wandb.yaml", None, tmp_path)
        return file, [item.partition(":")[0] for item in to_check]

    return convert


def test_a_sweep_is_carried_over_and_the_rest_is_listed(convert):
    file, to_check = convert(SWEEP)
    sweep = seedrace.check(file)["sweep"]
    assert sweep["command"] == "python old/ppo.py --seed={seed} --total-timesteps={steps} {flags}"
    assert (sweep["steps"], sweep["metric"], sweep["mode"]) == (50_000, "charts/episodic_return", "max")
    assert (sweep["sampler"], sweep["samples"], sweep["seeds"]) == ("tpe", 20, [1, 2, 3])
    assert (sweep["params"], sweep["asha"]["reduction_factor"]) == ({"env-id": "Hopper-v5"}, 2)
    assert sweep["search"] == {
        "learning-rate": {"loguniform": [1e-5, 1e-2]},
        "batch": {"randint": [32, 257]},
        "net.layers": {"choice": [[64], [64, 64]]},
    }
    assert to_check == [
        "net.layers",
        "noise",
        "metric",
        "metric.target",
        "run_cap",
        "early_terminate",
        "project",
    ]
    assert "# - project: left out" in file.read_text()


def test_a_grid_lists_its_whole_numbers_and_minimises_by_default(convert):
    file, to_check = convert(GRID)
    planned = seedrace.check(file)
    assert (planned["configs"], planned["sweep"]["mode"]) == (
        [{"depth": 1}, {"depth": 2}, {"depth": 3}],
        "min",
    )
    assert to_check == ["steps", "command", "metric"]


@pytest.mark.parametrize(
    ("words", "command"),
    [
        (
            ["${env}", "python3", "${program}", "${args_no_hyphens}"],
            "python3 old/ppo.py seed={seed} {overrides}",
        ),
        (["${program}", "${args_no_boolean_flags}"], "old/ppo.py --seed={seed} {flags} {switches}"),
        (["run", "a b", "{x}", "${args_json}"], "run 'a b' {{x}} --seed={seed} {flags}"),
        (["run"], "run --seed={seed} {flags}"),
    ],
)
def test_commands(convert, words, command):
    file, _ = convert(f"{GRID}command: {json.dumps(words)}")
    assert shlex.split(seedrace.check(file)["sweep"]["command"]) == shlex.split(command)


@pytest.mark.parametrize(
    ("parameter", "search", "exact"),
    [
        ({"min": 0, "max": 1.0}, {"uniform": [0, 1.0]}, True),
        ({"distribution": "uniform", "min": 0, "max": 1}, {"uniform": [0, 1]}, True),
        ({"distribution": "q_uniform", "min": 32, "max": 250, "q": 8}, {"qrandint": [32, 248, 8]}, True),
        ({"distribution": "q_uniform", "min": 1, "max": 4}, {"randint": [1, 5]}, True),
        ({"distribution": "q_uniform", "min": 0, "max": 0.3, "q": 0.1}, {"quniform": [0, 0.3, 0.1]}, True),
        ({"distribution": "log_uniform", "min": math.log(1e-4), "max": 0}, {"loguniform": [1e-4, 1]}, True),
        ({"distribution": "inv_log_uniform", "min": 0, "max": math.log(8)}, {"loguniform": [0.125, 1]}, True),
        ({"distribution": "inv_log_uniform_values", "min": 2, "max": 8}, {"loguniform": [2, 8]}, True),
        ({"distribution": "q_log_uniform_values", "min": 16, "max": 256}, {"lograndint": [16, 257]}, True),
        (
            {"distribution": "q_log_uniform_values", "min": 8, "max": 32, "q": 8},
            {"choice": [8, 16, 24, 32]},
            False,
        ),
        ({"distribution": "normal", "mu": 1, "sigma": 0.1}, {"uniform": [0.8, 1.2]}, False),
        ({"distribution": "log_normal", "sigma": 0.5}, {"loguniform": [0.367879, 2.71828]}, False),
    ],
)
def test_distributions(parameter, search, exact):
    converted, change = search_of(parameter, grid=False)
    assert (converted, change is None) == (search, exact)


def test_nothing_is_overwritten_and_other_files_are_refused(convert):
    file, _ = convert(GRID)
    assert convert(GRID)[0] == file
    with pytest.raises(seedrace.InputError, match="exists"):
        convert(SWEEP)
    with pytest.raises(seedrace.InputError, match="not a W&B sweep"):
        convert("trainer: grpo")


def test_the_command_that_check_names_converts_the_file(tmp_path):
    (tmp_path / "sweep.yaml").write_text(GRID)
    with pytest.raises(seedrace.InputError, match="seedrace init --from FILE"):
        seedrace.check(tmp_path / "sweep.yaml")
    command = [sys.executable, "-m", "seedrace", "init", "--from", "sweep.yaml", "--json"]
    printed = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert (printed["file"], len(printed["to_check"])) == ("sweep-seedrace.yaml", 3)
