"""Joining a Ray cluster or starting a private one, and finding out what it has."""

import os
import secrets
import signal
import socket
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray.tune import TuneError

from seedrace import offline, processes
from seedrace.cluster import ray_internals
from seedrace.cluster.autoscaler import node_groups
from seedrace.cluster.gpu import card_sizes
from seedrace.cluster.resources import NODE_LABEL, Node
from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact
from seedrace.scratch import remove_abandoned, scratch_folder
from seedrace.storage import header
from seedrace.storage.store import StorageError, Store

HEAD = "node:__internal_head__"
OBJECT_STORE_BYTES = 256 << 20
"""Only small messages pass through Ray's object store."""
LONGEST_SOCKET_FOLDER = 39
"""A socket's path has at most 103 bytes on macOS and 107 on Linux, and Ray adds up to 64 to its folder's."""
NODE_PATIENCE_SECONDS = 60
HEAD_PATIENCE_SECONDS = 40
"""For a fault-tolerant head to return. After 60 s Ray itself would end the driver's process."""


class HeadLost(BaseException):
    """Not an Exception, because Tune cleans up after those with calls that would wait for the head."""


@dataclass
class Cluster:
    cwd: Path = field(default_factory=Path.cwd)
    """The driver's working directory, from before it joined the cluster."""
    embedded: bool = False
    user_environment: dict[str, str | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _cards: dict[str, list[int | None]] = field(default_factory=dict)

    def check_head(self) -> None:
        """Raises HeadLost. Any call to a dead GCS blocks, and cannot be interrupted."""
        deadline = time.monotonic() + (0 if self.embedded else HEAD_PATIENCE_SECONDS)
        while True:
            try:
                return _connect_to(ray.get_runtime_context().gcs_address)
            except OSError as error:
                if time.monotonic() > deadline:
                    raise HeadLost(f"its head (the GCS) has stopped answering: {error}") from None
                time.sleep(1)

    def nodes(self, *, measure_cards: bool) -> list[Node]:
        live = []
        for node in (node for node in ray.nodes() if node["Alive"]):
            node_id = node["NodeID"]
            if measure_cards and node["Resources"].get("GPU") and node_id not in self._cards:
                with suppress(ray.exceptions.RayError):  # It has just died, or will be asked again.
                    count = int(node["Resources"]["GPU"])
                    self._cards[node_id] = on_node(node_id, _measure, count, in_place=self.embedded)
            labels = node["Labels"] | {NODE_LABEL: node_id}
            live.append(
                Node(node["NodeManagerHostname"], node["Resources"], labels, self._cards.get(node_id, []))
            )
        return live + self._node_groups

    @cached_property
    def _node_groups(self) -> list[Node]:
        if self.embedded:
            return []
        head = next(node for node in ray.nodes() if node["Alive"] and HEAD in node["Resources"])
        try:
            return list(on_node(head["NodeID"], node_groups))
        except (ImportError, AttributeError) as error:
            self.warnings.append(
                f"This Ray hides its autoscaler's node groups ({error}), so only live nodes count."
            )
            return []


def _measure(gpus: int) -> list[int | None]:
    """NVML lists every card, also those that the node's Ray was told not to use."""
    return card_sizes(ray_internals.node_gpu_ids(gpus))


def on_node(node_id: str, function: Any, *arguments: Any, in_place: bool = True) -> Any:
    """`in_place` lets the driver's own node be served by the driver, with its own environment."""
    if in_place and node_id == ray.get_runtime_context().get_node_id():
        return function(*arguments)
    task = ray.remote(num_cpus=0, label_selector={NODE_LABEL: node_id})(function)
    result = task.remote(*arguments)
    deadline = time.monotonic() + NODE_PATIENCE_SECONDS
    # A task for a dead node waits for ever, and Ray lists a node for some time after it has died.
    while not ray.wait([result], timeout=1)[0] and time.monotonic() < deadline and _is_alive(node_id):
        pass
    return ray.get(result, timeout=1)


def _is_alive(node_id: str) -> bool:
    return any(node["Alive"] for node in ray.nodes() if node["NodeID"] == node_id)


def held_gpu_ids() -> list[str]:
    """In a worker: those that Ray assigned to it."""
    return list(map(str, ray.get_gpu_ids())) if ray.is_initialized() else []


def can_reach(out: str) -> bool:
    with suppress(StorageError, InputError):
        return Store(out).read(header.FILE) is not None
    return False


@contextmanager
def connect(address: str | None) -> Iterator[Cluster]:
    """To the cluster that is named or already joined; else to one that lasts as long as the block."""
    try:
        with _joined(address) as cluster:
            yield cluster
    except (ray.exceptions.RayError, TuneError, HeadLost) as error:
        traceback.print_exc()
        cause = str(error).strip().splitlines()[-1].rstrip(".")[:400]
        raise SeedraceError(
            f"Ray failed: {cause}. Check that the cluster is up and that every node has seedrace; "
            "ray.log has more. The same command resumes the sweep."
        ) from None


@contextmanager
def _joined(address: str | None) -> Iterator[Cluster]:
    if ray.is_initialized():
        yield Cluster()
        return
    address = address or os.environ.get("RAY_ADDRESS")
    if not address or address == "local":
        with _embedded() as cluster:
            yield cluster
        return
    _check_address(address)
    cluster = Cluster()
    try:
        ray.init(address=address, log_to_driver=False, configure_logging=False)
    except Exception as error:
        raise InputError(
            redact(f"Cannot join Ray at {address}: {error} Check the address, and RAY_AUTH_TOKEN.")
        ) from None
    try:
        yield cluster
    finally:
        ray.shutdown()


def _check_address(address: str) -> None:
    """Ray itself retries a wrong address for minutes."""
    if "://" in address:
        raise InputError(
            redact(
                f"{address} is not a head's own address. On a node of the cluster, give HOST:6379 or auto. "
                "From elsewhere, use `ray job submit --working-dir . -- seedrace run ...`."
            )
        )
    if address == "auto":
        return
    try:
        _connect_to(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Ray head answers at {address} ({error}). Start one, or leave out --address and "
            "RAY_ADDRESS to run on this machine."
        ) from None


def _connect_to(address: str) -> None:
    parts = urlsplit(f"//{address}")
    socket.create_connection((parts.hostname, parts.port or 6379), timeout=10).close()


@contextmanager
def _embedded() -> Iterator[Cluster]:
    me = psutil.Process()
    others = set(me.children())
    parent = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    with ExitStack() as stack:
        with _start_explained(parent):
            folder = stack.enter_context(_ray_folder(parent))
            stack.enter_context(_private_settings())
            stack.callback(lambda: _shut_down(set(me.children()) - others))
            with offline.variables(offline.ray_head(folder / "home")) as user_environment:
                ray.init(
                    address="local",
                    include_dashboard=False,
                    log_to_driver=False,
                    configure_logging=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    _temp_dir=str(folder),
                )
        yield Cluster(embedded=True, user_environment=user_environment)


@contextmanager
def _ray_folder(parent: Path) -> Iterator[Path]:
    """For Ray's logs and sockets. If its path is too long for a socket, Ray gets a link to it in /tmp."""
    parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(parent) as folder:
        if len(bytes(folder)) <= LONGEST_SOCKET_FOLDER:
            yield folder
            return
        with scratch_folder(Path("/tmp")) as short:
            link = short / "ray"
            link.symlink_to(folder)
            yield link


@contextmanager
def _start_explained(parent: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise SeedraceError(
            f"Ray did not start: {cause}. Check that {parent} can be written and has room, or set "
            "RAY_TMPDIR to a short path that does; ray.log has more."
        ) from None


@contextmanager
def _private_settings() -> Iterator[None]:
    settings = {
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # The machine's other users can reach loopback too.
        "RAY_enable_metrics_collection": "0",
        "RAY_worker_niceness": "0",  # At Ray's own 15, any other program on a laptop starves the training.
    }
    with offline.variables(settings), ray_internals.private_head():
        yield


def _shut_down(roots: set[psutil.Process]) -> None:
    """`ray.shutdown` returns while agents and busy workers are still going."""
    started = processes.tree(roots)  # Listed first, since they are orphans once the raylet has gone.
    ray.shutdown()
    processes.end(started, signal.SIGKILL, grace=0)
    remove_abandoned()  # The scratch folders of the workers that were killed.
