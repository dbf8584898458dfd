import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedrace.trainers.command.slices import Slices


def add(slices, points):
    for point in points:
        slices.add(*point)


def means(points, steps, iterations):
    """As they come when every point is read on its own, which must equal reading them all at once."""
    live, whole, found = Slices(steps, iterations, "r"), Slices(steps, iterations, "r"), []
    for point in points:
        live.add(*point)
        while live.is_complete():
            found.append(live.take())
    found += [live.take() for _ in range(iterations - len(found))]
    add(whole, points)
    assert found == [whole.take() for _ in range(iterations)]
    return found


def logged(steps, tag="r"):
    return [(tag, step, float(step)) for step in steps]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (range(1, 13), [2.5, 6.5, 10.5]),
        (range(12), [1.5, 5.5, 9.5]),
        (range(13), [1.5, 5.5, 10]),
        ([4, 8, 12], [4, 8, 12]),
        ([2, 2, 3, 11], [7 / 3, None, 11]),
        ([7, 14], [None, 7, 14]),
        ([5, 10, 15], [None, 5, 10]),
        ([0.5, 4.5, 8.5], [0.5, 4.5, 8.5]),
    ],
)
def test_an_iteration_is_the_mean_over_its_slice(steps, expected):
    assert [each.get("r") for each in means(logged(steps), 12, 3)] == expected


def test_a_metric_that_starts_late_counts_from_zero_as_the_others_do():
    points = sorted(logged(range(3), "loss") + logged([1, 2]), key=lambda point: point[1])
    assert means(points, 3, 3) == [{"loss": 0}, {"loss": 1, "r": 1}, {"loss": 2, "r": 2}]


def test_a_constant_at_step_zero_does_not_move_the_slices():
    assert means(logged([0], "size") + logged([1, 2]), 2, 2) == [{"size": 0, "r": 1}, {"r": 2}]


def test_a_tag_on_another_axis_does_not_end_an_iteration():
    slices = Slices(100, 2, "r")
    add(slices, [("r", 10, 1.0), ("r/frames", 40_000, 1.0)])
    assert not slices.is_complete()


def test_a_late_point_stands_in_only_where_a_slice_has_none():
    slices = Slices(3, 3, "r")
    add(slices, logged([1, 2, 3]))
    slices.take()
    add(slices, [("late", 1, 10.0), ("both", 1, 10.0), ("both", 2, 20.0)])
    assert slices.take() == {"r": 2, "late": 10, "both": 20}


def test_a_late_point_of_the_metric_is_not_scored_as_a_later_one():
    slices = Slices(3, 3, "r")
    add(slices, logged([1, 3]))
    slices.take()
    slices.add("r", 1, 10.0)
    assert slices.take() == {}


def test_nan_counts_only_after_a_finite_value():
    slices = Slices(4, 2, "r")
    add(slices, [("r", 1, math.nan), ("r", 2, 5.0), ("r", 3, 5.0), ("r", 4, math.nan)])
    assert slices.take() == {"r": 5}
    assert math.isnan(slices.take()["r"])


@given(st.data(), st.integers(1, 300))
def test_slices_match_their_definition(data, steps):
    iterations = data.draw(st.integers(1, steps))
    at = sorted(data.draw(st.lists(st.integers(1, steps), max_size=40)))
    inside = [[s for s in at if k * steps < s * iterations <= (k + 1) * steps] for k in range(iterations)]
    expected = [{"r": sum(each) / len(each)} if each else {} for each in inside]
    assert means(logged(at), steps, iterations) == expected
