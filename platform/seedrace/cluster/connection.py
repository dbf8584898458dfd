"""Joining a Ray cluster or starting a private one, and finding out what it has."""

import os
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.tune import TuneError

from seedrace.cluster import private_ray, ray_internals, slurm
from seedrace.cluster.autoscaler import node_groups
from seedrace.cluster.gpu import card_sizes
from seedrace.cluster.resources import NODE_LABEL, Node
from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact
from seedrace.storage import header
from seedrace.storage.store import StorageError, Store

HEAD = "node:__internal_head__"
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
    if not address or address in ("local", slurm.ADDRESS):
        with private_ray.head(slurm.other_nodes() if address == slurm.ADDRESS else {}) as user_environment:
            yield Cluster(embedded=True, user_environment=user_environment)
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
