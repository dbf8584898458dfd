"""The Slurm job that this process runs in: its other nodes, its time limit, and putting it back in the queue.

`ray symmetric-run` is of no use on a node that jobs share. It refuses to start if any Ray runs there, and
it ends with `ray stop`, which kills every Ray of the same user.
"""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from seedrace.errors import InputError, SeedraceError

ADDRESS = "slurm"
"""As `--address`: a private Ray on all the nodes of the job."""
WARNING = signal.SIGUSR2
"""The signal that the sbatch file asks for before the time limit. Tune takes SIGUSR1 for itself."""
LEAVE_SECONDS = 15
"""How long the other nodes are given to end their Ray. Slurm kills what is left when the job ends."""


def other_nodes() -> dict[str, str]:
    """The address of each, by its name in Slurm."""
    if "SLURMD_NODENAME" not in os.environ:
        raise InputError(
            "--address slurm works only on a node of a Slurm job. `seedrace init slurm` writes a file for "
            "sbatch. To run on this machine, leave out --address."
        )
    here, names = os.environ["SLURMD_NODENAME"], os.environ["SLURM_JOB_NODELIST"]
    if names == here:
        return {}
    listed = _ask("sinfo", "--noheader", "--all", "--Node", f"--nodes={names}", "--format=%N %o")
    return {name: address for name, address in map(str.split, listed.splitlines()) if name != here}


def own_address(towards: str) -> str:
    """This node's IP address on its route to another. A host's own name often stands for loopback."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((towards, 9))  # For UDP this only chooses the route, and sends nothing.
        return str(probe.getsockname()[0])


@contextmanager
def ray_on(nodes: list[str], head: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `slurm_node.py` on each. The token travels in the environment, which other users cannot read."""
    command = [
        "srun",
        f"--nodelist={','.join(nodes)}",
        f"--nodes={len(nodes)}",
        f"--ntasks={len(nodes)}",
        "--ntasks-per-node=1",
        "--whole",  # All that the job has on the node,
        "--overlap",  # which the user's own steps may use too.
        "--export=ALL",
        "--mpi=none",
        *("--no-kill", "--kill-on-bad-exit=0", "--wait=0"),  # The loss of one node leaves the others up.
        *(sys.executable, "-P", "-m", "seedrace.cluster.slurm_node", head),
    ]
    step = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield step
    finally:
        with suppress(subprocess.TimeoutExpired):
            step.communicate(timeout=LEAVE_SECONDS)  # It closes their input, which tells them to end.
        step.terminate()


def end_time() -> float:
    """When the time limit falls, as `time.time` counts. Infinite if there is none, or Slurm does not say."""
    with suppress(SeedraceError, ValueError):
        return float(_ask("squeue", "--noheader", f"--jobs={os.environ['SLURM_JOB_ID']}", "--format=%e"))
    return float("inf")


def requeue() -> None:
    """Slurm then ends this job, and later starts its script again."""
    _ask("scontrol", "requeue", os.environ["SLURM_JOB_ID"])


def _ask(*command: str) -> str:
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    try:
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    except subprocess.CalledProcessError as error:
        raise SeedraceError(f"`{' '.join(command)}` failed: {error.stderr.strip()}") from None
    except FileNotFoundError:
        raise SeedraceError(f"There is no {command[0]} on PATH. Add Slurm's programs to it.") from None
