import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seedrace
from seedrace.config.loading import load_sweep
from seedrace.sweeps.examples import write_example
from seedrace.trainers.command.launch import Launch
from seedrace.trainers.command.template import Template
from tests.support.commands import sweep_with


def filled(command, **params):
    return Template(command).fill(params, seed=3, steps=100, folder="/a run")


def test_placeholders_are_filled_word_by_word():
    params = {"lr": 3e-5, "net": {"sizes": [64, 64], "act": "tanh"}, "note": "a b; $(c) {seed}", "on": False}
    assert filled("go -s {seed} --n={steps} {folder}/log 'two words' {net.act} {note} {flags}", **params) == [
        *("go", "-s", "3", "--n=100", "/a run/log", "two words", "tanh", "a b; $(c) {seed}"),
        *("--lr=3e-05", "--net.sizes=[64, 64]", "--on=False"),
    ]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("go {overrides}", ["n=1", "a.b=null", "yes=true", "no=false"]),
        ("go {flags} {overrides}", ["--n=1", "--yes=True", "--no=False", "a.b=null"]),
        ("go {switches} {flags}", ["--yes", "--n=1", "--a.b=None"]),
        ("go {a} {n} {switches}", ['{"b": null}', "1", "--yes"]),
        ("go {{n}} ${n} {x:1} '{\"k\": {}}'", ["{n}", "${n}", "{x:1}", '{"k": {}}']),
        ("go \\\n  one \\ two '|'", ["one", "two", "|"]),
    ],
)
def test_each_param_goes_to_one_place(command, expected):
    assert filled(command, n=1, a={"b": None}, yes=True, no=False)[1:] == expected


texts = st.text("ab1.e-_ ,'\"\\=[]{}():é#", max_size=6) | st.sampled_from(
    ["true", "null", "1e3", "inf", "1_0"]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts


@given(scalars | st.lists(scalars | st.dictionaries(st.just("key"), scalars), max_size=3))
def test_hydra_reads_an_override_as_the_value_that_it_was(value):
    parser = pytest.importorskip("hydra.core.override_parser.overrides_parser").OverridesParser.create()
    (override,) = parser.parse_overrides(filled("go {overrides}", key=value)[1:])
    assert repr(override.value()) == repr(value)


@pytest.fixture
def base(tmp_path):
    for name in (
        "train.py",
        "cfg.yaml",
        "model.pt",
        "data/x",
        "runs/old",
        "ppo/__init__.py",
        "other/cfg.yaml",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("train.py --config cfg.yaml", "@/train.py --config @/cfg.yaml"),
        ("--config=cfg.yaml init=model.pt", "--config=@/cfg.yaml init=@/model.pt"),
        ("--data-dir data --clips ./data", "--data-dir @/data --clips @/data"),
        (
            "--logdir runs --path ./runs --save-path=model.pt",
            "--logdir runs --path ./runs --save-path=model.pt",
        ),
        ("-m ppo --algo ppo agent=ppo new.txt", "-m ppo --algo ppo agent=ppo new.txt"),
        ("x" * 300, "x" * 300),
    ],
)
def test_inputs_beside_the_sweep_file_are_found_and_outputs_stay_apart(base, written, expected):
    launch = Launch.of(load_sweep(sweep_with(f"python {written}")).sweep, base, {}, 0, base / "run")
    assert launch.words[1:] == expected.replace("@", str(base)).split()
    assert launch.cwd == base / "run"


def test_cwd_comes_first(base):
    sweep = load_sweep(sweep_with("python train.py cfg.yaml", cwd="other")).sweep
    launch = Launch.of(sweep, base, {}, 0, base / "run")
    assert (launch.cwd, launch.words[1:]) == (base / "other", [str(base / "train.py"), "cfg.yaml"])


def checked(base, monkeypatch, command, **keys):
    monkeypatch.chdir(base)
    return seedrace.check(sweep_with(command, **keys))


def test_check_gives_the_first_command_as_a_shell_would_take_it(base, monkeypatch):
    command = f"MODE='a b' {sys.executable} train.py -s {{seed}} -n {{steps}} -o {{folder}} {{flags}}"
    plan = checked(base, monkeypatch, command, params={"note": "it's"}, seeds=[5, 6])
    assert plan["warnings"] == []
    assert shlex.split(plan["estimate"]["first_command"]) == [
        *("MODE=a b", sys.executable, f"{base}/train.py", "-s", "5", "-n", "8"),
        *("-o", f"{base}/sweeps/sweep/runs/c00-s5/files", "--note=it's"),
    ]


@pytest.mark.parametrize(
    ("command", "keys", "warning"),
    [
        ("python train.py", {}, "has no {seed}"),
        ("python trian.py {seed}", {}, "Did you mean 'train.py'"),
        ("train.py {seed}", {}, "Write 'python train.py'"),
        ("no-such-program {seed}", {}, "no program 'no-such-program'"),
        ("python train.py {seed} --data=$HOME/x", {}, "gets $HOME as it is written"),
        ("python train.py {seed}", {"params": {"lr": 1}}, "never gets params.lr"),
        ("python train.py {seed}", {"cwd": "."}, "only its JSON lines"),
        ("python train.py {seed} {folder}", {"cwd": "gone"}, "is not a folder"),
    ],
)
def test_check_warns(base, monkeypatch, command, keys, warning):
    (found,) = checked(base, monkeypatch, command, **keys)["warnings"]
    assert warning in found


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python train.py {sede} {flags}", "command: .*Did you mean 'seed'"),
        ("python train.py {seed}", "search.lr: the command never gets it"),
        ("python train.py {flags} > log", "'>' needs a shell"),
        ("cd x && python train.py {flags}", "'&&' needs a shell"),
        ("python train.py 'a {flags}", "not closed"),
        ("bash -c 'python train.py {flags}'", "must stand alone"),
        ("A=1", "names no program"),
    ],
)
def test_check_refuses(base, monkeypatch, command, message):
    with pytest.raises(seedrace.InputError, match=message):
        checked(base, monkeypatch, command, search={"lr": {"grid": [1, 2]}})


def test_init_writes_an_example_with_the_files_that_it_names(tmp_path):
    write_example("isaaclab_command", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"isaaclab_command.yaml", "stand_ins"}
    assert list(tmp_path.glob("stand_ins/**/cartpole.usd"))
    (tmp_path / "reinforce.py").write_text("mine")
    with pytest.raises(seedrace.InputError, match=r"reinforce\.py exists"):
        write_example("own_script", tmp_path)
    assert not (tmp_path / "own_script.yaml").exists()
