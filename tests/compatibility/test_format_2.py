"""Folders that cb0d3e1 wrote, with what it said of them. They must open in every later release."""

import json
import shutil
from pathlib import Path

import pytest

import seedrace
from seedrace.policies.actions import Choice, evaluate
from seedrace.storage.header import read_header
from seedrace.storage.store import Store
from seedrace.trainers.grpo.cli import rollouts

FOLDER = Path(__file__).parent / "format-2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_keeps_its_scores_and_its_verdict(name):
    result, then = seedrace.load(FOLDER / name), EXPECTED[name]
    assert (result.state, result.leader, result.verdict) == (then["state"], then["leader"], then["verdict"])
    assert {config.id: config.score for config in result.configs} == pytest.approx(then["scores"])
    assert result.evidence.most_behind == pytest.approx(then["most_behind"])


def test_a_sweep_stopped_half_way_resumes_and_becomes_the_newest_format(tmp_path, local):
    folder = shutil.copytree(FOLDER / "halfway", tmp_path / "halfway")
    before = seedrace.load(folder).curves_table()
    result = seedrace.run(EXPECTED["halfway"]["sweep"] | {"tracking": False}, folder, progress=False)
    assert result.config(result.leader).params["quality"] == max(c.params["quality"] for c in result.configs)
    assert len(result.curves_table().merge(before)) == len(before)
    header = read_header(Store(folder))
    assert (result.state, header.format, header.scores_by_count) == ("finished", 3, True)


def test_a_settled_sweep_is_left_as_it_is_by_another_run(tmp_path, local):
    folder = shutil.copytree(FOLDER / "settled", tmp_path / "settled")
    result = seedrace.run(EXPECTED["settled"]["sweep"] | {"tracking": False}, folder, progress=False)
    assert (result.verdict, result.compute) == ("good enough", seedrace.load(FOLDER / "settled").compute)


@pytest.mark.slow
def test_grpos_checkpoint_evaluates_and_its_rollouts_open():
    evaluation = evaluate(Choice(Store(FOLDER / "grpo"), None), sets=1, device="cpu")
    assert evaluation["metrics"]["eval/return"]["mean"] < 0
    summary = rollouts(FOLDER / "grpo", verify=True).document
    assert (summary["episodes"], summary["groups"], summary["without_digest"]) == (4, 2, 0)
