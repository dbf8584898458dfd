import re
import signal
import sys

import pytest

from seedrace import SeedraceError, check
from seedrace.trainers.interface import Interrupted, Killed
from tests.support.commands import curve, is_gone, started, sweep_with, wait_for
from tests.support.sessions import InProcess


def test_a_script_runs_in_its_own_folder_with_its_params(tmp_path, capfd):
    script = """
        print("out"), print("err", file=sys.stderr)
        open("saved", "w").write(json.dumps(sys.argv[1:]))
        for step in range(1, 9): log(step, r=step)
    """
    found = curve(tmp_path, script, "{seed}", "{flags}", params={"note": "a 'b' ;c"})
    assert found == [{"r": 1.5}, {"r": 3.5}, {"r": 5.5}, {"r": 7.5}]
    assert (tmp_path / "run/saved").read_text() == """["3", "--note=a 'b' ;c"]"""
    printed = capfd.readouterr()
    assert "\nout\n" in printed.out and printed.err == "err\n"


def test_it_has_a_port_a_ray_and_a_terminal_of_its_own_and_hears_sigint(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "the-sweeps:6379")
    monkeypatch.delenv("TERM", raising=False)
    script = """
        import socket
        assert (os.environ["RAY_ADDRESS"], os.environ["TERM"]) == ("local", "xterm")
        assert os.environ["MASTER_PORT"] == os.environ["PET_MASTER_PORT"]
        server = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
        log(1, r=signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])); log(3, r=0)
        time.sleep(999)
    """
    (tmp_path / "other").mkdir()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # As in a Ray worker.
    try:
        with started(tmp_path, script)[0] as first:
            assert first.step() == {"r": 0}
            with started(tmp_path / "other", script)[0] as second:
                assert second.step() == {"r": 0}
    finally:
        assert signal.SIGINT in signal.pthread_sigmask(signal.SIG_SETMASK, before)


def test_it_never_waits_for_its_output_to_be_read(tmp_path, capfd):
    with started(tmp_path, "print('x' * 10**6); open('done', 'w')")[0]:
        wait_for(tmp_path / "run/done")


def test_a_crash_keeps_its_whole_slices_and_shows_its_last_lines(tmp_path):
    script = (
        "log(2, r=1); log(3, r=1); print('\\x1b[31mloading\\x1b[0m'); raise ValueError('bad \\udcff shape')"
    )
    with started(tmp_path, script)[0] as trainer:
        assert trainer.step() == {"r": 1}
        with pytest.raises(
            SeedraceError, match=r"(?s)status 1\. Its last lines:\n  loading\n.*ValueError: bad"
        ):
            trainer.step()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("log(8, r=1); os.kill(os.getpid(), 9)", "signal 9 .* memory"),
        ("print('done')", "logged no metrics"),
        ("log(1, r=1); log(2, r=1)", "ended at step 2 of 8"),
    ],
)
def test_a_run_that_is_not_whole_fails(tmp_path, script, message):
    with pytest.raises(SeedraceError, match=message):
        curve(tmp_path, script)


def test_a_last_batch_may_fall_short_or_overshoot(tmp_path):
    said = []
    assert curve(tmp_path, "log(3, r=1); log(6, r=2)", said=said) == [{}, {"r": 1}, {"r": 2}, {}]
    script = "log(5, r=1); log(10, r=2); time.sleep(0.3); open('model', 'w')"
    assert curve(tmp_path, script, said=said) == [{}, {}, {"r": 1}, {"r": 2}]
    assert (tmp_path / "run/model").exists() and not said


def test_a_script_that_rounds_up_to_a_whole_batch_gets_to_save(tmp_path):
    said = []
    script = """
        for step in range(1, 11): log(step, r=step, loss=None if step % 5 else 1)
        time.sleep(0.3); open('model', 'w')
    """
    assert curve(tmp_path, script, said=said)[-1]["r"] == 7.5
    assert (tmp_path / "run/model").exists()
    assert len(said) == 1 and "well past step 8" in said[0]


def test_a_script_counts_on_from_first_step(tmp_path):
    found = curve(tmp_path, "[log(800 + step, r=step) for step in range(1, 9)]", first_step=800)
    assert found == [{"r": 1.5}, {"r": 3.5}, {"r": 5.5}, {"r": 7.5}]


@pytest.mark.slow
def test_a_rank_of_torchrun_that_is_killed_counts_as_killed(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--no-python"]
    # torchrun makes one $ of two.
    script = f"os.execv(sys.executable, {[*torchrun, 'sh', '-c', 'kill -KILL $$$$']})"
    with pytest.raises(Killed, match="status 1"):
        curve(tmp_path, script)


def test_ranks_that_torchrun_ended_after_another_failed_do_not_count_as_killed(tmp_path):
    script = r"sys.exit('exitcode  : -15 (pid: 2)\nRoot Cause (first observed failure):\nexitcode  : 1')"
    with pytest.raises(SeedraceError, match="Root Cause") as raised:
        curve(tmp_path, script)
    assert not isinstance(raised.value, Killed)


def test_other_metrics_are_kept_when_the_ranking_one_never_appears(tmp_path):
    assert curve(tmp_path, "log(8, reward=1)")[-1] == {"reward": 1}


TREE = """
    def child(code, **options):
        started = subprocess.Popen([sys.executable, "-S", "-c", code + "; print(); time.sleep(999)"],
                                   stdout=subprocess.PIPE, **options)
        started.stdout.readline()
        return started.pid
    def leave(*_): open("polite", "w"); sys.exit()
    signal.signal(signal.SIGTERM, leave)
    deaf = child("import signal, time; signal.signal(15, signal.SIG_IGN)", start_new_session=True)
    orphan = child("import os, time; os.fork() and os._exit(0); open('orphan', 'w').write(str(os.getpid()))")
    log(1, r=0, own=os.getpid(), deaf=deaf); log(3, r=0)
    time.sleep(999)
"""


def test_a_cut_ends_the_whole_tree_politely_first(tmp_path):
    context, run = started(tmp_path, TREE, stop={"grace": 2})
    with context as trainer:
        first = trainer.step()
        pids = [int(first["own"]), int(first["deaf"]), int((run.folder / "orphan").read_text())]
        assert not any(map(is_gone, pids))
        run.ending.set()
        with pytest.raises(Interrupted):
            trainer.step()
    assert all(map(is_gone, pids))
    assert (run.folder / "polite").exists()


def test_a_child_that_outlives_the_script_does_not_hold_the_run(tmp_path):
    found = curve(tmp_path, "log(8, r=subprocess.Popen(['sleep', '999']).pid)")
    assert is_gone(int(found[-1]["r"]))


def test_a_metric_that_never_appears_fails_the_sweep_with_those_that_do(tmp_path):
    script = """print('{"step": 8, "charts/return": 1, "loss": 2}')"""
    keys = sweep_with([sys.executable, "-S", "-c", script], trainer="command", metric="charts/retrun")
    session = InProcess(tmp_path, **keys)
    session.run()
    assert "charts/return, loss. Did you mean 'charts/return'?" in str(session.controller.error)


def dying(folder, ending, times, **keys):
    """The one run of a script that ends so on its first `times` starts, and how often it was started."""
    starts = folder / "starts"
    script = f"""
        echo >> {starts}; echo '{{"step": 3, "r": 0}}'; echo loading
        if [ $(wc -l < {starts}) -le {times} ]; then {ending}; fi; echo '{{"step": 8, "r": 1}}'
    """
    keys = sweep_with(["sh", "-c", script], trainer="command", seeds=1, **keys)
    return InProcess(folder / "out", **keys).run().configs[0].runs[0], len(starts.read_text())


@pytest.mark.usefixtures("without_nohup")
@pytest.mark.parametrize("ending", ["kill -KILL $$", "kill -TERM $$", "kill -HUP $$", "exit 137", "exit 143"])
def test_a_script_that_is_killed_from_outside_starts_again(tmp_path, ending):
    run, starts = dying(tmp_path, ending, times=1)
    assert (run.state, starts) == ("finished", 2)


@pytest.mark.parametrize(
    ("ending", "starts", "failure"),
    [("kill -KILL $$", 3, "worker died: .* 3 times in a row.* signal 9"), ("kill -SEGV $$", 1, "signal 11")],
)
def test_a_script_that_crashes_or_is_always_killed_fails_with_its_last_lines(
    tmp_path, ending, starts, failure
):
    run, started_times = dying(tmp_path, ending, times=9, retries=2)
    assert (run.state, started_times) == ("failed", starts)
    assert re.search(f"{failure}.*\n  loading", run.failure)


@pytest.mark.parametrize("keys", [{}, {"across": {"env": ["a", "b"]}}, {"budget": 12}])
def test_the_first_run_starts_the_command_that_check_gives(tmp_path, monkeypatch, keys):
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, "-Sc", """print('{"step": 8, "r": 1}')""", "{seed}", "{folder}", "{flags}"]
    keys = sweep_with(command, trainer="command", search={"x": {"uniform": [0, 1]}}, **keys)
    session = InProcess(tmp_path / "sweeps/sweep", **keys)
    session.train(session.suggest())
    (log,) = tmp_path.glob("sweeps/sweep/runs/*/output.log")
    assert log.read_text().startswith(f"$ {check(keys)['estimate']['first_command']}\n")


def test_a_long_last_line_is_not_cut_within_a_secret(tmp_path):
    script = "import sys; sys.exit('x' * 295 + ' ' + sys.argv[2])"
    with pytest.raises(SeedraceError, match=r"x \*\*\*\w$"):
        curve(tmp_path, script, "--hf-token", "mAdEuP-option")
