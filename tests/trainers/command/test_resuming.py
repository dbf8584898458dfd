"""Scripts that go on from their own checkpoints, with the real controller, record and processes."""

import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import seedrace
from seedrace import InputError, RunContext
from seedrace.config.loading import load_sweep
from seedrace.doctor.trial import measure
from seedrace.policies.actions import evaluate, export
from seedrace.policies.choice import Choice
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store
from seedrace.trainers.command.checkpoint_files import Pattern, likely_pattern
from seedrace.trainers.command.splice import Splice, counts_again
from seedrace.trainers.registry import trainer_of
from tests.support import s3, sweeping
from tests.support.sessions import InProcess

SCRIPT = Path(__file__).parents[2] / "support/user/resumer.py"
EVERY = 5


def keys_for(folder, *words, **keys):
    """A sweep of the script, whose notes go to `folder`."""
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-S", str(SCRIPT), "--seed={seed}", f"--notes={folder}", "{flags}"]
    return {
        "command": [*command, *(words or ["--length={remaining}"])],
        "steps": 40,
        "iterations": 10,
        "checkpoints": "saved/model_{step}.json",
        "resume": "--load {checkpoint}",
        "metric": "r",
        "mode": "max",
        "seeds": 1,
        "asha": False,
        "tracking": False,
    } | keys


def plan_kill(folder, moment, run="1-0", victim=""):
    folder.mkdir(exist_ok=True)
    (folder / f"kill {run} {moment}").write_text(victim)


def trained(folder):
    return (folder / "trained").read_text().splitlines()


def curves(out):
    state = read_state(Store(out))
    return {
        run.id: dict(zip(run.curve.iterations, run.curve.values, strict=True)) for run in state.started_runs
    }


def expected(steps=40, iterations=10, quality=1, seed=0):
    """The script's curve, worked out here."""
    values = [
        10 * quality + done / 100 + (seed + 1) * pow(75, done, 65537) % 65537 / 65537
        for done in range(1, steps + 1)
    ]
    width = steps // iterations
    return pytest.approx({k + 1: sum(values[k * width :][:width]) / width for k in range(iterations)})


def run(folder, *words, out=None, **keys):
    return seedrace.run(keys_for(folder, *words, **keys), out or folder / "out", progress=False)


def session(folder, *words, same_code=False, **keys):
    return InProcess(
        folder / "out", same_code=same_code, **keys_for(folder, *words, trainer="command", **keys)
    )


def stop_after(live, iteration):
    def after_step():
        live.controller.stopping = live.recorder.state.run(0, 0).iteration >= iteration

    return live.run(after_step=after_step)


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        (["--length={remaining}"], {}),
        (["--length={remaining}", "--recount"], {}),
        (["--total={steps}", "--finds"], {"resume": True}),
    ],
    ids=["counts on", "counts from 0", "finds its own"],
)
def test_twenty_kills_change_no_curve_and_cost_an_interval_each(tmp_path, local, words, keys):
    keys = keys | {"search": {"quality": {"grid": [1, 2]}}, "seeds": 2, "retries": 20}
    calm = run(tmp_path / "calm", *words, **keys)
    moments = [f"{kind} {step}" for kind in ("training", "logged") for step in range(1, 41)]
    rng, runs = random.Random(len(words[0] + words[-1])), ["1-0", "1-1", "2-0", "2-1"]
    saves = [(name, f"saving {step}") for name in runs for step in range(EVERY, 41, EVERY)]
    kills = rng.sample([(name, each) for name in runs for each in moments], 13) + rng.sample(saves, 7)
    for name, moment in kills:
        plan_kill(tmp_path / "rough", moment, name)
    rough = run(tmp_path / "rough", *words, **keys)
    assert not list((tmp_path / "rough").glob("kill *"))
    assert curves(tmp_path / "rough/out") == curves(tmp_path / "calm/out")
    assert curves(tmp_path / "rough/out")["c00-s0"] == expected()
    assert (rough.leader, rough.verdict) == (calm.leader, calm.verdict)
    work = Counter(line.split()[0] for line in trained(tmp_path / "rough"))
    killed = Counter(name for name, _ in kills)
    assert all(work[name] <= 40 + EVERY * killed[name] for name in runs)
    assert len(list((tmp_path / "rough/out/runs").glob("*/files/final"))) == 4


def test_a_script_that_counts_from_0_may_die_while_it_overwrites_the_checkpoint_it_resumed_from(
    tmp_path, local
):
    plan_kill(tmp_path, "logged 7")
    plan_kill(tmp_path, "saving 10")
    run(tmp_path, "--length={remaining}", "--recount", "--folders")
    assert curves(tmp_path / "out") == {"c00-s0": expected()}
    assert len(trained(tmp_path)) == 40 + 2 + 5


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_killed_driver_loses_no_checkpoint(tmp_path, on_s3):
    plan_kill(tmp_path, "logged 24", victim="parent")
    keys = keys_for(tmp_path, params={"pace": 0.05 if on_s3 else 0.01})
    (tmp_path / "sweep.json").write_text(json.dumps(keys))
    with s3.stand_in_bucket() as bucket:
        out = bucket.uri if on_s3 else tmp_path / "out"
        command = [*sweeping.LOCAL, "run", tmp_path / "sweep.json", "--out", out]
        assert subprocess.run(command, capture_output=True).returncode == -9
        sweeping.seedrace(*command[3:], program=sweeping.LOCAL)
        assert curves(out) == {"c00-s0": expected()}
    assert len(trained(tmp_path)) <= 44 + EVERY * on_s3  # The upload may not have ended.


def test_a_stop_gives_the_script_its_own_signal_and_time_to_save(tmp_path):
    words, keys = (
        ("--length={remaining}", "--on-signal", "--every=99", "--hold=13"),
        {"stop": {"signal": "INT"}},
    )
    stopped = stop_after(session(tmp_path, *words, **keys), 3)
    assert stopped.configs[0].runs[0].checkpoint.endswith("runs/c00-s0/files/saved/model_13.json")
    assert not [warning for warning in stopped.warnings if "lost" in warning]
    session(tmp_path, *words, **keys).run()
    assert curves(tmp_path / "out") == {"c00-s0": expected()} and len(trained(tmp_path)) == 40


def test_points_beyond_the_checkpoint_are_replaced(tmp_path, monkeypatch):
    words = ("--length={remaining}", "--every=10", "--hold=18", "--quality={env:QUALITY}")

    def live(quality):
        monkeypatch.setenv("QUALITY", quality)
        made = session(tmp_path, *words, iterations=20, same_code=True)
        made.sweep = made.controller.sweep = made.sweep.with_variables({"QUALITY": quality})
        return made

    stop_after(live("1"), 8)
    live("2").run()
    assert [int(value // 10) for value in curves(tmp_path / "out")["c00-s0"].values()] == [1] * 5 + [2] * 15


def test_a_script_with_no_pattern_finds_its_place(tmp_path):
    words, keys = ("--total={steps}", "--finds", "--hold=18"), {"resume": True, "checkpoints": None}
    stopped = stop_after(session(tmp_path, *words, **keys), 4)
    finished = session(tmp_path, *words, **keys).run()
    assert curves(tmp_path / "out") == {"c00-s0": expected()} and len(trained(tmp_path)) == 43
    assert not [text for text in (*stopped.warnings, *finished.warnings) if "lost" in text or "again" in text]


def test_a_script_with_no_pattern_that_counts_from_0_starts_afresh(tmp_path, local):
    plan_kill(tmp_path, "logged 18")
    result = run(tmp_path, "--total={steps}", "--finds", "--recount", resume=True, checkpoints=None)
    assert curves(tmp_path / "out") == {"c00-s0": expected()}
    assert any("logged from its first step again" in warning for warning in result.warnings)


def test_a_script_that_is_always_killed_at_one_place_runs_out_of_retries(tmp_path, local):
    script = 'import os; [print(\'{"step": %d, "r": 1}\' % k) for k in range(1, 20)]; os.kill(os.getpid(), 9)'
    result = run(tmp_path, command=[sys.executable, "-Sc", script], resume=True, checkpoints=None, retries=1)
    assert result.state == "failed" and "ended 2 times in a row" in result.configs[0].runs[0].failure


def test_a_checkpoint_that_cannot_be_loaded_is_passed_over(tmp_path):
    stop_after(session(tmp_path, "--length={remaining}", "--hold=18"), 4)
    (tmp_path / "out/runs/c00-s0/files/saved/model_15.json").write_text("[15, ")
    result = session(tmp_path, "--length={remaining}", "--hold=18").run()
    assert curves(tmp_path / "out") == {"c00-s0": expected()} and len(trained(tmp_path)) == 48
    assert any("went back to the checkpoint before" in warning for warning in result.warnings)


def test_wrong_resume_words_stop_the_sweep_and_can_be_mended(tmp_path, local):
    plan_kill(tmp_path, "logged 18")
    error = run(tmp_path, resume="--form {checkpoint}").error
    assert "two checkpoints in a row" in error and "unrecognized arguments: --form" in error
    run(tmp_path)
    assert curves(tmp_path / "out") == {"c00-s0": expected()} and len(trained(tmp_path)) == 43


def test_what_edited_code_saved_is_not_resumed_from(tmp_path):
    live = session(tmp_path)
    trial = live.suggest()
    stretch = live.stretch(trial)
    stretch._send = lambda message: None  # The driver records nothing of an attempt that it has given up.
    while not stretch.paused:
        stretch.step()
    stretch.close()
    live.controller.end(trial)
    live.recorder.state.run(0, 0).was_discarded = True
    live.run()
    assert len(trained(tmp_path)) == 80


class AsClass:
    """The script as a class, with ten steps to an iteration."""

    steps = 0

    def __init__(self, params, run):
        self.quality, self.done = params["quality"], 0

    def step(self):
        self.done += 1
        AsClass.steps += 10
        return {"r": 10 * self.quality + self.done / 10}

    def save(self, folder):
        (folder / "done").write_text(str(self.done))

    def load(self, folder):
        self.done = int((folder / "done").read_text())


def test_with_pause_a_script_trains_as_little_as_a_class(tmp_path, local):
    race = {"search": {"quality": {"grid": [3, 8, 1, 6, 2, 7, 4, 5]}}, "budget": 5, "iterations": 10}
    race |= {"metric": "r", "mode": "max", "seeds": 1, "tracking": False}
    AsClass.steps = 0
    as_class = seedrace.run({"trainer": AsClass, **race}, tmp_path / "class", progress=False)
    keys = keys_for(tmp_path, "--length={remaining}", "--every=10", "--pace=0.03", steps=100, pause=True)
    del keys["asha"]
    as_script = seedrace.run(keys | race, tmp_path / "out", progress=False)
    assert [each.state for each in as_script.configs] == [each.state for each in as_class.configs]
    assert AsClass.steps <= len(trained(tmp_path)) <= 1.1 * AsClass.steps
    leader = as_script.config(as_script.leader)
    assert curves(tmp_path / "out")[leader.runs[0].id] == expected(100, quality=leader.params["quality"])


@pytest.mark.parametrize("words", [["--length={remaining}", "--recount"], ["--total={steps}"]])
def test_from_lengthens_a_run(tmp_path, local, words):
    run(tmp_path, *words, pause=True)
    longer = keys_for(tmp_path, *words, steps=100, pause=True)
    result = seedrace.run(longer, tmp_path / "longer", reuse=tmp_path / "out", progress=False)
    assert curves(tmp_path / "longer") == {"c00-s0": expected(100)} and len(trained(tmp_path)) == 100
    assert any("Reused 1 run (4 iterations)" in note for note in result.notes)
    seedrace.run(longer | {"seeds": 2}, tmp_path / "wider", reuse=tmp_path / "longer", progress=False)
    assert len(trained(tmp_path)) == 200


def test_export_copies_the_scripts_files_and_eval_says_why_it_cannot(tmp_path, local):
    plan_kill(tmp_path, "logged 18")
    run(tmp_path)
    choice = Choice(Store(tmp_path / "out"), None)
    with pytest.raises(InputError, match=r"Only your script knows how to load.*saved/model_40\.json"):
        evaluate(choice, 1, "cpu")
    export(choice, tmp_path / "policy")
    assert {path.name for path in (tmp_path / "policy").iterdir()} == {
        "saved",
        "final",
        "policy.json",
        "sweep.yaml",
    }
    assert load_sweep(tmp_path / "policy/sweep.yaml").sweep.resume == "--load {checkpoint}"


def test_a_run_that_cannot_resume_names_the_two_keys(tmp_path):
    stopped = stop_after(session(tmp_path, "--total={steps}", "--hold=18", resume=None, checkpoints=None), 4)
    assert any(
        """'checkpoints: "saved/model_{step}.json"' and 'resume: """ in each for each in stopped.warnings
    )


def test_a_secret_among_the_resume_words_is_never_stored(tmp_path, local):
    plan_kill(tmp_path, "logged 18")
    script = (
        f"import sys; sys.argv = [w for w in sys.argv if 'token' not in w]; exec(open('{SCRIPT}').read())"
    )
    command = [sys.executable, "-Sc", script, f"--notes={tmp_path}", "--length={remaining}"]
    run(tmp_path, command=command, resume="--load {checkpoint} --hf-token=hf_abcdefgh12345678")
    assert len(trained(tmp_path)) == 43
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if b"abcdefgh12345678" in file.read_bytes()]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resume": None}, "say how the script goes on"),
        ({"resume": None, "checkpoints": None, "pause": True}, "say how the script goes on"),
        ({"checkpoints": None}, "'resume' has {checkpoint}"),
        ({"checkpoints": "latest.pt"}, "{remaining} needs the checkpoint's step"),
        ({"checkpoints": "/data/model_{step}.pt"}, "inside each run's own folder"),
        ({"checkpoints": "{seed}/model_{step}.pt"}, "no other placeholder"),
        ({"checkpoints": "logs**/{step}"}, "between slashes"),
        ({"resume": "--load {checkpont}"}, "is not a param"),
        ({"resume": "--load {checkpoint} {flags}"}, "the place for {flags}"),
        ({"command": "python -V {checkpoint}"}, "Move it, with its option"),
        ({"stop": {"signal": "KILL"}}, "stop.signal"),
    ],
)
def test_check_refuses_keys_that_cannot_work(tmp_path, keys, message):
    with pytest.raises(InputError) as raised:
        seedrace.check(keys_for(tmp_path) | keys)
    assert message in str(raised.value)


def test_check_shows_the_resumed_command_and_params_keep_their_placeholders(tmp_path):
    shown = seedrace.check(keys_for(tmp_path, first_step=800))["estimate"]["resumed_halfway"]
    assert "--length=20 --load " in shown and shown.endswith("files/saved/model_820.json")
    own = keys_for(tmp_path, "{remaining}", "{checkpoint}", params={"remaining": "a", "checkpoint": "b"})
    assert " a b --load /" in seedrace.check(own)["estimate"]["resumed_halfway"]


@pytest.mark.parametrize(
    ("words", "keys", "ok", "text"),
    [
        ([], {}, True, "Its steps went on from there"),
        (["--length={remaining}", "--recount"], {}, True, "counts from 0 again, and"),
        (["--length={steps}", "--recount"], {}, False, "{remaining}"),
        (["--length={remaining}", "--ignores"], {}, False, "repeated its first values"),
        ([], {"checkpoints": "model_{step}.pt"}, False, 'Is it "saved/model_{step}.json"?'),
        ([], {"resume": "--form {checkpoint}"}, False, "unrecognized arguments"),
        (["--total={steps}", "--finds", "--hold=23"], {"resume": True, "checkpoints": None}, True, "went on"),
    ],
)
def test_doctor_stops_a_run_and_resumes_it(tmp_path, words, keys, ok, text):
    sweep = load_sweep(keys_for(tmp_path, *words, **keys)).sweep
    context = RunContext(seed=0, iterations=10, folder=Path())
    resume = measure(trainer_of(sweep), {}, context, "r", None).resume
    assert resume.ok == ok and text in f"{resume.detail} {resume.fix}"


def test_a_pattern_reads_the_step_in_a_name(tmp_path):
    names = [
        "logs/a/2/model_50.pt",
        "logs/model_7.pt",
        "logs/model_7.pt.tmp",
        "logs/model_best.pt",
        "[x]12.z",
    ]
    for name in [*names, ".earlier-attempts/1/logs/model_9.pt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert Pattern("**/model_{step}.pt").find(tmp_path) == {names[0]: 50, names[1]: 7}
    assert Pattern("[x]*{step}*").find(tmp_path) == {"[x]12.z": 12}
    assert Pattern("logs/*/{step}").find(tmp_path) == {"logs/a/2": 2}
    assert likely_pattern(tmp_path, ignored=()) == "logs/a/*/model_{step}.pt"
    shutil.rmtree(tmp_path / "logs")
    assert likely_pattern(tmp_path, ignored=()) is None


@pytest.mark.parametrize(
    ("first_now", "first_ever", "start", "again"),
    [(101, 1, 100, False), (100, 0, 100, False), (99, 0, 100, False), (1, 1, 100, True), (10, 10, 10, True)],
)
def test_the_first_step_after_a_resume_tells_how_the_script_counts(first_now, first_ever, start, again):
    assert counts_again(first_now, first_ever, start) == again


def test_a_checkpoint_whose_points_were_lost_in_a_buffer_is_not_used():
    splice = Splice([("r", step, 0.0, None) for step in (10, 20, 30)], "r", start=30)
    assert [splice.misses_points(step, origin=0) for step in (30, 39, 40, 90)] == [False, False, True, True]
    assert [point[1] for point in splice.place([("r", 30, 1.0, None), ("r", 40, 1.0, None)], 0)] == [40]


@pytest.mark.ray
def test_on_ray_scripts_wait_at_rungs_and_outlive_their_workers(tmp_path, on_head):
    plan_kill(tmp_path, "logged 33", "3-0", victim="parent")
    search = {"quality": {"grid": [3, 1]}}
    race = {"search": search, "asha": {"rungs": [0.3], "protect": 1}, "pause": True, "params": {"pace": 0.02}}
    (tmp_path / "sweep.json").write_text(json.dumps(keys_for(tmp_path, resources={"gpu": 0}, **race)))
    result = sweeping.as_json("run", tmp_path / "sweep.json", "--out", tmp_path / "out", env=on_head)
    assert result["leader"] == "c00" and not list(tmp_path.glob("kill *"))
    assert curves(tmp_path / "out")["c00-s0"] == expected(quality=3)
    assert trained(tmp_path).count("3-0 1") == 1
