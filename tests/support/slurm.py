"""A real Slurm of two nodes, both on this machine, in a network of its own that leads nowhere."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.servers import BIN, serve, wait_until

PROGRAMS = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip")
NETWORK = (
    "ip link set lo up && ip addr add 10.98.0.1/32 dev lo && ip addr add 10.98.0.2/32 dev lo "
    '&& touch "$0" && exec sleep infinity'
)
# A job that was requeued waits out cred_expire, which is 2 minutes by default.
CONFIG = """
ClusterName=test
SlurmctldHost={host}(10.98.0.1)
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=n1 NodeHostname={host} NodeAddr=10.98.0.1 Port=17001 CPUs=2
NodeName=n2 NodeHostname={host} NodeAddr=10.98.0.2 Port=17002 CPUs=2
PartitionName=main Nodes=ALL Default=YES
"""


def why_not():
    """None if Slurm can run here."""
    missing = [name for name in PROGRAMS if not shutil.which(name)]
    if missing:
        return f"needs {', '.join(missing)}: .ci/run names the packages"
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        return "slurmd needs root, and the right to make a network namespace"
    return None


@dataclass(frozen=True)
class Slurm:
    prefix: list[str]
    """Runs a command in its network."""
    env: dict[str, str]

    def __call__(self, *command, cwd=None, **variables):
        done = subprocess.run(
            [*self.prefix, *map(str, command)],
            env=self.env | variables,
            cwd=cwd,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def job(self, job_id):
        words = self("scontrol", "--oneliner", "show", "job", job_id).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def ended(self, job_id):
        wait_until(lambda: not self("squeue", "--noheader", "--jobs", job_id), "the job to end")
        return self.job(job_id)


@contextmanager
def slurm_cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        config = folder / "slurm.conf"
        config.write_text(CONFIG.format(host=socket.gethostname().partition(".")[0], folder=folder))
        env = os.environ | {"SLURM_CONF": str(config), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

        def start(name, *command, ready=lambda: True):
            return stack.enter_context(serve(command, env=env, log=folder / f"{name}.log", ready=ready))

        up = folder / "up"
        network = start("network", "unshare", "--net", "sh", "-c", NETWORK, up, ready=up.exists)
        slurm = Slurm(["nsenter", f"--net=/proc/{network.pid}/ns/net"], env)
        slurm("mungekey", "--create", "--keyfile", folder / "munge.key")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        start("munged", *slurm.prefix, "munged", "-Ff", *options, ready=(folder / "munge.socket").exists)
        start("slurmctld", *slurm.prefix, "slurmctld", "-D")
        for node in ("n1", "n2"):
            start(node, *slurm.prefix, "slurmd", "-D", "-N", node)
        wait_until(lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle", "Slurm's nodes", 60)
        try:
            yield slurm
        finally:  # A job's processes are not descendants of slurmd.
            slurm("scancel", "--partition=main")
            wait_until(lambda: not slurm("squeue", "--noheader"), "the jobs to end")
