"""A Ray of the sweep's own, on this machine or on the nodes of its Slurm job. Nothing of it is left after."""

import os
import secrets
import signal
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import ray

from seedrace import offline, processes
from seedrace.cluster import ray_internals, slurm
from seedrace.cluster.allocation import allocation
from seedrace.errors import SeedraceError
from seedrace.scratch import remove_abandoned, scratch_folder

OBJECT_STORE_BYTES = 256 << 20
"""Only small messages pass through Ray's object store."""
LONGEST_SOCKET_FOLDER = 39
"""A socket's path has at most 103 bytes on macOS and 107 on Linux, and Ray adds up to 64 to its folder's."""
JOIN_SECONDS = 300
"""For a job's other nodes, which may all be importing Ray from one slow file server."""
_SETTINGS = {
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # At Ray's own 15, any other program on a laptop starves the training.
}


@contextmanager
def head(other_nodes: Mapping[str, str]) -> Iterator[dict[str, str | None]]:
    """Starts it and joins it. Gives the variables that workers must set to have the user's environment.

    `other_nodes` are as `slurm.other_nodes` gives them. With none, Ray listens on loopback only.
    """
    address = slurm.own_address(towards=next(iter(other_nodes.values()))) if other_nodes else None
    with ExitStack() as stack:
        # The machine's other users can reach loopback too.
        stack.enter_context(offline.variables({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        with _start_explained():
            folder = stack.enter_context(_surroundings())
            given = allocation()
            with offline.variables(offline.ray_head(folder / "home")) as user_environment:
                ray.init(
                    address="local",
                    num_cpus=given.cpus,
                    num_gpus=given.gpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    configure_logging=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    _memory=given.memory,
                    _node_ip_address=address,
                    _temp_dir=str(folder),
                )
        if other_nodes:
            stack.enter_context(_spread_to(list(other_nodes)))
        yield user_environment


@contextmanager
def node(head_address: str) -> Iterator[None]:
    """Makes this machine one more node of the head at HOST:PORT."""
    address, given = slurm.own_address(towards=head_address.rpartition(":")[0]), allocation()
    with _surroundings() as folder:
        with offline.variables(offline.ray_head(folder / "home")):
            ray_internals.start_node(
                head_address,
                num_cpus=given.cpus,
                num_gpus=given.gpus,
                object_store_memory=OBJECT_STORE_BYTES,
                memory=given.memory,
                node_ip_address=address,
                temp_dir=str(folder),
            )
        yield


@contextmanager
def _spread_to(nodes: list[str]) -> Iterator[None]:
    deadline = time.monotonic() + JOIN_SECONDS
    with slurm.ray_on(nodes, ray.get_runtime_context().gcs_address) as step:
        while (joined := sum(each["Alive"] for each in ray.nodes()) - 1) < len(nodes):
            if step.poll() is not None or time.monotonic() > deadline:
                raise SeedraceError(
                    f"Only {joined} of the job's {len(nodes)} other nodes joined Ray. The job's log has what "
                    "they said. Check that they have seedrace at the same path, and can reach this node."
                )
            time.sleep(0.2)
        yield


@contextmanager
def _surroundings() -> Iterator[Path]:
    """Gives Ray's folder. The processes that are started within the block end with it."""
    me = psutil.Process()
    others = set(me.children())
    with _ray_folder() as folder, offline.variables(_SETTINGS), ray_internals.private_head():
        try:
            yield folder
        finally:
            _shut_down(set(me.children()) - others)


def _temporary() -> Path:
    return Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()


@contextmanager
def _ray_folder() -> Iterator[Path]:
    """For Ray's logs and sockets. If its path is too long for a socket, Ray gets a link to it in /tmp."""
    _temporary().mkdir(parents=True, exist_ok=True)
    with scratch_folder(_temporary()) as folder:
        if len(bytes(folder)) <= LONGEST_SOCKET_FOLDER:
            yield folder
            return
        with scratch_folder(Path("/tmp")) as short:
            link = short / "ray"
            link.symlink_to(folder)
            yield link


@contextmanager
def _start_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise SeedraceError(
            f"Ray did not start: {cause}. Check that {_temporary()} can be written and has room, or set "
            "RAY_TMPDIR to a short path that does; ray.log has more."
        ) from None


def _shut_down(roots: set[psutil.Process]) -> None:
    """`ray.shutdown` returns while agents and busy workers are still going."""
    started = processes.tree(roots)  # Listed first, since they are orphans once the raylet has gone.
    ray.shutdown()
    processes.end(started, signal.SIGKILL, grace=0)
    remove_abandoned()  # The scratch folders of the workers that were killed.
