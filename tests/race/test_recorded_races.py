"""A change that is not meant to alter the race must leave these decisions as they were recorded."""

import json

import pytest

from tests.race.recorded_races import KINDS, RECORD, SIZES, decisions


@pytest.mark.parametrize("kind", KINDS)
def test_replay_decides_as_recorded(kind):
    assert [decisions(kind, *size) for size in SIZES] == json.loads(RECORD.read_text())[kind]
