"""Which files count as a sweep's code, and what their copy holds."""

import ast
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import seedrace
from seedrace.config.sweep import Sweep
from seedrace.fingerprint.code import Code
from seedrace.fingerprint.copies import write_copy
from seedrace.fingerprint.imports import imports_in
from seedrace.storage.store import Store
from tests.support.s3 import stand_in_bucket


def code_of(base, points=({},), **keys):
    length = {"steps": 2} if "command" in keys else {"iterations": 2}
    return Code.of(Sweep(name="sweep", **length, **keys), list(points), base)


def test_the_search_finds_every_import_that_pythons_parser_finds():
    folders = [Path(seedrace.__file__).parent / "sweeps", Path(ast.__file__).parent / "asyncio"]
    for file in (file for folder in folders for file in folder.glob("*.py")):
        expected = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                expected |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                expected.add("." * node.level + (node.module or ""))
        assert expected <= {name for name, _ in imports_in(file.read_text())}, file


CASES = {
    "imports of every form": (
        "python train.py",
        {
            "train.py": "\ufeffimport a, b as c\r\nimport os; from pkg import (  # why\n x,\n y as z)\n"
            "# import unused\ndef f():\n    import lazy\nfrom space.inner \\\n import w\n",
            **dict.fromkeys(["a.py", "b.py", "lazy.py", "pkg/__init__.py", "pkg/y.py", "pkg/z.py"], ""),
            "pkg/x.py": "from . import z\nfrom ..a import b",
            "space/inner.py": "",
        },
    ),
    "a module": ("python -m pkg", {"pkg/__init__.py": "", "pkg/__main__.py": "import a", "a.py": ""}),
    "a launcher": ("python -m torch.distributed.run src/t.py", {"src/t.py": "import a", "src/a.py": ""}),
    "a shell script": (
        "bash run.sh",
        {
            "run.sh": '# unused.py\npython "$(dirname "$0")/t.py" --config=c.yaml\ncd src; python -m m',
            **dict.fromkeys(["c.yaml", "src/m.py", "a.py"], ""),
            "t.py": "import a",
        },
    ),
    "a shell's line": ("bash -c 'python t.py'", {"t.py": "import a", "a.py": ""}),
    "an import by name": (
        "python t.py --algo ppo",
        {"t.py": 'import_module(f"algos.{args.algo}")\nimport_module("a")', "algos/ppo.py": "", "a.py": ""},
    ),
    "a path that the script adds": (
        "python scripts/t.py",
        {"scripts/t.py": 'sys.path.insert(0, ROOT / "lib")\nimport a', "lib/a.py": ""},
    ),
    "PYTHONPATH": ("PYTHONPATH=./lib python t.py", {"t.py": "import a", "lib/a.py": ""}),
    "named files": (
        "python t.py --config=c.yaml ../start.pt --save unused.pt",
        {
            "t.py": "",
            "c.yaml": "_target_: nets.Mlp\nbase: d.yaml",
            "d.yaml": "",
            "nets.py": "class Mlp: ...",
            "../start.pt": b"\0",
        },
    ),
    "Hydra": ("python t.py", {"t.py": '@hydra.main(config_path="conf")', "conf/net/a.yaml": "a: 1"}),
    "an entry point": (
        "python t.py",
        {"t.py": "import e", "e/__init__.py": 'register(entry_point=f"{__name__}.w:W")', "e/w.py": ""},
    ),
}


@pytest.mark.parametrize(("command", "files"), CASES.values(), ids=CASES)
def test_a_commands_files_are_found_and_no_others(project, command, files):
    project({"unused.py": "", "algos/sac.py": "", "notes.yaml": "a: 1"})
    assert code_of(project(files), command=command).digests.keys() == files.keys()


def test_params_name_files_and_modules(project):
    files = {"t.py": "", "envs.py": "", "a.csv": "1", "tasks/b.yaml": "", "tasks/c.yaml": ""}
    base = project(files | {"tasks/d.yaml": "", "empty.log": ""})
    keys = {"params": {"env": "envs:make", "data": ["a.csv"], "log": "empty.log", "long": "x" * 999}}
    points = [{"task": "b"}, {"task": "c"}]
    assert (
        code_of(base, points, command="python t.py tasks/{task}.yaml", **keys).digests.keys() == files.keys()
    )
    assert code_of(base, trainer="t:train", **keys).digests.keys() == {"t.py", "envs.py", "a.csv"}
    assert code_of(base, trainer="grpo").digests == {}


SECRETS = {
    "t.py": 'API_KEY = "plantedone"\nos.environ["HF_TOKEN"] = "plantedtwo"\n'
    'wandb.login(\n"planted0123456789abcdef")\n'
    'URL = "https://me:planted@host"\nrate = 0.5\n',
    "c.json": '{"password": "plantedthree", "rate": 0.25}',
    "c.yaml": "api_key: plantedfour\nrate: 1",
    "run.sh": "export HF_TOKEN=plantedfive\npython t.py --api-key plantedsix",
    ".env": "A=planted",
    "wandb.txt": "planted",
    "netrc": "machine host login me password planted",
    "id": "-----BEGIN PRIVATE KEY-----\nplanted",
    "state.pkl": b"\0planted",
}


def test_the_copy_holds_the_code_and_no_secret(project, tmp_path):
    code = code_of(project(SECRETS), command=f"python {' '.join(SECRETS)}")
    assert code.digests.keys() == SECRETS.keys()
    local = Store(tmp_path)
    write_copy(local, code, 1)
    copies = {file.name: file.read_bytes() for file in (tmp_path / "code-copy/1").iterdir()}
    assert b"rate = 0.5" in copies["t.py"] and b'"rate": 0.25' in copies["c.json"]
    assert b"planted" not in b"".join(copies.values())
    with stand_in_bucket() as bucket:
        write_copy(Store(bucket.uri), code, 1)
        archive = zipfile.ZipFile(io.BytesIO(Store(bucket.uri).read("code-copy/1.zip")))
    assert {name: archive.read(name) for name in archive.namelist()} == copies


CELLS = """
import dataclasses, functools, logging, numpy, pydantic, helper
OFFSET, UNUSED, NAMES, WEIGHTS, LOG = 1, 1, {"a", "b", "c"}, numpy.ones(3), logging.getLogger("a")
@dataclasses.dataclass
class Box: size: int = 1
def scale(x, factor=1): return x * factor
class Trainer:
    class Params(pydantic.BaseModel): rate: float = 1
    def step(self):
        import lazy
        return {"r": scale(OFFSET) + WEIGHTS.sum() + len(NAMES) + Box().size + helper.x, "log": LOG}
"""
DIGESTS = """
import json, sys
from pathlib import Path
from seedrace.config.sweep import Sweep
from seedrace.fingerprint.code import Code
for cells in sys.argv[1:]:
    exec(cells)
    print(Code.of(Sweep(name="a", trainer="__main__:Trainer", iterations=1), [{}], Path()).digests)
"""


def test_a_notebooks_trainer_is_what_it_does_and_refers_to(project):
    project({"helper.py": "x = 1", "lazy.py": ""})
    edits = {
        "OFFSET": ("= 1, 1,", "= 2, 1,"),
        "WEIGHTS": ("ones", "zeros"),
        "Box": ("int = 1", "int = 2"),
        "scale": ("factor=1", "factor=2"),
        "Trainer": ("float = 1", "float = 2"),
    }
    harmless = "\n# Moved down.\n" + CELLS.replace("= 1, 1,", "= 1, 2,")

    def digests(*versions):
        printed = subprocess.check_output([sys.executable, "-c", DIGESTS, *versions], text=True)
        return list(map(ast.literal_eval, printed.splitlines()))

    (first,) = digests(CELLS)
    same, *edited = digests(harmless, *(CELLS.replace(*edit) for edit in edits.values()))
    assert same == first and {"helper.py", "lazy.py"} < first.keys()
    changed = [[name for name in first if each[name] != first[name]] for each in edited]
    assert changed == [[f"'{name}' in __main__"] for name in edits]
