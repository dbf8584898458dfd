"""`learn_from` in a sweep file: what it reads, what is said of it, and that a resume needs no source."""

import json
import shutil

import optuna
import pytest

import seedrace
from seedrace.cli.sweeps import check
from seedrace.config.loading import load_sweep
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store

TOY = {
    "trainer": "toys:Toy",
    "iterations": 2,
    "tracking": False,
    "search": {"quality": {"uniform": [0, 1]}},
    "samples": 32,
    "budget": 4,
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(tmp_path):
    rows = [f"{step / 10},0,{1 - step / 10}" for step in range(11)]
    (tmp_path / "old.csv").write_text("\n".join(["quality,seed,loss", *rows]))
    return {"path": "old.csv", "by": ["quality"], "metric": "loss", "mode": "min"}


def qualities(configs):
    return [config["params"]["quality"] for config in configs]


def test_a_sweep_learns_from_its_neighbour_and_goes_on_without_it(local, tmp_path, capsys):
    seedrace.run(TOY | {"budget": 6}, "sweeps/reach")
    assert "learn_from" not in capsys.readouterr().err
    for name in ("blind", "blind-too"):  # The first tries one config, which can teach nothing.
        seedrace.run(TOY | {"budget": 1}, f"sweeps/{name}")
        assert "learn_from: [sweeps/reach]" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(seedrace.InputError, match="Did you mean 'sweeps/reach'"):
        seedrace.check(TOY | {"learn_from": "sweeps/raech"})
    with pytest.raises(seedrace.InputError, match=r"(?s)--mode.*as keys.*mode: min"):
        seedrace.check(TOY | {"learn_from": {"path": "sweeps/reach", "metric": "iteration"}})

    keys = TOY | {"learn_from": "sweeps/reach"}
    first = seedrace.check(keys)["first_configs"]
    assert min(qualities(first)) > 0.7
    result = seedrace.run(keys, "sweeps/lift", progress=False)
    started = read_state(Store("sweeps/lift")).starting_order
    assert [config.id for config in started[:4]] == [config["id"] for config in first]
    (source,) = result.learnt_from
    assert (source.source, source.matched) == ("sweeps/reach", ["quality"])
    assert source.belief > 0
    assert any(f"sweeps/reach {source.belief:.0%}" in note for note in result.notes)

    shutil.rmtree(tmp_path / "sweeps/reach")
    assert seedrace.run(keys, "sweeps/lift", progress=False).learnt_from == [source]
    seedrace.add("sweeps/lift", {"quality": 2})
    raised = seedrace.extend("sweeps/lift", budget=7, progress=False)
    assert len(raised.configs) > len(result.configs) + 1


def test_check_shows_what_a_table_with_another_metric_suggests(table, tmp_path, capfd):
    (tmp_path / "new.json").write_text(json.dumps(TOY | {"learn_from": [table]}))
    check(tmp_path / "new.json", ["budget=15"])
    said = capfd.readouterr().out
    assert "From old.csv (11 configs), matched quality." in said
    assert said.count("tried first: c") == 4
    assert said.count("to test them") == 1
    first = seedrace.check("new.json", overrides=["budget=15"])["first_configs"]
    assert [config["tests_sources"] for config in first] == [False, False, False, True]
    *favourites, test = qualities(first)
    assert min(favourites) > 0.8 and test < 0.5


@pytest.mark.parametrize("source", ["study.db", {"uri": "sqlite:///study.db", "experiment": "a"}])
def test_an_optuna_study_is_ranked_on_its_own_objective(source):
    study = optuna.create_study(storage="sqlite:///study.db", study_name="a", direction="minimize")
    space = {"quality": optuna.distributions.FloatDistribution(0, 1)}
    for quality in (0, 0.3, 0.6, 0.9):
        study.add_trial(optuna.create_trial(params={"quality": quality}, distributions=space, value=quality))
    assert qualities(seedrace.check(TOY | {"learn_from": [source]})["first_configs"])[0] < 0.2


def test_a_source_with_no_param_in_common_is_a_warning(table):
    checked = seedrace.check(TOY | {"search": {"noise": {"uniform": [0, 1]}}, "learn_from": [table]})
    warning = "Nothing was learnt from old.csv, since no param matches: noise (not varied there)."
    assert warning in checked["warnings"]


def test_sources_are_stored_as_they_were_written(table):
    written = ["sweeps/reach", table]
    assert load_sweep(TOY | {"learn_from": written}).sweep.model_dump()["learn_from"] == written


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"learn_from": ["absent"]}, "absent does not exist"),
        ({"learn_from": ["old.yaml"]}, "old.yaml has no scores. Give the folder"),
        ({"learn_from": ["old.csv"]}, "(?s)score.*by: \\[lr"),
        ({"learn_from": [{"metric": "loss"}]}, "give a 'path'"),
        ({"learn_from": [{"path": "old.csv", "metrc": "loss"}]}, "unknown key.*metric"),
        ({"learn_from": ["old.csv"], "budget": None}, "budget: 10"),
        ({"learn_from": ["old.csv"], "sampler": "tpe"}, "Remove 'sampler: tpe'"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(table, tmp_path, keys, message):
    (tmp_path / "old.yaml").write_text(json.dumps(TOY))
    with pytest.raises(seedrace.InputError, match=message):
        seedrace.run(TOY | keys, "out", progress=False)
    assert not (tmp_path / "out").exists()
