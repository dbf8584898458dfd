import json
import math
import re
import shlex
import subprocess
import sys

import pytest

import seedrace
from seedrace.config.distributions import search_of
from seedrace.config.keys import leaves
from seedrace.config.loading import load_sweep
from seedrace.sweeps.converting import convert_sweep
from seedrace.trainers.command.template import Template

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
        "net",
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


def grid(parameters, macro="args"):
    words = ["${interpreter}", "${program}", "${" + macro + "}"]
    lines = "".join(f"  {line}\n" for line in parameters)
    return f"program: ppo.py\nmetric: {{name: loss}}\ncommand: {json.dumps(words)}\nparameters:\n{lines}"


def arguments(file):
    """Those that the script gets, for each config."""
    planned = seedrace.check(file)
    sweep = load_sweep(file).sweep
    filled = (
        Template.of(sweep).fill(sweep.params_at(each), seed=0, steps=sweep.steps)
        for each in planned["configs"]
    )
    return [words[2:] for words in filled]


HYDRA_TEXTS = [
    *("[64,64]", "[ [1, 2.5], [a, 'b,c'], [] ]", "{a:1,b:[true,null]}", "false", "TRUE", "null", "None"),
    *("7", "1_000", "007", "-.5", "1e-3", "'7'", "relu", "yes", "a/b.c", "1.2.3"),
]


def test_hydra_reads_what_it_read_from_wandb(convert):
    parser = pytest.importorskip("hydra.core.override_parser.overrides_parser").OverridesParser.create()
    parameters = [f"k{index}: {{value: {json.dumps(text)}}}" for index, text in enumerate(HYDRA_TEXTS)]
    file, _ = convert(grid(parameters, "args_no_hyphens"))
    (ours,) = arguments(file)
    theirs = ["seed=0", *(f"k{index}={text}" for index, text in enumerate(HYDRA_TEXTS))]

    def read(words):
        """A mapping may come whole or key by key."""
        return repr(
            sorted(leaves({each.key_or_group: each.value() for each in parser.parse_overrides(words)}))
        )

    assert read(ours) == read(theirs)


@pytest.mark.parametrize(("macro", "plus"), [("args_override_hydra", "++"), ("args_append_hydra", "+")])
def test_hydras_prefixes_are_kept(convert, macro, plus):
    parameters = ['net.sizes: {values: ["[64,64]", "[8]"]}', "extra: {value: 1}", "total_steps: {value: 90}"]
    file, _ = convert(grid(parameters, macro))
    shared = ["++seed=0", f"{plus}total_steps=90", f"{plus}extra=1"]
    assert arguments(file) == [[*shared, f"{plus}net.sizes=[64,64]"], [*shared, f"{plus}net.sizes=[8]"]]


def test_flags_are_spelt_as_wandb_spells_them(convert):
    parameters = [
        "a: {value: [x, true]}",
        "b: {value: {k: 1}}",
        "c: {value: [1, 2]}",
        "d: {value: 'no'}",
        "e: {value: y}",
    ]
    file, _ = convert(grid(parameters))
    assert arguments(file) == [
        ["--seed=0", "--a=['x', True]", "--b={'k': 1}", "--c=[1, 2]", "--d=no", "--e=y"]
    ]


@pytest.mark.parametrize("values", ["[yes, no]", "[On, OFF]"])
def test_yes_and_no_are_switches(convert, values):
    file, _ = convert(grid([f"normalize: {{values: {values}}}"], "args_no_boolean_flags"))
    assert arguments(file) == [["--seed=0", "--normalize"], ["--seed=0"]]


@pytest.mark.parametrize("key", ["rng_seed", "SEED", "randomSeed", "random_state", "env.seed", "env-seed"])
def test_a_seed_under_another_name_is_not_searched(convert, key):
    others = ["fix_seed: {values: [true, false]}", "eval_seed: {value: 9}", "seed_steps: {value: 5}"]
    file, _ = convert(grid([*others, f"{key}: {{values: [1, 2, 3]}}"]))
    sweep = seedrace.check(file)["sweep"]
    assert (sweep["seeds"], list(sweep["search"])) == ([1, 2, 3], ["fix_seed"])
    assert sweep["command"] == f"python old/ppo.py --{key}={{seed}} {{flags}}"


@pytest.mark.parametrize(
    ("parameters", "steps", "passed", "listed"),
    [
        (["episodes: {value: 2000}", "max_steps: {value: 200}"], 1_000_000, None, "steps"),
        (["max_steps: {value: 200}"], 200, "max_steps", "steps"),
        (["max_steps: {value: 200}", "TOTAL_TIMESTEPS: {value: 5000}"], 5000, "TOTAL_TIMESTEPS", "command"),
        (["total_timesteps: {values: [100000, 3000000]}"], 3_000_000, None, "total_timesteps"),
    ],
)
def test_the_length_of_a_run_is_sure_or_listed(convert, parameters, steps, passed, listed):
    file, to_check = convert(grid(parameters))
    sweep = seedrace.check(file)["sweep"]
    assert (sweep["steps"], to_check[0]) == (steps, listed)
    assert re.findall(r"--(\w+)=\{steps\}", sweep["command"]) == ([passed] if passed else [])


def test_logarithms_that_look_like_values_are_pointed_out(convert, tmp_path):
    ends = {"penalty": (0.01, 100), "horizon": (0.5, 2000)}
    ranges = [f"{key}: {{distribution: log_uniform, min: {a}, max: {b}}}" for key, (a, b) in ends.items()]
    (tmp_path / "wandb.yaml").write_text("method: random\n" + grid(ranges))
    _, to_check = convert_sweep(tmp_path / "wandb.yaml", None, tmp_path)
    assert "write {loguniform: [0.01, 100]}" in to_check[0]
    assert "write {loguniform: [0.5, 2000]}" in to_check[1]
    search = {"lr": {"distribution": "log_uniform", "min": 0.0001, "max": 0.01}}
    with pytest.raises(seedrace.InputError, match=r"write \{loguniform: \[0.0001, 0.01\]\}"):
        seedrace.check({"trainer": "toys:Toy", "iterations": 2, "search": search})


def test_a_grid_trains_wandbs_values_to_the_end(convert):
    file, _ = convert(grid(["noise: {distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1}"]))
    planned = seedrace.check(file)
    assert [config["noise"] for config in planned["configs"]] == [0.1, 0.2, 0.3]
    assert planned["sweep"]["asha"] is False


def test_what_cannot_be_passed_as_it_was_is_listed(convert):
    _, to_check = convert(grid(["clip: {value: null}", "sizes:", "  value: (64, 64)"], "args_no_hyphens"))
    assert {"clip", "parameters"} <= set(to_check)
