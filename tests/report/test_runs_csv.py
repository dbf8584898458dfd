import csv
import io
import math

import pytest

from seedrace.report.spreadsheet import runs_csv
from tests.support.comparing import compare_runs
from tests.support.raced import learning, race


def rows_of(result):
    return list(csv.DictReader(io.StringIO(runs_csv(result))))


def read_back(result, folder, by):
    (folder / "runs.csv").write_text(runs_csv(result), encoding="utf-8-sig")
    return compare_runs(folder / "runs.csv", by, "score", result.mode)


def test_a_row_per_run_with_negative_numbers_as_numbers():
    result, _ = race(
        lambda params, seed, _: params["bias"] - seed, search={"bias": {"grid": [-9, -1]}}, seeds=2
    )
    columns = ("config", "run", "seed", "state", "score", "bias", "iterations", "last.loss")
    assert [[row[name] for name in columns] for row in rows_of(result)] == [
        ["c01", "c01-s0", "0", "finished", "-1.0", "-1", "10", "-0.5"],
        ["c01", "c01-s1", "1", "finished", "-2.0", "-1", "10", "-0.5"],
        ["c00", "c00-s0", "0", "finished", "-9.0", "-9", "10", "-0.5"],
        ["c00", "c00-s1", "1", "finished", "-10.0", "-9", "10", "-0.5"],
    ]


def test_text_is_never_a_formula_and_is_read_back(tmp_path):
    values = ["=1+1", "+a", "-b", "@SUM(A1)", "'c", 'd,"e";\nf', "", None, True, [1, 2], {"a": 1}]
    result, _ = race(search={"=key": {"grid": values}}, seeds=1, asha=False)
    cells = [cell for row in csv.reader(io.StringIO(runs_csv(result))) for cell in row]
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-0.5"}
    configs = sorted(read_back(result, tmp_path, ["=key"]).configs, key=lambda config: config.id)
    assert [config.params["=key"] for config in configs] == values


def test_a_param_named_like_a_column_gets_a_prefix():
    result, _ = race(search={"device": {"grid": ["a", "b"]}}, seeds=1)
    assert {(row["params.device"], row["device"]) for row in rows_of(result)} == {
        ("a", "node GPU 0"),
        ("b", "node GPU 0"),
    }


@pytest.mark.parametrize("mode", ["max", "min"])
def test_compare_gives_the_sweeps_own_verdict(tmp_path, mode):
    def curve(params, seed, share):
        return math.nan if params["lr"] > 0.05 and seed == 1 else learning(params, seed, share)

    search = {"lr": {"loguniform": [1e-5, 1e-1]}}
    keys = {"metric": "score", "mode": mode, "search": search, "samples": 16, "seeds": {"ahead": True}}
    result, _ = race(curve, workers=8, **keys)
    assert {config.state for config in result.configs} == {"finished", "cut", "out"}
    assert any(run.spare for config in result.configs for run in config.runs)

    def facts(ranking):
        configs = {each.id: (each.params, each.state, each.score, each.finalist) for each in ranking.configs}
        return ranking.leader, ranking.explanation[:2], ranking.evidence, configs

    assert facts(read_back(result, tmp_path, ["lr"])) == facts(result)


def test_under_a_tolerance_only_the_fresh_seeds_are_read_back(tmp_path):
    result, _ = race(search={"lr": {"grid": [1e-3, 2e-3, 1e-2]}}, metric="score", tolerance=5)
    leader = read_back(result, tmp_path, ["lr"]).configs[0]
    assert (leader.id, leader.seed_scores) == (result.leader, result.configs[0].seed_scores)
    assert len(leader.seed_scores) == len(leader.runs) - 2


def test_a_sweep_that_minimises_is_compared_that_way(tmp_path):
    result, _ = race(search={"lr": {"grid": [1e-3, 1e-2]}}, seeds=3, asha=False, metric="return", mode="min")
    (tmp_path / "runs.csv").write_text(runs_csv(result))
    ranking = compare_runs(tmp_path / "runs.csv", ["lr"], "score", mode=None)
    assert (ranking.mode, ranking.leader) == ("min", result.leader)
