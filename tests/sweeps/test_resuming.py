import json

import pytest

from seedrace import InputError
from tests.support.sessions import InProcess

AS_TEXT = {"params": {"clip": "None", "net": {"hidden": "(64, 64)"}}, "search": {"kl": {"grid": ["None", 1]}}}
AS_PYTHON = {"params": {"clip": None, "net": {"hidden": [64, 64]}}, "search": {"kl": {"grid": [None, 1]}}}


def counts_text(params, run):
    return {
        "texts": sum(
            isinstance(each, str) for each in (params["clip"], params["net"]["hidden"], params["kl"])
        )
    }


def opened(folder, keys):
    return InProcess(folder, trainer=counts_text, iterations=1, seeds=2, metric="texts", mode="max", **keys)


def begin(folder, version):
    session = opened(folder, AS_TEXT)
    session.train(session.suggest())
    if version == 1:
        header = json.loads((folder / "sweep.json").read_text())
        del header["reads_python"]
        (folder / "sweep.json").write_text(json.dumps(header))


def test_a_sweep_that_read_none_and_tuples_as_text_goes_on_so(tmp_path):
    begin(tmp_path, version=1)
    session = opened(tmp_path, AS_PYTHON)
    session.train(session.suggest())
    result = opened(tmp_path, AS_PYTHON).run()
    assert [[run.score for run in config.runs] for config in result.configs] == [[3, 3], [2, 2]]


@pytest.mark.parametrize(
    ("version", "params"), [(2, AS_PYTHON["params"]), (1, {"clip": None, "net": {"hidden": [64, 32]}})]
)
def test_a_real_change_from_text_is_still_a_different_sweep(tmp_path, version, params):
    begin(tmp_path, version)
    with pytest.raises(InputError, match=r"different sweep(?s:.*)params\.net\.hidden"):
        opened(tmp_path, AS_TEXT | {"params": params})
