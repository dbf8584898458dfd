import json
import math

import pytest

from seedrace.errors import InputError
from seedrace.race.events import Noted
from seedrace.results.summary import summarise
from seedrace.storage.store import Store
from seedrace.sweeps.reports import write_report
from tests.support.raced import race
from tests.support.sessions import InProcess

GRID = {"lr": {"grid": [0.0001, 0.001, 0.1]}}


@pytest.mark.parametrize("size", [1e176, 1.7e308, 1e-200])
def test_scores_of_any_size_give_real_figures(size):
    result, _ = race(lambda params, seed, _: size * (params["lr"] * 5 - seed / 10), search=GRID, seeds=3)
    figures = [result.evidence.most_behind, result.evidence.seed_sd, *result.configs[-1].interval]
    assert all(math.isfinite(figure) for figure in figures) and " - " not in " ".join(result.explanation)
    if size < 1e300:  # The same as for scores near 1.
        assert (result.verdict, result.evidence.seed_sd / size) == ("winner", pytest.approx(0.1))
    assert json.loads(result.model_dump_json())["evidence"]["seed_sd"] is not None


def test_seeds_that_give_identical_curves_are_warned_of_at_once():
    def unseeded(params, seed, share):
        return params["lr"] * share

    result, _ = race(unseeded, search={"lr": {"grid": [1, 2]}}, until=12, state="running")
    assert "identical curves" in result.warnings[0] and "run.seed" in result.warnings[0]
    assert not race(search=GRID)[0].warnings


class TwoMetrics:
    metric, mode = "speed", "max"

    def __init__(self, params, run):
        self.x, self.seed = params["x"], run.seed

    def step(self):
        return {"speed": self.x + self.seed / 100, "wear": self.x - self.seed / 100, "x": 0}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    keys = {"trainer": TwoMetrics, "iterations": 4, "search": {"x": {"grid": [1, 2, 3]}}}
    session = InProcess(tmp_path_factory.mktemp("sweep"), across={"env": ["<a>"]}, **keys)
    return session.run(), session.store


def test_a_report_on_another_metric_has_its_own_leader_and_page(live):
    raced, store = live
    result, _ = write_report(store, csv=False, metric="wear", mode="min")
    assert (raced.leader, result.leader, result.verdict, result.metric) == ("c02", "c00", "winner", "wear")
    assert "steered by speed" in result.explanation[-1]
    assert store.read("report-wear-min.html") and store.read("report.html") is None
    with pytest.raises(InputError, match="Did you mean 'wear'"):
        write_report(store, csv=False, metric="waer")
    with pytest.raises(InputError, match="--mode max or --mode min"):
        write_report(store, csv=False, metric="wear")


def test_runs_and_curves_are_tables(live):
    runs, curves = live[0].runs_table(), live[0].curves_table()
    assert runs.loc[1, ["run", "x", "env", "last.speed"]].tolist() == ["c02-s1-t0", 3, "<a>", 3.01]
    assert len(curves) == 4 * len(runs) == live[0].compute.iterations
    assert curves.loc[5, ["run", "iteration", "wear", "params.x"]].tolist() == ["c00-s1-t0", 2, 0.99, 1]


def test_a_notebook_shows_the_verdict_and_the_ranking_with_users_text_as_text():
    page = race(search=GRID | {"note": {"grid": ["<b>"]}})[0]._repr_html_()
    assert (
        page.startswith("<p><b>Winner: c01 (lr=0.001, note=&lt;b&gt;)") and page.count("<td>&lt;b&gt;") == 3
    )


def test_a_warning_of_both_the_plan_and_a_run_is_given_once():
    _, record = race(search=GRID)
    record.header.warnings.append("Rewards are rescaled.")
    record.apply(Noted((0, 0), 1, "warning", "Rewards are rescaled."))
    assert summarise(record, Store("/sweeps/demo")).warnings == ["Rewards are rescaled."]
