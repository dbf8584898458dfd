import functools
import sys

import cloudpickle
import pytest

from seedrace import InputError, RunContext
from seedrace.trainers import registry
from seedrace.trainers.registry import find_trainer, register, unimportable, with_named_trainer
from toys import Toy


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    "source",
    [
        "import sys; sys.exit(0)",
        "raise SystemExit('no GPU')",
        "import argparse; argparse.ArgumentParser().parse_args(['check'])",
        "import argparse; argparse.ArgumentParser().parse_args(['--help'])",
    ],
)
def test_a_module_that_exits_as_it_is_imported_is_refused(tmp_path, source):
    (tmp_path / "exits.py").write_text(source)
    with pytest.raises(InputError, match=r"Importing 'exits' failed: it exits.*'command:'"):
        find_trainer("exits:T", tmp_path)


class SavesOnly:
    def step(self): ...
    def save(self, folder): ...


async def awaited(params, run): ...


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        (SavesOnly, "has save and no load"),
        (SavesOnly(), "is an instance"),
        (dict, "needs the method step"),
        (lambda config: None, r"takes \(params, run\)"),
        (awaited, "is async"),
        ("math:pi", "is not a trainer"),
        ("__main__:Gone", "cannot be imported here"),
        ("toys:make.<locals>.train", "cannot be imported here"),
    ],
)
def test_what_cannot_train_is_refused(trainer, message):
    with pytest.raises(InputError, match=message):
        find_trainer(trainer)


def test_an_importable_class_goes_by_its_path():
    assert with_named_trainer({"trainer": Toy}) == {"trainer": "toys:Toy"}
    assert unimportable("toys:Toy") is None


def scaled(params, run, scale):
    yield {"score": scale}


@pytest.mark.parametrize("where", ["closure", "partial", "cell", "cell, by its path"])
def test_what_a_worker_cannot_import_is_sent_to_it(where, monkeypatch, tmp_path):
    scale = 3

    def train(params, run):
        yield {"score": scale}

    given = functools.partial(scaled, scale=3) if where == "partial" else train
    with monkeypatch.context() as driver:
        if where.startswith("cell"):
            train.__module__, train.__qualname__ = "__main__", "train"
            driver.setattr(sys.modules["__main__"], "train", train, raising=False)
        name = with_named_trainer({"trainer": "__main__:train" if "path" in where else given})["trainer"]
        sent = cloudpickle.dumps(unimportable(name))
    registry._registered.clear()
    register(name, cloudpickle.loads(sent))
    assert find_trainer(name)({}, RunContext(seed=0, iterations=1, folder=tmp_path)).step() == {"score": 3}
