import io
import math

from seedrace.report.live import Display
from tests.support.raced import race


def printed(*results):
    stream = io.StringIO()
    with Display(stream) as display:
        for result in results:
            display.update(result)
    return [line for line in stream.getvalue().splitlines() if line.startswith("Warning")]


def test_two_warnings_that_begin_alike_are_both_shown_once():
    result, _ = race()
    result.warnings = [
        f"{'The command never gets this param, ' * 3}params.{key}" for key in ("batch", "beta")
    ]
    assert printed(result, result) == [f"Warning: {text}" for text in result.warnings]


def test_a_warning_whose_count_grows_is_shown_once():
    def after(ticks):
        grid = {"x": {"grid": [1, 2, 3, 4]}}
        return race(lambda *_: math.nan, search=grid, seeds=1, workers=1, until=ticks, state="running")[0]

    assert after(1).warnings != after(2).warnings
    assert printed(after(1), after(2)) == [f"Warning: {after(1).warnings[0]}"]
