"""Requests to a sweep: checked like a sweep file, obeyed exactly once, and kept when there is no driver."""

import json
import subprocess

import pytest

import seedrace as api
import toys
from seedrace.execution.controller import Controller
from seedrace.race.events import Added, Draining, Dropped, Raised
from seedrace.storage import lease, requests
from seedrace.storage.journal import JournalReader, read_state
from seedrace.storage.lease import Lease
from seedrace.storage.store import Store
from seedrace.sweeps import mlflow_views
from seedrace.sweeps.inbox import Inbox
from tests.execution.test_controller import Stage, grid
from tests.support.s3 import stand_in_bucket
from tests.support.servers import wait_until
from tests.support.sweeping import LOCAL, LocalSweep, Sweep, as_json, mlflow_runs, seedrace

TOY = {"trainer": "toys:Toy", "iterations": 4, "tracking": False, "search": grid(3), "seeds": 1}


def run(out, **keys):
    return api.run(TOY | keys, out, progress=False)


@pytest.fixture
def finished(local, tmp_path):
    run(tmp_path / "out")
    return tmp_path / "out"


class Steered(Stage):
    """A driver whose heartbeat has just seen the requests in its folder."""

    def __init__(self, folder, **keys):
        super().__init__(folder, **{"search": grid(3)} | keys)
        self.state, self.lease = self.recorder.state, Lease(self.store)
        self.lease.requests = requests.names(self.store)
        inbox = Inbox(self.store, self.lease, self.state, self.sweep)
        self.controller = Controller(self.sweep, self.recorder, inbox=inbox)

    def ask(self, request):
        requests.write(self.store, request)
        self.lease.requests = requests.names(self.store)
        self.controller.tick()

    def signals(self):
        return dict(self.controller.signals(has_room=True))


def test_one_tick_obeys_a_request_and_a_tick_comes_within_five_seconds_of_it(tmp_path):
    from seedrace.tune import launcher

    driver = Steered(tmp_path)
    trial = driver.start()
    driver.ask(Dropped(driver.controller.task(trial).run[0]))
    assert driver.signals() == {trial: "drop"}
    assert any(config.dropped for config in read_state(driver.store).configs)
    assert not requests.names(driver.store)
    assert lease.POLL_SECONDS + launcher.POLL_SECONDS < 5


@pytest.mark.parametrize("killed_before", ["flush", "remove"])
def test_a_request_is_journalled_once_wherever_its_driver_is_killed(tmp_path, monkeypatch, killed_before):
    def die(*arguments):
        raise SystemExit

    driver = Steered(tmp_path)
    driver.controller.flush()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(driver.recorder if killed_before == "flush" else requests, killed_before, die)
        driver.ask(Added({"quality": 7}))
    assert requests.names(driver.store)

    assert Steered(tmp_path).finish().leader == "c03"
    kinds = [event.kind for event in JournalReader(driver.store).read()]
    assert (kinds.count("added"), kinds.count("declined"), requests.names(driver.store)) == (1, 0, [])


def test_after_runs_lets_each_run_reach_its_rung_even_under_the_next_driver_and_starts_no_other(tmp_path):
    driver = Steered(tmp_path)
    first, second, without_worker = driver.start(), driver.start(), driver.suggest()
    driver.ask(Draining(driver.lease.token))
    assert driver.suggest() is None and driver.signals() == {without_worker: "checkpoint"}
    unfinished = driver.controller.task(second).run
    assert not driver.play(first)
    driver.controller.flush()

    driver = Steered(tmp_path)  # The first was killed.
    trial = driver.suggest()
    assert driver.controller.task(trial).run == unfinished and driver.suggest() is None
    assert not driver.play(trial) and driver.controller.is_done
    result = driver.result()
    assert (result.state, result.compute.iterations) == ("stopped", 2 * 5)
    assert Steered(tmp_path).finish().state == "finished"


def test_a_stop_that_its_driver_never_saw_does_not_stop_the_next(tmp_path):
    requests.write(Steered(tmp_path).store, Draining("an earlier driver"))
    assert Steered(tmp_path).finish().state == "finished"


def test_max_concurrent_is_the_most_runs_at_once(tmp_path):
    driver = Steered(tmp_path, resources={"max_concurrent": 2})
    first, second, third = driver.suggest(), driver.suggest(), driver.suggest()
    assert second and not third
    driver.play(first)
    assert driver.suggest() and not driver.suggest()


def test_a_config_added_to_a_finished_sweep_waits_for_the_next_run(finished):
    answer = api.add(finished, {"quality": 5, "noise": 0.02})
    assert (answer.applied, answer.config) == (False, "c03")
    assert "The next `seedrace run` on its folder will train c03 (quality=5, noise=0.02)" in answer.message
    assert "1 waiting request" in api.load(finished).warnings[-1]
    assert api.add(finished, {"quality": 6}).config == "c04"
    assert not api.drop(finished, "c04").applied

    result = run(finished)
    assert (result.leader, result.config("c03").added, result.config("c04").dropped) == ("c03", True, True)
    assert (result.evidence.looks, result.warnings) == (2, [])
    page = (finished / "report.html").read_text()
    assert "A person added c03" in page and "A person dropped c04 (quality=6) before it had trained" in page


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"qualty": 5}, "^qualty: .*Did you mean 'quality'"),
        ({"quality": "high"}, "^quality: .*number"),
        ({"quality": 2.0}, "c02 trains with these params already"),
        ({"quality": "2", "noise": 0.01}, "c02 trains with these params already"),
        ({}, "c01 trains with these params already"),
        ({"note": "https://me:hunter2@host/data"}, "^note: this holds a password"),
        ({"hf_token": "hunter2hunter2"}, "^hf_token: this holds a password"),
        ({"note": "{env:HOME}"}, "does not read {env:HOME}"),
    ],
)
def test_a_config_that_cannot_race_is_refused_and_leaves_nothing(finished, params, problem):
    with pytest.raises(api.InputError, match=problem) as refusal:
        api.add(finished, params)
    assert "hunter2" not in str(refusal.value) and not requests.names(Store(finished))


def test_a_config_that_breaks_the_trainers_plan_is_declined_and_the_driver_goes_on(tmp_path, monkeypatch):
    def plan(info):
        return api.Plan(estimate={"inverse": 1 / (info.configs[0].quality - 7)})

    monkeypatch.setattr(toys.Toy, "plan", staticmethod(plan), raising=False)
    driver = Steered(tmp_path)
    driver.ask(Added({"quality": 7}))
    (answer,) = driver.state.answers.values()
    assert "ZeroDivisionError" in answer.reason and len(driver.finish().configs) == 3


def test_a_key_that_the_command_never_gets_is_refused_even_if_the_sweep_has_it_as_a_param(tmp_path):
    keys = {"command": "echo {quality} {seed}", "steps": 10, "metric": "r", "mode": "max", "trainer": None}
    Steered(tmp_path, params={"clip": 0.2}, **keys)
    with pytest.raises(api.InputError, match="clip: the command never gets it"):
        api.add(tmp_path, {"quality": 5, "clip": 0.3})


def test_without_the_code_an_added_config_is_left_for_the_driver_to_check(local, tmp_path):
    sweep = LocalSweep(tmp_path, trainer="far:Toy", search=grid(2), seeds=1)
    (tmp_path / "far.py").write_text((tmp_path / "toys.py").read_text())
    sweep.run()
    (tmp_path / "far.py").rename(tmp_path / "elsewhere")
    assert "will check and train" in api.add(sweep.out, {"qualty": 5}).message
    (tmp_path / "elsewhere").rename(tmp_path / "far.py")
    result = sweep.run()
    assert len(result["configs"]) == 2 and "A request was declined: qualty" in result["warnings"][0]


def test_adding_a_candidate_that_the_budget_never_tried_tries_it(local, tmp_path):
    keys = {"search": grid(12), "budget": 3}
    tried = {config.params["quality"] for config in run(tmp_path, **keys).configs}
    untried = max(set(range(12)) - tried)
    assert api.add(tmp_path, {"quality": float(untried)}).config == f"c{untried:02d}"
    assert run(tmp_path, **keys).config(f"c{untried:02d}").added


def test_a_drop_that_could_only_change_the_verdict_or_end_the_sweep_is_refused(finished, tmp_path):
    with pytest.raises(api.InputError, match="has finished"):
        api.drop(finished, "c01")
    with pytest.raises(api.InputError, match="no config 'c1'"):
        api.drop(finished, "c1")
    Steered(tmp_path / "other", search=grid(2))
    api.drop(tmp_path / "other", "c00")
    with pytest.raises(api.InputError, match="left the race already"):
        api.drop(tmp_path / "other", "c00")
    with pytest.raises(api.InputError, match="the last config"):
        api.drop(tmp_path / "other", "c01")


def test_the_baseline_stays_and_an_added_leader_is_measured_against_it(tmp_path):
    driver = Steered(tmp_path, baseline={"quality": 0.5})
    with pytest.raises(api.InputError, match="is the baseline"):
        api.drop(tmp_path, "c00")
    driver.ask(Added({"quality": 7}))
    result = driver.finish()
    assert result.config(result.leader).added and result.baseline.gain == pytest.approx(6.5)


def test_a_finished_budget_is_raised_in_place_and_its_file_resumes_with_either_total(local, tmp_path):
    keys = {"search": grid(24), "seeds": {"start": 1}}
    assert run(tmp_path, budget=10, **keys).compute.iterations == 10 * 4
    for budget, problem in ((10, "10 already"), ("8h", "number of full runs"), ("many", "--budget: write")):
        with pytest.raises(api.InputError, match=problem):
            api.extend(tmp_path, budget=budget, progress=False)
    assert api.extend(tmp_path, budget=14, progress=False).compute.iterations == 14 * 4
    assert api.extend(tmp_path, budget=14, progress=False).compute.iterations == 14 * 4
    for budget in (10, 14):
        result = run(tmp_path, budget=budget, **keys)
        assert (result.budget, result.compute.iterations) == (14, 14 * 4)
    with pytest.raises(api.InputError, match=r"seedrace extend .* --budget 20"):
        run(tmp_path, budget=20, **keys)


def test_a_stopped_sweeps_budget_is_raised_by_its_next_driver(tmp_path):
    Steered(tmp_path, budget=2)
    assert api.extend(tmp_path, budget=3, progress=False).budget == 2
    assert Steered(tmp_path, budget=2).finish().budget == 3


def test_a_sweep_with_no_budget_has_none_to_raise(finished):
    with pytest.raises(api.InputError, match="has no budget"):
        api.extend(finished, budget=14, progress=False)


@pytest.mark.slow
def test_mlflow_shows_what_a_person_did(tmp_path):
    driver = Steered(tmp_path, budget=4)
    trial = driver.suggest()
    dropped = driver.state.configs[driver.controller.task(trial).run[0]]
    driver.play(trial)
    for request in (Dropped(dropped.index), Added({"quality": 7}), Raised(5)):
        driver.ask(request)
    driver.finish()
    link = mlflow_views.sync(driver.store, mlflow_views.known_target(driver.store, None))
    tags = {name: run.data.tags for name, run in mlflow_runs(link.model_dump())[1].items()}
    assert tags[dropped.id]["seedrace.dropped"] == tags["c03"]["seedrace.added"] == "true"
    assert tags["sweep"]["seedrace.budget"] == "5" and "from 4 to 5" in tags["sweep"]["seedrace.steering"]


@pytest.mark.slow
def test_a_live_sweep_in_s3_is_steered_from_the_command_line(tmp_path):
    gate = tmp_path / "gate"
    params = {"gate": str(gate), "gate_at": 0}
    with stand_in_bucket() as bucket:
        sweep = LocalSweep(tmp_path, out=bucket.uri, iterations=400, search=grid(2), seeds=1, params=params)
        with sweep.started() as driver:
            wait_until(sweep.trace_file.exists, "a run")
            watch = [*LOCAL, "status", sweep.out, "--watch", "--json"]
            with subprocess.Popen(watch, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
                training = f"c0{sweep.trace()[0]['quality']:g}"
                assert as_json("drop", sweep.out, training)["applied"]
                assert "Did you mean" in seedrace("add", sweep.out, "qualty=5", status=2).stderr
                assert "Added c02 (quality=5)" in seedrace("add", sweep.out, "quality=5").stdout
                assert "No new run starts" in seedrace("stop", sweep.out, "--after-runs").stdout
                gate.touch()
                watched, progress = watcher.communicate()
            assert driver.wait() == 130
    result = json.loads(watched)
    assert b"running" in progress and (result["state"], result["warnings"]) == ("stopped", [])
    trained = {config["id"]: config["runs"][0]["iterations"] for config in result["configs"]}
    assert trained.pop(training) < 200 and sorted(trained.values()) == [0, 200]


@pytest.mark.ray
def test_two_sweeps_share_a_cluster_and_each_ends_as_it_does_alone(tmp_path, on_head, local):
    gate, sweeps = tmp_path / "gate", []
    for name, qualities in (("low", [1, 2]), ("high", [4, 3])):
        (tmp_path / name).mkdir()
        keys = {"search": {"quality": {"grid": qualities}}, "seeds": 2, "iterations": 200, "tracking": False}
        # The cluster has room for two such runs, so either sweep could fill it.
        keys |= {"resources": {"cpu": 4, "max_concurrent": 1}, "params": {"gate": str(gate), "gate_at": 0}}
        sweeps.append(Sweep(tmp_path / name, on_head, **keys))
    with sweeps[0].started() as first, sweeps[1].started() as second:
        wait_until(lambda: all(sweep.trace_file.exists() for sweep in sweeps), "both to train")
        gate.touch()
        shared = [json.loads(driver.communicate()[0]) for driver in (first, second)]
    for sweep, result in zip(sweeps, shared, strict=True):
        alone = api.run(sweep.keys, sweep.folder / "alone", progress=False)
        assert (result["state"], result["leader"]) == ("finished", alone.leader)
        assert [each["seed_scores"] for each in result["configs"]] == [c.seed_scores for c in alone.configs]
        assert read_state(Store(sweep.out)).usage.workers == 1
