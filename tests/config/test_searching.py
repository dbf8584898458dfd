"""Searches as people write them: read as meant, or refused with the spelling that works."""

import pytest

import seedrace
from seedrace.config.document import parse
from seedrace.config.keys import leaves
from seedrace.config.loading import load_sweep
from seedrace.config.writing import to_yaml
from seedrace.sweeps.converting import convert_sweep

HEAD = f"trainer: {__name__}:Untyped\niterations: 10\n"
TYPED = "trainer: toys:Toy\niterations: 10\n"
COMMAND = {"command": "python train.py seed={seed} {overrides}", "steps": 100}


class Untyped:
    metric, mode = "score", "max"

    def step(self): ...

    def save(self, folder): ...

    def load(self, folder): ...

    @classmethod
    def plan(cls, sweep):
        if any(params.get("execute", 0) > params.get("chunk", 9) for params in sweep.configs):
            raise seedrace.ParamError("execute", "this is more than the chunk.")
        return seedrace.Plan()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{grid: [(48, 24), (96, 72)]}", {"grid": [[48, 24], [96, 72]]}),
        ("[(64,), (64), (), ((1, 2), [3]), (None, -1e-3)]", [[64], [64], [], [[1, 2], [3]], [None, -1e-3]]),
        (
            "{a: (1,2), b: ('x', \"y z\"), c: (relu, tanh)}",
            {"a": [1, 2], "b": ["x", "y z"], "c": ["relu", "tanh"]},
        ),
        ("(48, 24)  # two layers", [48, 24]),
        ("\n  - (48,\n     24)\n  - None", [[48, 24], None]),
        ("['(48, 24)', 'None', none]", ["(48, 24)", "None", "none"]),
        ("(left|right)_hip", "(left|right)_hip"),
        ("(draft)", "(draft)"),
        ("(1, 2) and more", "(1, 2) and more"),
        ("(a remark, in words)", "(a remark, in words)"),
        ("see (1, 2)", "see (1, 2)"),
    ],
)
def test_tuples_and_none(written, meant):
    assert parse(f"key: {written}\nnext: 1", "file").data == {"key": meant, "next": 1}


def test_text_that_looks_like_python_stays_text_when_written_again(check):
    first = check(HEAD + "params: {a: 'None', b: ['(1, 2)', None], c: 'f(x, y)', d: None}")["sweep"]
    assert first["params"] == {"a": "None", "b": ["(1, 2)", None], "c": "f(x, y)", "d": None}
    assert check(to_yaml(load_sweep(first).sweep))["sweep"] == first


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ("x: {min: 32, max: 256}", "W&B's form. Write {randint: [32, 257]}"),
        ("x: {min: 0.0, max: 1}", "{uniform: [0.0, 1]}"),
        ("x: {distribution: log_uniform_values, min: 0.01, max: 1}", "{loguniform: [0.01, 1]}"),
        ("x: {distribution: beta, a: 1}", "no search is like beta"),
        (
            "x: {type: float, low: 0.001, high: 0.01, log: true}",
            "Optuna's form. Write {loguniform: [0.001, 0.01]}",
        ),
        ("x: {type: int, low: 16, high: 256, log: true}", "{lograndint: [16, 257]}"),
        ("x: {type: int, low: 4, high: 32, step: 4}", "{qrandint: [4, 32, 4]}"),
        ("x: {type: int, low: 1, high: 6, step: 2}", "{choice: [1, 3, 5]}"),
        ("x: {type: categorical, choices: [a, b]}", "{choice: [a, b]}"),
        ("x: {type: range, bounds: [0.1, 1.0], log_scale: true}", "{loguniform: [0.1, 1.0]}"),
        ("x: {_type: uniform, _value: [0, 1]}", "{uniform: [0, 1]}"),
        ("x: trial.suggest_float('x', 0, 1)", "not evaluated"),
        ("x: {grid: [dict(a=1, b=2)]}", "square brackets"),
        ("x: {uniform: [0, 1, 0.1]}", "{quniform: [0, 1, 0.1]}"),
        ("x: {quniform: [0, 1]}", "[low, high, step]"),
        ("x: {quniform: [0.1, 1, 0.25]}", "multiples of the step"),
        ("x: {qrandint: [5, 7, 4]}", "no multiple of 4"),
        ("x: {qrandint: [0, 8, 0]}", "above 0"),
        ("x: {lograndint: [0, 8]}", "positive"),
        ("x: {lograndint: [0.5, 8]}", "use loguniform"),
        ("x: {logit: [0.9, 1]}", "between 0 and 1"),
        ("grid: [{a: 1, b: 2}, {a: 2, b: 1}]", "NAME: {cases: [{a: 1, b: 2}, {a: 2, b: 1}]}"),
        ("cases: [{a: 1}, {a: 2}]", "NAME: {cases: [{a: 1}, {a: 2}]}"),
        ("x: {grid: [0, {uniform: [1, 2]}]}", "{cases: [{x: 0}, {x: {uniform: [1, 2]}}]}"),
        ("o: {choice: [{k: a, r: {uniform: [0, 1]}}]}", "{cases: [{o.k: a, o.r: {uniform: [0, 1]}}]}"),
        ("x: [{choice: [1, 2]}, 3]", "whole lists"),
        ("x: {grid: [[{choice: [1, 2]}, 3]]}", "whole lists"),
        ("n: {cases: [{x: [{choice: [1, 2]}, 3]}]}", "whole lists"),
        ("n: {cases: [{x: {loguniform: [1, 2], base: 2}}]}", "stands alone"),
        ("n: {cases: [{x: {log_uniform: [1, 2]}}]}", "Did you mean 'loguniform'"),
        ("n: {cases: [1, 2]}", "list of mappings"),
        ("n: {cases: {small: {a: 1}, big: {a: 2}}}", "list of mappings"),
        ("pair: [{a: 1, b: 2}, {a: 2, b: 1}]", "NAME: {cases: [{a: 1, b: 2}, {a: 2, b: 1}]}"),
        ("n: {cases: []}", "list of mappings"),
        ("n: {cases: [{a: 1, b: 2}, {b: 2, a: 1.0}]}", "listed twice"),
        ("n: {cases: [{seed: 1}, {seed: 2}]}", "a seed is not a setting"),
        ("n: {cases: [{a: 1, a.b: 2}]}", "given twice"),
        ("a: {grid: [1]}\n  n: {cases: [{a: 1}, {b: 2}]}", "given twice"),
        ("n: {cases: [{a: 1}, {a: 2}]}\nparams: {a: 3}", "given twice"),
        ("o: {grid: [adam, sgd]}\n  o.lr: {grid: [1, 2]}", "Hydra group"),
        ("chunk: {grid: [2, 8]}\n  execute: {grid: [1, 4]}", "{cases: [{execute: ..., chunk: ...}, ...]}"),
    ],
)
def test_a_search_is_refused_with_its_spelling(check, search, words):
    with pytest.raises(seedrace.InputError, match=r"sweep.yaml:[45]: ") as refusal:
        check(f"{HEAD}search:\n  {search}")
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ("ballast: {loguniform: [16, 256]}", ":4: search.ballast: .*{lograndint: \\[16, 257\\]}"),
        ("ballast: {uniform: [1, 4]}", "{randint: \\[1, 5\\]}"),
        ("pair: {grid: [{quality: 1, noise: 2}]}", "{cases: \\[{quality: 1, noise: 2}\\]}"),
        ("n:\n    cases:\n    - {quality: 1}\n    - {qualty: 2}\n    - {quality: 3}", ":7: .*mean 'quality'"),
    ],
)
def test_what_a_trainer_refuses_is_told_how_to_search_it(check, search, words):
    with pytest.raises(seedrace.InputError, match=words):
        check(f"{TYPED}search:\n  {search}")


@pytest.mark.parametrize(
    "params", ["{x: [{choice: [1, 2]}, 3]}", "{x: {logit: [0.9, 0.99]}}", "{x: {grid_search: [1, 2]}}"]
)
def test_a_search_hidden_in_params_is_refused(check, params):
    with pytest.raises(seedrace.InputError, match=r"sweep.yaml:3: params.x.* searches"):
        check(f"{HEAD}params: {params}")


def test_params_may_be_named_like_a_search(check):
    written = "params: {grid: [5, 5], env: {grid: [5, 5], walls: 2}, test: {cases: [1, 2]}}"
    assert len(check(HEAD + written)["sweep"]["params"]) == 4


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("search: {x: {grid: ['None', 1]}}", "write null"),
        ("search: {x: {grid: [yes, no]}}", "true or false"),
        ("params: {x: 2**10}", "Nothing is evaluated"),
        ("params: {x: inf}", ".inf"),
        ("params: {x: '(64, 64)'}", "square brackets"),
        ("search: {x: {loguniform: [0.9, 0.9999]}}", "{logit: [0.9, 0.9999]}"),
        ("search: {x: {loguniform: [16, 256]}}", "{lograndint: [16, 257]}"),
        ("search: {x: {choice: [1, 2]}}", "only 2 combinations"),
    ],
)
def test_what_may_not_be_meant_is_pointed_out(check, rest, words):
    planned = check(HEAD + rest)
    assert words in " ".join(planned["warnings"] + planned["notes"])


def test_a_case_that_only_repeats_a_default_is_warned_of(check):
    (warning,) = check(TYPED + "search: {n: {cases: [{}, {quality: 2}, {quality: 1.0}]}}")["warnings"]
    assert warning.startswith("{} and {quality: 1.0} give the trainer the same params")


CASES = HEAD + (
    "params: {shape.depth: 2, decay: 0}\n"
    "search:\n"
    "  shape:\n"
    "    cases:\n"
    "      - {groups: 16, net: {width: 4}}\n"
    "      - {groups: 4, decay: {grid: [1, 2]}}\n"
    "      - {}\n"
)


def test_cases_set_keys_together_and_fall_back_on_params(check):
    planned = check(CASES)
    assert planned["configs"] == [
        {"groups": 16, "net.width": 4, "decay": 0},
        {"groups": 4, "decay": 1},
        {"groups": 4, "decay": 2},
        {"decay": 0},
    ]
    assert planned["estimate"]["configs"] == 4
    assert check(to_yaml(load_sweep(planned["sweep"]).sweep)) == planned


def test_a_setting_pins_a_key_in_every_case_or_replaces_the_cases(check):
    assert check(CASES, "params.decay=5", "params.groups=8")["configs"] == [{"net.width": 4}, {}]
    replaced = check(CASES, "search.shape={cases: [{a: 1}, {a: 2}]}")
    assert (replaced["configs"], replaced["sweep"]["params"]["shape.depth"]) == ([{"a": 1}, {"a": 2}], 2)
    assert check(CASES, "search.shape=null")["configs"] == [{}]


def test_a_hydra_group_and_its_keys():
    search = {"optim.lr": {"grid": [1, 2]}, "optim": {"grid": ["adam", "sgd"]}}
    sweep = load_sweep(COMMAND | {"search": search, "params": {"optim.eps": 3}}).sweep
    assert [list(leaves(sweep.params_at(point))) for point in sweep.draw()] == [
        [("optim", optim), ("optim.eps", 3), ("optim.lr", lr)] for optim in ("adam", "sgd") for lr in (1, 2)
    ]
    pinned = load_sweep(COMMAND | {"search": search}, ["params.optim=sgd"]).sweep
    assert (pinned.params, pinned.draw()) == ({"optim": "sgd"}, [{"optim.lr": 1}, {"optim.lr": 2}])


def test_a_constant_named_like_a_search_is_written_with_a_dotted_key(check):
    with pytest.raises(seedrace.InputError, match=r"write 'env.grid: \[8, 8\]' under params"):
        check(HEAD + "params: {env: {grid: [8, 8]}}")
    resolved = check(HEAD + "params: {env.grid: [8, 8]}", "params.noise.uniform=[0, 1]")["sweep"]
    sweep = load_sweep(resolved).sweep
    assert sweep.params_at({}) == {"env": {"grid": [8, 8]}, "noise": {"uniform": [0, 1]}}
    assert check(to_yaml(sweep))["sweep"] == resolved


@pytest.mark.parametrize("key", ["0.5", "-1.5", "2.5e-3", "10.0.0.1"])
def test_a_mapping_keyed_by_decimals_is_one_value(check, key):
    resolved = check(HEAD + f"params: {{train: {{schedule: {{0: 1, {key}: 2}}}}}}")["sweep"]
    assert load_sweep(resolved).sweep.params_at({}) == {"train": {"schedule": {"0": 1, key: 2}}}
    with pytest.raises(seedrace.InputError, match="its dot would split it"):
        check(HEAD + f"params: {{{key}: 2}}")


@pytest.mark.parametrize(
    ("rest", "settings"),
    [
        ("\nparams: {eval: {episodes: 4}}", []),
        ("\n  eval.episodes: {grid: [4]}", []),
        ("", ["params.eval.episodes=4"]),
    ],
)
def test_a_key_inside_a_searched_block_is_shown_the_cases_that_work(check, rest, settings):
    with pytest.raises(seedrace.InputError, match="is the whole of eval") as refusal:
        check(HEAD + "search:\n  eval: {grid: [{every: 1}, {every: 2}]}" + rest, *settings)
    spelling = str(refusal.value).partition("write ")[2]
    sweep = load_sweep(check(f"{HEAD}search:\n  {spelling}{rest}", *settings)["sweep"]).sweep
    assert [sweep.params_at(point) for point in sweep.draw()] == [
        {"eval": {"episodes": 4, "every": every}} for every in (1, 2)
    ]


NESTED_WANDB = "project: a\ntools:\n  tuning:\n    method: grid\n    parameters: {depth: {values: [2, 4]}}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (NESTED_WANDB, ":5: tools.tuning.parameters: .*W&B.*init --from"),
        ("tuning:\n  param_space: {depth: 2}", ":2: tuning.param_space: .*Ray Tune"),
    ],
)
def test_another_tools_sweep_is_recognised_inside_a_projects_config(check, text, words):
    with pytest.raises(seedrace.InputError, match=words):
        check(text)


def test_a_nested_wandb_sweep_converts_and_our_own_keys_hold_none(check, tmp_path):
    (tmp_path / "project.yaml").write_text(NESTED_WANDB)
    converted, _ = convert_sweep(tmp_path / "project.yaml", None, tmp_path)
    assert load_sweep(converted).sweep.search == {"depth": {"grid": [2, 4]}}
    own = check(HEAD + "params: {parameters: {depth: 2}}\nx-notes: {parameters: {depth: 4}}")
    assert own["sweep"]["params"] == {"parameters.depth": 2}
