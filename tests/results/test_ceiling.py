from pathlib import Path

import pytest

from seedrace.race.rank import standings
from seedrace.results.ceiling import ceiling, ceiling_warnings
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store

STORED = Path(__file__).parents[1] / "compatibility/format-1"


@pytest.mark.parametrize(
    ("windows", "is_rate", "limit"),
    [
        ([[1, 0.99], [0.995, 0.995]], True, 1),
        ([[99.5, 100]], True, 100),
        ([[1, 1], [1, 0.9]], True, None),
        ([[1, 0.99], [0.995, 0.995]], False, None),
        ([[500, 500, 480], [500, 470, 500]], False, 500),
        ([[500, 500, 500], [500, 470, 480]], False, None),
        ([[0, 0], [0, 0]], False, None),  # Another config did better, so this is no ceiling.
        ([[500, 500]], False, None),  # One run's plateau says nothing of the metric.
    ],
)
def test_a_ceiling_is_a_limit_that_every_finalist_sits_at(windows, is_rate, limit):
    assert ceiling([[0, 0.5], *windows], windows, is_rate=is_rate) == limit


def test_a_sweep_ranked_by_a_saturated_rate_is_warned_of():
    def warned(name):
        record = read_state(Store(STORED / name))
        return list(ceiling_warnings(record, standings(record).finalists))

    assert ["ceiling of Metrics/success_rate (1)" in warning for warning in warned("isaaclab_ppo")] == [True]
    assert warned("finished") == []
