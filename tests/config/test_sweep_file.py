import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seedrace
from seedrace.config import units
from seedrace.config.document import parse
from seedrace.config.loading import load_sweep
from seedrace.config.writing import to_yaml

HEAD = "trainer: toys:Toy\niterations: 10\n"
CLEAN = (
    HEAD + "metric: Train/mean reward\nmode: max\n"
    "params:\n  note: größe\nsearch:\n  noise: {grid: [0.0003, 0.001]}\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        "---\n" + CLEAN.replace("0.0003, 0.001", "3e-4, 1E-3"),
        CLEAN.replace("0.0003", "'3e-4'"),
        CLEAN.replace("iterations: 10", "iterations: 1e1  # ten"),
        CLEAN.replace("iterations: 10", "iterations: 1_0").replace("max", "Maximize"),
        CLEAN.replace("params:\n  note", "params.note"),
        "shared: &shared {note: größe}\n" + CLEAN.replace("note: größe", "<<: *shared"),
        json.dumps(parse(CLEAN, "").data, indent="\t"),
    ],
)
def test_a_file_as_people_save_it_is_the_clean_one(check, saved):
    assert check(saved) == check(CLEAN)


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("param: &unused {noise: 1}", 3, "Did you mean 'params'"),
        ("serach: {}", 3, "Did you mean 'search'"),
        ("params:\n  qualty: 2", 4, "Did you mean 'quality'"),
        ("search:\n  qualty: {grid: [1]}", 4, "Did you mean 'quality'"),
        ("params:\n  quality: high", 4, "valid number"),
        ("gpu: 1", 3, "Did you mean 'resources.gpu'"),
        ("seeds:\n  strat: 2", 4, "Did you mean 'start'"),
        ("seeds: [1, 1]", 3, "twice"),
        ("seeds: {start: 6, max: 5}", 3, "above max"),
        ("sampler: sobel", 3, "Did you mean 'sobol'"),
        ("asha: {rungs: [150]}", 3, "fractions"),
        ("timeout: soon", 3, "30m"),
        ("resources: {gpu: 1.5}", 3, "span cards"),
        ("resources: {gpu: 0.5, workers: 2}", 3, "NCCL"),
        ("resources: {gpu_memory: 8}", 3, "8GiB"),
        ("metric: other", 3, "'mode: max'"),
        ("iterations: 20", 3, "first given on line 2"),
        ("params:\n  a: {b: 1}\n  a.b: 2", 5, "given twice"),
        ("params: {noise: 1}\nsearch:\n  noise: {grid: [1]}", 5, "given twice"),
        ("params:\n  noise: {grid: [1, 2]}", 4, "Move it under search"),
        ("search:\n  seed: {grid: [0, 1]}", 4, "'seeds: "),
        ("search:\n  noise: [1, 2]", 4, "{grid: [1, 2]}"),
        ("search:\n  noise: {grid: []}", 4, "not empty"),
        ("search:\n  noise: {uniform: [2, 1]}", 4, "empty"),
        ("search:\n  noise: {loguniform: [0, 1]}", 4, "positive"),
        ("search:\n  noise: {log_uniform: [1, 2]}", 4, "Did you mean 'loguniform'"),
        ("search:\n  noise: {values: [1, 2]}", 4, "W&B"),
        ("search:\n  noise: {grid_search: [1, 2]}", 4, "Tune"),
        ("search:\n  noise: range(1, 5)", 4, "randint"),
        ("params:\n  note: ${oc.env:HOME}", 4, "not expanded"),
        ("params:\n  note: !!python/object/apply:os.getcwd []", 4, "not allowed"),
        ("params:\n\tnote: a", 4, "tabs"),
        ("method: bayes\nparameters: {}", 4, "W&B"),
        ("param_space: {}", 3, "Ray Tune"),
        ("hydra: {sweeper: {}}", 3, "Hydra"),
        ("samples: 1e9\nsearch:\n  noise: {uniform: [0, 1]}", 4, "limit is 10,000"),
        ("params: " + "[" * 5000, 3, "32 levels"),
        ("time_budget_s: 7200", 3, "'budget: 8h'"),
        ("```", 3, "character '`'"),
        ("samples:\xa02\nseeds: 2", 4, "non-breaking"),
        ("samples:\t2", 3, "not tabs"),
        ("params:\n\xa0\xa0note: a", 4, "non-breaking space"),
        ("params: {note: [1,\xa02]}", 3, "non-breaking space"),
        ("params:\n  <<: {noise: 1}\n  <<: {note: a}", 5, "duplicate key '<<'"),
        ("params:\n  <<: {noise: 1}\n  note: a\n  note: b", 6, "duplicate key 'note'"),
        ("// a remark\nsamples: 2", 4, "starts with #"),
        ("n_trials: 20", 3, "'samples'"),
        ("steps: 100", 3, "for a 'command'"),
        ("command: python train.py\nsteps: 100", 3, "not both"),
        ('params: {note: "\\ud83d"}', 3, "half a character"),
        ('params: {"\\ude80": 1}', 3, "half a character"),
        ("params: {ballast: !!int many}", 3, "cannot read 'many'"),
        ("params: !!set {a}", 3, "not allowed"),
        ("params:\n  <<: 3", 4, "mappings for merging"),
        ("params: &self {a: *self}", 3, "32 levels"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused_with_its_line_and_its_fix(check, rest, line, words):
    with pytest.raises(seedrace.InputError) as refusal:
        check(HEAD + rest)
    assert f"sweep.yaml:{line}: " in str(refusal.value)
    assert words in str(refusal.value)


def test_an_unknown_trainer(check):
    with pytest.raises(seedrace.InputError, match=r"sweep.yaml:1: .*Did you mean 'grpo'"):
        check("trainer: gpro\niterations: 1")


def test_limits_hold_before_anything_is_expanded(check):
    doubling = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20))
    with pytest.raises(seedrace.InputError, match="100,000 values"):
        check(HEAD + "x-0: &a0 [1]\n" + doubling)
    with pytest.raises(seedrace.InputError, match="1 MiB"):
        check(HEAD + "#" * 2**20)


def test_overrides(check):
    resolved = check(CLEAN, "params.noise=3e-4", "search.quality={grid: [1, 2]}", "seeds.max=3", "asha=false")
    assert resolved["sweep"]["params"] == {"note": "größe", "noise": 3e-4}
    assert resolved["configs"] == [{"quality": 1}, {"quality": 2}]
    assert (resolved["sweep"]["seeds"]["max"], resolved["sweep"]["asha"]) == (3, False)
    with pytest.raises(seedrace.InputError, match=r"--set params\.note=x"):
        check(CLEAN, "note=x")
    with pytest.raises(seedrace.InputError, match=r"^--set: iterations"):
        check(CLEAN, "iterations=0")


def test_nested_and_dotted_keys_mean_the_same():
    nested = {"params": {"a": {"b": [1, 2], "gains": {"joint.*": 3}}}, "search": {"a": {"c": {"grid": [4]}}}}
    dotted = {"params": {"a.b": [1, 2], "a.gains": {"joint.*": 3}}, "search": {"a.c": {"grid": [4]}}}
    first, second = (load_sweep({"trainer": "t", "iterations": 1} | each).sweep for each in (nested, dotted))
    assert first == second
    assert first.params_at(first.draw()[0]) == {"a": {"b": [1, 2], "gains": {"joint.*": 3}, "c": 4}}


def test_a_resolved_sweep_is_the_same_sweep(check):
    resolved = check(CLEAN + "timeout: 1h\nseeds: [4, 7]\nasha: off\nresources: {workers: 2}")["sweep"]
    assert seedrace.check(resolved)["sweep"] == resolved
    assert check(to_yaml(load_sweep(resolved).sweep))["sweep"] == resolved


def test_a_small_sweep_says_that_it_cuts_nothing(check):
    assert "'asha.protect' keeps the best 4" in check(CLEAN)["notes"][0]


def test_units():
    assert [units.seconds(each) for each in (90, "30m", "1h 30min", "1.5 days", "01:00:05")] == [
        90,
        1800,
        5400,
        129600,
        3605,
    ]
    assert {units.size(each) for each in ("8GiB", "8Gi", "8G", " 8 g ", "8.G", "8192M", 8 << 30)} == {8 << 30}
    assert [units.size(each) for each in ("500 MB", "1.5kb", ".5K", "100", "8 Mbit", 1e6)] == [
        500_000_000,
        1500,
        512,
        100,
        10**6,
        10**6,
    ]


@given(st.text(alphabet="ab1e.-_:[]{}&*!|>'\"#%@,?<=() \n\t", max_size=40))
def test_any_text_is_read_or_refused_in_words(text):
    try:
        assert parse(text, "file").source == "file"
    except seedrace.InputError as refusal:
        assert str(refusal).startswith("file")


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text("ab :#é(,)1\U0001f680\x85\u2028"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab:", min_size=1), inner),
        max_leaves=10,
    )
)
def test_json_means_what_it_means_in_json(value):
    assert parse(json.dumps({"key": value}), "file").data == {"key": value}


def test_what_pythons_json_module_writes(check):
    params = {"note \U0001f680": "go \U0001f680", "limit": math.inf}
    assert load_sweep({"trainer": "t", "iterations": 1, "params": params}).sweep.params == params
    written = {"name": "\U0001f680", "trainer": "toys:Toy", "iterations": 2, "params": {"note": "\U0001f680"}}
    assert check(json.dumps(written)) == seedrace.check(written)
    assert check(json.dumps(written))["sweep"]["params"] == {"note": "\U0001f680"}


@pytest.mark.parametrize("setting", ["params.note=\udcff", "params.\udcff=1", 'params.note="\\UFFFFFFFF"'])
def test_a_setting_that_is_not_text_is_refused(check, setting):
    with pytest.raises(seedrace.InputError):
        check(HEAD, setting)


def test_scalars_and_merges():
    text = (
        "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\n"
        "list: {<<: [*a, *b], x: 0}\n"
        "scalars: [010, 0x10, -1_000, \u22123e-4, '12e4', .inf, True, ~, 2024-01-31, =, on]\n1: 2\n"
    )
    data = parse(text, "file").data
    assert data["list"] == {"x": 0, "y": 1, "z": 2}
    assert data["scalars"] == [10, 16, -1000, -3e-4, "12e4", math.inf, True, None, "2024-01-31", "=", "on"]
    assert data["1"] == 2


def test_a_commands_words_stay_as_they_are_written(tmp_path):
    file = tmp_path / "sweep.yaml"
    file.write_text("command: [run, 007, 1e-3, None, 3.10, 'dir=${now:%H}']\nsteps: 20")
    sweep = load_sweep(file).sweep
    assert (sweep.command, sweep.iterations) == (["run", "007", "1e-3", "None", "3.10", "dir=${now:%H}"], 20)
    file.write_text(to_yaml(sweep))
    assert load_sweep(file).sweep == sweep


@pytest.mark.parametrize(
    ("script", "command"), [("ppo.py", "python ppo.py"), ("python -m ppo", "python -m ppo")]
)
def test_a_script_as_the_trainer_is_shown_the_command(check, script, command):
    with pytest.raises(seedrace.InputError, match=f"'command: {command} --seed"):
        check(f"trainer: {script}\niterations: 4")
