"""The sbatch file under a real Slurm. `scancel` sends the warning, since a true limit is a minute or more."""

import json
import shlex
import sys
import uuid
from itertools import pairwise

import psutil
import pytest

import seedrace as api
from seedrace.sweeps.examples import write_example
from tests.support import slurm as support
from tests.support.servers import wait_until
from tests.support.sweeping import LOCAL, Sweep

pytestmark = [
    pytest.mark.ray,
    pytest.mark.xdist_group("slurm"),
    pytest.mark.skipif(bool(support.why_not()), reason=support.why_not() or ""),
]


@pytest.fixture(scope="module")
def slurm():
    with support.slurm_cluster() as slurm:
        yield slurm


class Job:
    def __init__(self, slurm, sweep, *options, with_ray=True):
        self.slurm, self.sweep, self.marker = slurm, sweep, uuid.uuid4().hex
        self.temporary = sweep.folder / "tmp"
        self.temporary.mkdir()
        variables = {"MARKER": self.marker, "TMPDIR": str(self.temporary)}
        if not with_ray:
            program = sweep.folder / "seedrace"
            program.write_text(f'#!/bin/bash\nexec {shlex.join(LOCAL)} "$@"\n')
            program.chmod(0o755)
            variables["PATH"] = f"{sweep.folder}:{slurm.env['PATH']}"
        command = ["sbatch", "--parsable", *options, write_example("slurm", sweep.folder)]
        self.id = slurm(*command, sweep.file, "--out", sweep.out, cwd=sweep.folder, **variables)

    @property
    def log(self):
        return (self.sweep.folder / f"slurm-{self.id}.out").read_text()

    def wait_until(self, condition):
        def is_met():
            assert self.slurm("squeue", "--noheader", "--jobs", self.id), self.log
            return condition()

        wait_until(is_met, "the sweep")

    def warn(self):
        self.slurm("scancel", "--batch", "--signal=USR2", self.id)

    def ended(self):
        """(its state, how often it was requeued)."""
        job = self.slurm.ended(self.id)
        return job["JobState"], int(job["Restarts"])

    def processes(self):
        marked = psutil.process_iter(["environ", "cmdline"])
        return [each for each in marked if self.marker in (each.info["environ"] or {}).values()]


def workers_of(sweep):
    return {line["pid"] for line in sweep.trace()} if sweep.trace_file.exists() else set()


def gated(folder, **keys):
    """Its runs crawl until the file `gate` exists."""
    params = {"gate": str(folder / "gate"), "gate_at": 0}
    return Sweep(folder, **{"tracking": False, "seeds": 1, "iterations": 200, "params": params} | keys)


def test_a_sweep_that_needs_three_time_limits_finishes_from_one_sbatch_on_its_one_cpu(slurm, tmp_path):
    sweep = gated(tmp_path, search={"quality": {"grid": [1, 2]}})
    job = Job(slurm, sweep, "--cpus-per-task=1")
    for start in (1, 2):
        job.wait_until(lambda start=start: len(workers_of(sweep)) >= start)
        job.warn()
    job.wait_until(lambda: len(workers_of(sweep)) >= 3)
    (tmp_path / "gate").touch()

    assert job.ended() == ("COMPLETED", 2), job.log
    result = api.load(sweep.out)
    assert (result.state, result.leader, result.compute.iterations) == ("finished", "c01", 400)
    assert not sweep.repeats()
    trace = sweep.trace()
    assert all(first["ended"] <= second["began"] for first, second in pairwise(trace))
    assert not job.processes() and not list(job.temporary.iterdir())


def test_two_nodes_train_behind_a_token_and_leave_nothing_behind(slurm, tmp_path):
    sweep = gated(tmp_path, seeds=2)
    job = Job(slurm, sweep, "--nodes=2", "--cpus-per-task=1")
    job.wait_until(lambda: len(workers_of(sweep)) == 2)
    workers = [psutil.Process(pid) for pid in workers_of(sweep)]
    assert {worker.parent().environ()["SLURMD_NODENAME"] for worker in workers} == {"n1", "n2"}

    token = workers[0].parent().environ()["RAY_AUTH_TOKEN"]
    words = [word for each in job.processes() for word in each.info["cmdline"]]
    assert not any(token in word for word in words)
    (head,) = {word.partition("=")[2] for word in words if word.startswith("--gcs-address=")}
    without_token = f"""
from ray._raylet import GcsClient
try:
    GcsClient(address="{head}").get_all_node_info(timeout=5)
except Exception as error:
    print(type(error).__name__)
"""
    assert slurm(sys.executable, "-c", without_token, RAY_AUTH_MODE="disabled") == "AuthenticationError"

    (tmp_path / "gate").touch()
    assert job.ended() == ("COMPLETED", 0), job.log
    assert api.load(sweep.out).state == "finished"
    assert not job.processes() and not list(job.temporary.iterdir())


def test_a_failed_sweep_is_not_requeued(slurm, tmp_path):
    job = Job(slurm, gated(tmp_path, params={"fault": "raise"}), with_ray=False)
    assert job.ended() == ("FAILED", 0) and "the robot fell over" in job.log


def test_a_job_that_saves_nothing_within_its_time_limit_is_not_requeued(slurm, tmp_path):
    started = tmp_path / "started"
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\n"
        "def train(params, run):\n"
        "    for _ in range(run.iterations):\n"
        f"        pathlib.Path({json.dumps(str(started))}).touch()\n"
        "        time.sleep(0.2)\n"
        "        run.report({'score': 1})\n"
    )
    job = Job(slurm, gated(tmp_path, trainer="slow:train", metric="score", mode="max"), with_ray=False)
    job.wait_until(started.exists)
    job.warn()
    assert job.ended() == ("FAILED", 0) and "was not requeued" in job.log


def test_a_sweep_that_was_asked_to_stop_is_not_requeued_at_the_time_limit(slurm, tmp_path):
    sweep = gated(tmp_path)
    job = Job(slurm, sweep, with_ray=False)
    job.wait_until(lambda: workers_of(sweep))
    api.stop(sweep.out, after_runs=True)
    job.warn()
    assert job.ended() == ("COMPLETED", 0), job.log
    assert api.load(sweep.out).state == "stopped"
