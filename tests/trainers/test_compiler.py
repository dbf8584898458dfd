import shutil
import sysconfig

import pytest

from seedrace.trainers.compiler import compiler_problem

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


@pytest.fixture(autouse=True)
def no_chosen_compiler(monkeypatch):
    monkeypatch.delenv("CC", raising=False)


@needs_gcc
def test_the_headers_decide_where_there_is_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    assert "-dev`" in compiler_problem()
    (tmp_path / "Python.h").touch()
    assert compiler_problem() is None


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install gcc" in compiler_problem()
    monkeypatch.setenv("CC", "no-such-cc")
    assert "no-such-cc cannot be run" in compiler_problem()
