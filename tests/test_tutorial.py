"""The tutorial, followed as it is written."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.support.sweeping import LOCAL, seedrace

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, flags=re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_leads_from_a_script_to_its_best_model(tmp_path):
    for text in (*blocks("python"), *blocks("yaml")):
        (tmp_path / text.split()[1]).write_text(text)
    printed = {}
    for line in "".join(blocks("sh")).splitlines():
        _, *arguments = shlex.split(line, comments=True)
        printed[arguments[0]] = seedrace(*arguments, cwd=tmp_path, program=LOCAL).stdout

    shown = blocks("text")[0].partition("Note:")[0]
    assert without_folders(shown) in without_folders(printed["check"])
    assert "ars, by return (higher is better)" in printed["run"]
    result = json.loads(seedrace("report", "sweeps/ars", "--json", cwd=tmp_path).stdout)
    assert result["compute"]["iterations"] <= 24 * 10
    policy = json.loads((tmp_path / "best/policy.json").read_text())
    assert policy["run"].startswith(result["leader"]) and policy["score"] > 150
    assert np.load(tmp_path / "best/policy.npy").any()
    assert "Warning" not in seedrace("check", "best/sweep.yaml", cwd=tmp_path).stdout


def without_folders(text):
    return re.sub(r"/\S*/", "", text)
