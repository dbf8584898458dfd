"""A folder that a real sweep wrote in format 1. It must open in every later release: never write it again."""

from pathlib import Path

import pytest

import seedrace
from seedrace.policies.actions import Choice, evaluate
from seedrace.storage.store import Store

FOLDER = Path(__file__).parent / "format-1/finished"


def test_its_result_opens_whole():
    result = seedrace.load(FOLDER)
    assert (result.state, result.leader, result.verdict) == ("finished", "c00", "undecided")
    assert [config.state for config in result.configs] == ["finished"] * 2 + ["out"] * 5
    assert result.configs[0].score == pytest.approx((5 / 6 + 1) / 2, abs=0.02)
    assert result.config("c02").runs[1].failure == "exception: ValueError: the robot fell over"


def test_its_checkpoints_load():
    evaluation = evaluate(Choice(Store(FOLDER), None), sets=1, device="cpu")
    assert evaluation["metrics"]["score"]["mean"] == pytest.approx(2, abs=0.02)


def test_a_sweep_stopped_half_way_opens_and_evaluates():
    folder = FOLDER.with_name("halfway")
    result = seedrace.load(folder)
    assert (result.state, result.config("c01").cut_at) == ("stopped", 4)
    assert [(run.state, run.iterations) for run in result.config("c02").runs] == [
        ("pending", 4),
        ("pending", 1),
    ]
    evaluation = evaluate(Choice(Store(folder), "c02-s0"), sets=1, device="cpu")
    assert evaluation["metrics"]["score"]["mean"] == pytest.approx(3 * 4 / 8 + 1, abs=0.03)


def test_an_exports_sweep_file_still_describes_its_config():
    planned = seedrace.check(FOLDER.with_name("export") / "sweep.yaml")
    assert (planned["sweep"]["params"]["quality"], planned["sweep"]["seeds"]) == (5, [3])


def test_compare_gives_a_sweep_the_verdict_of_its_report():
    compared, result = seedrace.compare(FOLDER), seedrace.load(FOLDER)
    assert (compared.explanation, compared.configs) == (result.explanation, result.configs)
