import random
from pathlib import PurePath

import pytest

from seedrace import Diverged, SeedraceError
from seedrace.race import runs
from seedrace.trainers.command.curve import Curve, stops_early


def logged(steps, tag="r", file=None):
    return [(tag, step, float(step), file and PurePath(file)) for step in steps]


def values_of(points, steps=100, iterations=10, offset=0):
    """The metric by iteration, read as the trainer reads it while the script runs."""
    curve, taken = Curve("r", steps, iterations, offset), []
    for point in points:
        curve.add([point])
        while curve.slices.is_complete():
            taken.append(curve.slices.take())
    curve.check_end()
    taken += [curve.slices.take() for _ in range(iterations - len(taken))]
    return {index: means["r"] for index, means in enumerate(taken, 1) if "r" in means}


def race_score(values):
    curve = runs.Curve()
    for iteration, value in values.items():
        curve.add(iteration, value)
    return curve.score()


def score(points, **how):
    return race_score(values_of(points, **how))


WHOLE = range(1, 101)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (logged(range(1, 56)) + logged(range(4, 221, 4), "fps"), "ended at step 55 of 100"),
        (logged(range(1, 81)), "ended at step 80 of 100"),
        (logged(range(50, 76)), "ended at step 75 of 100"),
        (logged([1, 60]), "ended at step 60 of 100"),
        (logged(WHOLE) + logged(WHOLE), "went back from 100 to 1"),
        (logged(range(1, 31)) + logged(WHOLE), "went back from 30 to 1"),
        (logged(WHOLE, file="a/1") + logged(WHOLE, file="a/2"), "same steps: a/1 and a/2"),
        (logged(WHOLE, file="a/eval/1") + logged([100], file="b/eval/1"), "Give each its own tag"),
        (logged(range(81, 181)), "'first_step: 80'"),
        (logged(range(21, 121)), "'first_step: 20'"),
        (logged(range(5005, 5101, 5)), "'first_step: 5000'"),
        (logged(range(1, 201)), "up to step 200"),
        (logged(range(1, 131)), "up to step 130"),
        (logged(range(1, 131)) + logged(range(10, 131, 10), "loss"), "up to step 130"),
        (logged(range(1, 131)) + logged([130], "final"), "up to step 130"),
    ],
)
def test_a_curve_that_hides_the_end_of_its_training_has_no_score(points, message):
    with pytest.raises(SeedraceError, match=message):
        score(points)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        (logged(WHOLE), 85.5),
        (logged([100]), 100),
        (logged([40, 80]), 80),
        (logged(range(1, 110)), 85.5),
        (logged(range(1, 129)) + logged([64, 128], "loss"), 85.5),
        (logged(range(1, 51), file="a/1") + logged(range(51, 101), file="a/2"), 85.5),
        (logged(WHOLE) + logged(WHOLE, file="a/1"), pytest.approx(85.5, abs=0.5)),
        (logged([2, 1, *range(3, 101)]), 85.5),
        ([("r", step, None if step % 25 else float(step), None) for step in range(1, 105)], 87.5),
    ],
)
def test_a_sound_curve_is_scored_on_its_end(points, expected):
    assert score(points) == expected


def test_a_metric_that_turns_null_has_diverged():
    with pytest.raises(Diverged, match="r was null after step 60"):
        score([("r", step, 1.0 if step <= 60 else None, None) for step in WHOLE])


def test_an_endless_script_is_not_waited_for():
    with pytest.raises(SeedraceError, match="up to step 1,001"):
        Curve("r", 100, 10).add(logged(range(1, 1002)))


def test_steps_count_from_the_offset():
    assert score(logged(range(801, 901)), offset=800) == 885.5
    with pytest.raises(SeedraceError, match="at step 1, before step 800"):
        score(logged(WHOLE), offset=800)


STEPS, ITERATIONS, WIDEST_GAP = 1000, 50, 250


def any_script(rng):
    """(its points, its first_step, its length). Each value of `r` is the steps trained by then."""

    def sometimes(odd, usual):
        return odd if rng.random() < 0.25 else usual

    length = sometimes(rng.randint(100, 3000), STEPS)
    every = rng.choice([7, 20, 64, WIDEST_GAP])
    start = sometimes(rng.randint(100, 3000), 0)
    restart = sometimes(rng.randint(1, length), length)
    first, last = sometimes(rng.randint(0, length), 0), sometimes(rng.randint(0, length), length)
    null, file = rng.random() < 0.5, rng.choice([None, PurePath("a/1")])
    points = []
    for done in range(every, length + 1, every):
        step = start + (done if done <= restart else done - restart)
        points.append(("frames", 4 * done, 0.0, file))
        if first <= done <= last:
            points.append(("r", step, float(done), file))
        elif null:
            points.append(("r", step, None, file))
    # An unstated start and a metric that stops can cancel out, into the very log of a sound script.
    return points, rng.choice([0, start]) if last == length else start, length


def test_whatever_a_script_logs_its_score_is_that_of_the_end_of_its_training_or_it_has_none():
    rng, scored = random.Random(0), 0
    for _ in range(600):
        points, offset, length = any_script(rng)
        try:
            values = values_of(points, STEPS, ITERATIONS, offset)
        except SeedraceError:
            continue
        if values and not stops_early(list(values), ITERATIONS):
            scored += 1
            assert race_score(values) >= 0.7 * min(length, STEPS)
            # One that trains on past `steps` is scored there, but only if that is near its end.
            trained = max(value for tag, _, value, _ in points if tag == "r" and value)
            assert max(values.values()) + WIDEST_GAP >= 0.7 * trained
    assert scored > 150
