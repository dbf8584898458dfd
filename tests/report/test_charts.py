import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedrace.race.runs import Curve, Span
from seedrace.report.charts.colours import tones_of
from seedrace.report.charts.curves import band_of, curves_chart
from seedrace.report.charts.params import params_chart
from seedrace.report.charts.scales import Scale
from seedrace.report.charts.timeline import timeline_chart
from tests.support.raced import race


def curve(*values):
    made = Curve()
    for iteration, value in enumerate(values, 1):
        made.add(iteration, value)
    return made


def curves_of(result, record):
    return curves_chart(result, record, tones_of(result))


@pytest.mark.parametrize(
    ("scale", "labels"),
    [
        (Scale(-0.25, 0.31), ["-0.2", "-0.1", "0", "0.1", "0.2", "0.3"]),
        (Scale(0, 50_000), ["0", "10k", "20k", "30k", "40k", "50k"]),
        (Scale(1000.001, 1000.039), ["1000.01", "1000.02", "1000.03"]),
        (Scale(5e-6, 0.02, log=True), ["1e-5", "1e-4", "0.001", "0.01"]),
        (Scale(0.9, 11, log=True), ["1", "2", "5", "10"]),
    ],
)
def test_ticks_are_round_numbers(scale, labels):
    assert [tick.label for tick in scale.ticks()] == labels


def test_whole_ticks_have_no_fractions_however_few_they_are():
    assert [tick.label for tick in Scale(0.5, 2.5).ticks(12, whole=True)] == ["1", "2"]
    assert [tick.label for tick in Scale(0, 1).ticks(8, whole=True)] == ["0", "1"]


@given(st.lists(st.floats()), st.lists(st.floats()))
def test_any_values_give_an_axis(core, others):
    scale = Scale.focused(core, others)
    ticks = scale.ticks()
    assert len({tick.label for tick in ticks}) == len(ticks) >= 2
    assert all(value in scale for value in core if abs(value) < 1e150)


def test_an_outlier_does_not_stretch_the_axis():
    scale = Scale.focused([9, 10], [5, 6, 7, 8, 9, -1e6])
    assert (5 in scale, -1e6 in scale, scale(-1e6)) == (True, False, 0)


def test_a_band_is_the_mean_and_standard_error_of_the_seeds_that_got_there():
    band = band_of([curve(0, 2, 5, 7), curve(1, 1), curve(3, 5)], sign=-1, width=2)
    # The first stretch has 1, 1 and 4: a variance of 3, and so a standard error of 1.
    assert (list(band.iterations), list(band.mean)) == ([1.5, 3.5], [-2, -6])
    assert [*band.low, *band.high] == pytest.approx([-3, -6, -1, -6])


@pytest.mark.parametrize("mode", ["max", "min"])
def test_curves_are_drawn_in_the_metrics_own_sign(mode):
    chart = curves_of(*race(lambda params, seed, share: 10 * share, mode=mode))
    assert chart.lines[0].end == (100, chart.y(10))
    assert chart.y(10) < chart.y(1)


def test_a_dropped_config_ends_at_its_rung():
    result, record = race(search={"lr": {"loguniform": [1e-5, 1e-1]}}, samples=16)
    dropped = {
        line.config_id: line.end[0] for line in curves_of(result, record).lines if line.fate == "dropped"
    }
    assert dropped
    assert dropped == {config.id: 50 for config in result.configs if config.state == "cut"}


def test_the_seeds_of_an_out_config_are_not_averaged():
    chart = curves_of(*race(lambda _, seed, share: math.nan if seed and share > 0.5 else seed, seeds=2))
    assert {(line.fate, line.end) for line in chart.lines} == {
        ("", (100, chart.y(0))),
        ("broken", (50, chart.y(1))),
    }


def test_provisional_values_lead_into_the_line_and_marks_are_drawn_once():
    chart = curves_of(*race(warm_up=3, marks={7: "Harder terrain."}))
    (line,), (mark,) = chart.lines, chart.marks
    assert line.warm_up.startswith("M100 ")
    assert line.path.startswith("M400 ")
    assert (mark.at, mark.text) == (70, "Harder terrain.")


def test_a_long_curve_is_thinned():
    assert len(curves_of(*race(lambda *_: 1.0, iterations=1600, seeds=1)).lines[0].path.split()) == 2 * 160


def test_each_kind_of_param_gets_its_axis():
    search = {
        "lr": {"loguniform": [1e-4, 1e-2]},
        "n": {"grid": [64, 8]},
        "net": {"choice": [[512] * 9, [8]]},
    }
    result, record = race(search=search, samples=4, seeds=1)
    lr, n, net = params_chart(result, record.sweep.axes).panels
    assert (lr.log, [tick.label for tick in lr.ticks]) == (True, ["1e-4", "0.001", "0.01"])
    assert [tick.label for tick in n.ticks] == ["8", "64"]
    assert all((x < 50) == (config.params["n"] == 8) for config, x in n.points)
    assert (len(n.links), net.legend[1]) == (4, "[8]")


@pytest.mark.parametrize(("grid", "edge"), [([1e-5, 1e-4, 1e-3], "largest"), ([1e-4, 1e-3, 1e-2], "")])
def test_a_leader_at_the_edge_of_a_grid_is_pointed_out(grid, edge):
    result, record = race(search={"lr": {"grid": grid}})
    assert params_chart(result, record.sweep.axes).panels[0].edge == edge


def test_runs_that_overlap_get_lanes_and_a_night_is_left_out():
    _, record = race(seeds=3)
    for index, (start, end) in enumerate([(0, 60), (30, 50), (40_000, 40_040)]):
        record.run(0, index).spans = [Span("gpu", start, end)]
    timeline = timeline_chart(record)
    bars = [(bar.lane, bar.x, bar.width) for bar in timeline.devices[0].bars]
    assert (bars, timeline.pauses, timeline.seconds) == ([(0, 0, 60), (1, 30, 20), (0, 60, 40)], [60], 100)
