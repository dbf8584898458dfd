import signal
import subprocess
import time

import psutil

from seedrace import processes


def shell(script):
    """Once it has printed a line."""
    popen = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
    with popen.stdout:
        return popen, popen.stdout.readline()


def test_the_first_signal_is_the_one_given_and_the_exit_status_is_kept():
    popen, _ = shell("trap 'exit 7' USR1; echo; while :; do sleep 0.01; done")
    processes.end([psutil.Process(popen.pid)], signal.SIGUSR1, grace=60)
    assert popen.poll() == 7


def test_what_ignores_it_is_killed_after_the_grace_with_its_children():
    popen, child = shell("trap '' TERM; sleep 999 & echo $!; wait")
    child, began = psutil.Process(int(child)), time.monotonic()
    processes.end([psutil.Process(popen.pid)], grace=0.2)
    assert time.monotonic() - began >= 0.2
    assert popen.poll() == -signal.SIGKILL and not processes.is_alive(child)


def test_a_session_holds_the_orphans_of_a_leader_that_has_exited():
    popen, orphan = shell("sleep 999 & echo $!")
    popen.wait()
    left = processes.session(popen.pid)
    processes.end(left)
    assert [process.pid for process in left] == [int(orphan)]
    assert not processes.session(popen.pid)
