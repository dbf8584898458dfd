"""`run --from`, on folders that the real recorder and race write. A run scores quality * iteration."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

import seedrace
from seedrace.config.loading import load_sweep
from seedrace.race.events import REUSED, Failure, Noted, Released, Reported, Started
from seedrace.storage import checkpoints
from seedrace.storage.journal import JournalReader, read_state
from seedrace.storage.lease import Lease
from seedrace.storage.recorder import Recorder
from seedrace.storage.store import Store
from seedrace.sweeps.folders import open_record
from seedrace.sweeps.growing import reuse_runs, store_to_grow
from seedrace.sweeps.planning import plan_sweep
from seedrace.sweeps.reports import write_html
from tests.support.recorded import drive
from tests.support.s3 import stand_in_bucket
from tests.support.sessions import InProcess
from tests.support.user.toys import Toy

QUALITIES = [3, 8, 1, 6, 2, 7, 4, 5]
KEYS = {"name": "demo", "trainer": "toys:Toy", "iterations": 4, "search": {"quality": {"grid": QUALITIES}}}


class Other(Toy):
    pass


def planned(**keys):
    return plan_sweep(load_sweep(KEYS | keys), starting=True)


def started(store, source=None, **keys):
    plan = planned(**keys)
    record = open_record(store, plan)
    if source:
        reuse_runs(source, store, record, plan.code, lambda text: None)
    return store


def raced(store, source=None, **keys):
    drive(started(store, source, **keys))
    return seedrace.load(store.uri)


def trained(store):
    """How many iterations of each (quality, seed) were trained here."""
    record, devices, counts = read_state(store), {}, Counter()
    for event in JournalReader(store).read():
        if isinstance(event, Started):
            devices[event.run] = event.device
        elif isinstance(event, Reported) and devices[event.run] != REUSED:
            counts[record.configs[event.run[0]].params["quality"], record.run(*event.run).seed] += 1
    return counts


def standing(result):
    return [(each.params, each.state, each.cut_at, each.seeds, each.score) for each in result.configs]


def contents(folder):
    return {
        file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes()) for file in folder.rglob("*")
    }


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("old"))
    assert {config.state for config in raced(store).configs} == {"finished", "cut"}
    store.write("runs/c01-s0/files/rollouts/first.json", b"{}")
    store.write("runs/c01-s0/output.log", b"hello")
    before = contents(store.local)
    yield store
    assert contents(store.local) == before


@pytest.fixture
def new(tmp_path):
    return Store(tmp_path / "new")


def test_the_same_sweep_in_another_order_trains_nothing_and_ends_the_same(old, new):
    result = raced(new, old, search={"quality": {"grid": [float(each) for each in sorted(QUALITIES)]}})
    assert trained(new) == {}
    assert standing(result) == standing(seedrace.load(old.uri))
    write_html(new, result, read_state(new))
    assert b"Reused" in new.read("report.html")
    assert any(
        note.startswith(f"Reused {len(trained(old))} runs ({trained(old).total()} it")
        for note in result.notes
    )


@pytest.mark.parametrize(("added", "iterations"), [(0, [2, 2]), (9, [4] * 5)])
def test_one_more_value_trains_only_that(old, new, added, iterations):
    result = raced(new, old, search={"quality": {"grid": [added, *QUALITIES]}})
    assert trained(new) == {(added, seed): count for seed, count in enumerate(iterations)}
    assert result.config(result.leader).params == {"quality": max(added, 8)}


def test_the_new_folder_stands_alone(old, new, tmp_path):
    copy = Store(shutil.copytree(old.local, tmp_path / "copy"))
    result = raced(new, copy, search={"quality": {"grid": [8, 7]}})
    shutil.rmtree(copy.local)
    assert raced(new, copy, search={"quality": {"grid": [8, 7]}}).configs == result.configs
    with checkpoints.opened(new, read_state(new).run(0, 0).checkpoints[-1].path) as folder:
        assert (folder / "state").read_text() == "4"
    assert (new.read("runs/c00-s0/files/rollouts/first.json"), new.read("runs/c00-s0/output.log")) == (
        b"{}",
        b"hello",
    )


def test_longer_runs_go_on_from_their_checkpoints_and_are_judged_at_the_new_rung(old, new):
    result = raced(new, old, iterations=6)
    earlier, added = trained(old), trained(new)
    for config in result.configs:
        for run in config.runs:
            key = config.params["quality"], run.seed
            assert earlier[key] + added[key] == run.iterations
    record = read_state(new)
    assert [config.judged[3].score for config in record.configs] == [3 * q + 1 / 16 for q in QUALITIES]
    assert result.config(result.leader).score == 8 * 5.5 + 2 / 8
    assert any("length of 4, not 6" in note for note in result.notes)


def test_shorter_runs_never_take_a_checkpoint_from_later(old, new):
    result = raced(new, old, iterations=3, asha=False, seeds=1)
    cut = {config.params["quality"] for config in seedrace.load(old.uri).configs if config.cut_at}
    assert trained(new) == {(quality, 0): 1 if quality in cut else 3 for quality in QUALITIES}
    assert any("Not reused" in note for note in result.notes)


def test_seeds_are_matched_by_their_number(old, new):
    raced(new, old, seeds={"start": 1, "max": 1}, search={"quality": {"grid": [8]}})
    assert trained(new) == {}
    other = Store(new.local.with_name("other"))
    raced(other, old, seeds=[9, 4], search={"quality": {"grid": [8]}})
    assert trained(other) == {(8, 9): 4}


@pytest.mark.parametrize("keys", [{"params": {"noise": 1}}, {"trainer": f"{__name__}:Other"}])
def test_other_params_or_another_trainer_reuse_nothing_and_say_why(old, new, keys):
    record = read_state(started(new, old, **keys))
    assert not record.started_runs
    assert f"These keys differ: {next(iter(keys))}" in record.header.warnings[0]


def test_a_budget_pays_only_for_what_is_new(old, new):
    result = raced(new, old, budget=3, iterations=12, search={"quality": {"grid": [*QUALITIES, 9, 10]}})
    assert result.state == "finished"
    assert 0 < trained(new).total() <= 3 * 12
    assert "Reused" in " ".join(result.notes)


def test_tpe_begins_with_the_best_earlier_configs_in_its_space(old, new):
    search = {"quality": {"randint": [2, 8]}}
    record = read_state(started(new, old, search=search, sampler="tpe", samples=4))
    assert sorted(record.configs[index].params["quality"] for index in range(4)) == [4, 5, 6, 7]
    assert not record.candidates


def test_what_went_wrong_earlier(new, tmp_path):
    keys = {"search": {"quality": {"grid": [1, 2, 3, 4]}}, "seeds": 1, "asha": False}
    source = started(Store(tmp_path / "source"), **keys)
    recorder = Recorder(source, read_state(source))
    for config, (state, reached) in enumerate(
        [("diverged", 2), ("failed", 2), ("finished", 4), ("pending", 3)]
    ):
        key = config, 0
        recorder.add(Started(key, 0, 0, "node"))
        recorder.add(Reported(key, 1, 0, {"score": -1}))  # Lost in a crash, and trained again.
        recorder.add(Started(key, 0, 0, "node"))
        recorder.add(Noted(key, 0, "cannot_pause", ""))
        for iteration in range(1, reached + 1):
            recorder.add(Reported(key, iteration, 0, {"score": 10}))
        recorder.add(Released(key, state, 0, Failure("diverged", "NaN", "") if state == "diverged" else None))
    recorder.flush()
    result = raced(new, source, **keys)
    assert trained(new) == {(2, 0): 4, (4, 0): 4}
    assert (result.config("c00").state, result.config("c00").runs[0].failure) == ("out", "diverged: NaN")
    assert list(read_state(new).run(2, 0).curve.values) == [10] * 4


def test_a_damaged_checkpoint_is_left_behind(old, new, tmp_path):
    copy = Store(shutil.copytree(old.local, tmp_path / "copy"))
    next(copy.local.glob("runs/c01-s0/checkpoints/*/state")).write_text("altered")
    keys = {"search": {"quality": {"grid": [8]}}, "seeds": 2}
    assert "1 reused run had no whole checkpoint" in " ".join(raced(new, copy, **keys).notes)
    assert (trained(new), new.names("runs/c00-s0/checkpoints")) == ({}, [])
    longer = Store(tmp_path / "longer")
    raced(longer, copy, iterations=5, **keys)
    assert trained(longer) == {(8, 0): 5, (8, 1): 1}


def test_the_default_folder_is_the_next_free_one_and_then_the_same_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = started(Store("sweeps/demo"))
    second = store_to_grow(None, planned(iterations=5), first)
    started(second, iterations=5)
    assert second.local.name == store_to_grow(None, planned(iterations=5), first).local.name == "demo-2"
    assert store_to_grow(None, planned(iterations=6), first).local.name == "demo-3"


def test_a_source_that_would_change_is_running_or_is_no_sweep_is_refused(new, tmp_path):
    source = started(Store(tmp_path / "source"))
    (tmp_path / "link").symlink_to(source.local)
    for out in (source.local, source.local / "inside", tmp_path / "link"):
        with pytest.raises(seedrace.InputError, match="Choose another --out"):
            store_to_grow(out, planned(), source)
    with pytest.raises(seedrace.InputError, match="no sweep in"):
        store_to_grow(new.uri, planned(), Store(tmp_path / "nothing"))
    with Lease(source, print), pytest.raises(seedrace.InputError, match="still running"):
        started(new, source)


def test_runs_are_copied_into_s3_and_out_of_it(old, new):
    keys = {"search": {"quality": {"grid": [8]}}, "seeds": 1}
    with stand_in_bucket() as bucket:
        started(new, started(Store(bucket.uri), old, **keys), **keys)
    with checkpoints.opened(new, read_state(new).run(0, 0).checkpoints[-1].path) as folder:
        assert (folder / "state").read_text() == "4"
    assert new.read("runs/c00-s0/files/rollouts/first.json") == b"{}"


def test_a_sweep_of_the_release_grows(new):
    released = Path(__file__).parents[1] / "compatibility/format-1/halfway"
    before = contents(released)
    file = load_sweep(released.with_suffix(".yaml"), ["iterations=10"])
    plan = plan_sweep(file, starting=True)
    reuse_runs(Store(released), new, open_record(new, plan), plan.code, print)
    result = InProcess(new.local, **file.sweep.model_dump()).run()
    assert (result.state, result.leader, contents(released)) == ("finished", "c00", before)
    assert [span.device for span in read_state(new).run(0, 0).spans] == [REUSED, "here CPU"]


def function(params, run):
    for iteration in range(1, run.iterations + 1):
        yield {"score": params["quality"] * iteration * params["scale"]}


def test_runs_that_cannot_pause_are_reused_across_tasks_and_dropped_again(new, tmp_path):
    keys = KEYS | {"trainer": f"{__name__}:function", "metric": "score", "mode": "max", "seeds": 1}
    before = InProcess(tmp_path / "old", **keys, across={"scale": [1, 100]}).run()
    keys["across"] = {"scale": [100, 1]}
    after = InProcess(started(new, Store(tmp_path / "old"), **keys).local, **keys).run()
    assert "cut" in {config.state for config in before.configs}
    assert (trained(new), standing(after)) == ({}, standing(before))
