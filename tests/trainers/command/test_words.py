import ast
import os
import shlex
import sys
from pathlib import Path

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


def launch_of(base, command, *, earlier=False, **keys):
    sweep = load_sweep(sweep_with(command, **keys)).sweep
    return Launch.of(sweep.guessing() if earlier else sweep, base, sweep.params_at({}), 0, base / "run")


def copied(launch):
    return sorted(named.text for named in launch.paths if named.kind == "copy")


@pytest.mark.parametrize(
    ("written", "expected", "copies"),
    [
        ("train.py --config-name cfg.yaml", "@/train.py --config-name cfg.yaml", ["cfg.yaml"]),
        (
            "--save=model.pt -o other/cfg.yaml",
            "--save=model.pt -o other/cfg.yaml",
            ["model.pt", "other/cfg.yaml"],
        ),
        ("-u train.py --dump train.py", "-u @/train.py --dump train.py", ["train.py"]),
        ("-m cProfile train.py init=./model.pt", "-m cProfile @/train.py init=@/model.pt", []),
        ("--data-dir data --out ./data --log ./new", "--data-dir data --out @/data --log ./new", []),
        ("-m ppo --algo ppo agent=ppo new.txt", "-m ppo --algo ppo agent=ppo new.txt", []),
        ("x" * 300, "x" * 300, []),
    ],
)
def test_only_a_script_and_a_stated_path_are_the_users_own(base, written, expected, copies):
    launch = launch_of(base, f"python {written}")
    assert launch.words[1:] == expected.replace("@", str(base)).split()
    assert (launch.cwd, copied(launch)) == (base / "run", copies)


def test_with_cwd_a_bare_name_still_leads_to_a_copy(base):
    launch = launch_of(base, "python train.py cfg.yaml ./cfg.yaml", cwd="other")
    assert launch.cwd == base / "other"
    assert launch.words[1:] == [f"{base}/train.py", f"{base}/run/cfg.yaml", f"{base}/other/cfg.yaml"]


def test_a_sweep_from_an_earlier_release_passes_what_it_passed(base):
    command = "python train.py --data data --logdir ./runs --x other/ --init model.pt {switches} {overrides}"
    launch = launch_of(base, command, earlier=True, params={"on": True, "off": False, "a.b": ["x", True]})
    expected = "@/train.py --data @/data --logdir ./runs --x @/other --init model.pt --on a.b=[x,true]"
    assert (launch.words[1:], copied(launch)) == (expected.replace("@", str(base)).split(), ["model.pt"])


@pytest.mark.parametrize("name", ["data/", "other/../cfg.yaml", "large.pt"])
def test_a_path_that_cannot_be_copied_is_refused_in_any_config(base, monkeypatch, name):
    with (base / "large.pt").open("wb") as file:
        file.truncate((64 << 20) + 1)
    with pytest.raises(seedrace.InputError, match=rf"Write \./{name} to read it, or {{folder}}/{name} to"):
        checked(base, monkeypatch, "python train.py {flags}", search={"x": {"grid": ["a", name, "b"]}})


def test_check_notes_a_word_that_is_also_a_folder(base, monkeypatch):
    notes = checked(base, monkeypatch, "python train.py --data data")["notes"]
    assert any("write ./data" in note for note in notes)


@pytest.mark.parametrize(
    ("switches", "expected"),
    [
        ("negation", "--a --no-b --no-c.d"),
        ("presence", "--a"),
        ("value", "--a=True --b=False --c.d=False"),
        ({"b": "negation", "c": {"d": "value"}, "a": "presence"}, "--a --no-b --c.d=False"),
    ],
)
@pytest.mark.parametrize("place", ["{flags}", "{switches}"])
def test_switches_are_passed_as_stated(base, place, switches, expected):
    launch = launch_of(base, f"go {place}", switches=switches, params={"a": True, "b": False, "c.d": False})
    assert launch.words[1:] == expected.split()


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        ("go {flags}", {"params": {"on": False}}, "params.on: how does the script read false"),
        ("go {switches}", {"search": {"on": {"grid": [True, False]}}}, "search.on: how does"),
        ("go {flags}", {"params": {"a": False, "b": False}, "switches": {"a": "value"}}, "params.b: how"),
        ("go {flags}", {"params": {"track": True}, "switches": {"trak": "value"}}, "Did you mean 'track'"),
        ("go {flags}", {"switches": True}, "switches: write negation"),
    ],
)
def test_check_asks_how_false_is_read(base, monkeypatch, command, keys, message):
    with pytest.raises(seedrace.InputError, match=message):
        checked(base, monkeypatch, command, **keys)


def test_lists_in_overrides_are_python_literals_for_isaac_lab():
    params = {"groups": ["policy", "critic"], "on": [True, False]}
    for program, env in (("python train.py", params), ("isaaclab train", params | {"range": [None, 1.0]})):
        words = filled(f"{program} {{overrides}}", env=env)[2:]
        assert [ast.literal_eval(word.partition("=")[2]) for word in words] == list(env.values())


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
        ("env conda run -n x python train.py {seed}", {}, "--no-capture-output"),
        ("env A=1 isaaclab.sh -p train.py {seed}", {}, "will use the Python of VIRTUAL_ENV"),
        ("python train.py {seed} {env:NOT_SET}", {}, "Set NOT_SET"),
        ("python train.py {seed}", {"params": {"lr": 1}}, "never gets params.lr"),
        ("python train.py {seed}", {"cwd": "."}, "only its JSON lines"),
        ("python train.py {seed} {folder}", {"cwd": "gone"}, "is not a folder"),
    ],
)
def test_check_warns(base, monkeypatch, command, keys, warning):
    monkeypatch.setenv("VIRTUAL_ENV", "/envs/seedrace")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.defpath}")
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
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"isaaclab_command.yaml", "stand_ins", "seedrace.schema.json"}
    assert list(tmp_path.glob("stand_ins/**/cartpole.usd"))
    (tmp_path / "reinforce.py").write_text("mine")
    with pytest.raises(seedrace.InputError, match=r"reinforce\.py exists"):
        write_example("own_script", tmp_path)
    assert not (tmp_path / "own_script.yaml").exists()
