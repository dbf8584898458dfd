"""Calling functions on given nodes, each in a new process, so that a crash or a hang costs one call."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from seedrace import offline
from seedrace.cluster.connection import Cluster
from seedrace.cluster.resources import NODE_LABEL, ResourceRequest

START_SECONDS = 60


@dataclass(frozen=True)
class Host:
    """A live node."""

    id: str
    name: str
    address: str
    gpus: int
    has_driver: bool


@dataclass(frozen=True)
class Call:
    host: Host
    function: Callable[[], Any]
    request: ResourceRequest | None = None
    """What it holds meanwhile. With none it also runs on a node that is busy."""


@dataclass(frozen=True)
class Lost:
    """In place of a call's result."""

    reason: str
    started: bool = True


def hosts(cluster: Cluster) -> list[Host]:
    """The driver's first. Nodes are named as in a sweep's results."""
    own = ray.get_runtime_context().get_node_id()
    found = [
        Host(
            id=node["NodeID"],
            name=node["NodeManagerHostname"] + ("" if cluster.embedded else f"/{node['NodeID'][:4]}"),
            address=node["NodeManagerAddress"],
            gpus=int(node["Resources"].get("GPU", 0)),
            has_driver=node["NodeID"] == own,
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
    return sorted(found, key=lambda host: (not host.has_driver, host.name))


def call_all(cluster: Cluster, calls: Sequence[Call], seconds: float) -> list[Any]:
    """At once. Gives each call's result, or `Lost`."""
    actors = [_actor(call) for call in calls]
    try:
        ready = [actor.call.remote(offline.set_variables, cluster.user_environment) for actor in actors]
        results = _results(ready, START_SECONDS)
        results = [Lost(each.reason, started=False) if isinstance(each, Lost) else None for each in results]
        started = [index for index, result in enumerate(results) if result is None]
        calling = [actors[index].call.remote(calls[index].function) for index in started]
        for index, result in zip(started, _results(calling, seconds), strict=True):
            results[index] = result
        return results
    finally:
        for actor in actors:
            ray.kill(actor)


class _Process:
    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


def _actor(call: Call) -> Any:
    bundle = dict(call.request.bundle) if call.request else {}
    remote: Any = ray.remote(_Process)
    return remote.options(
        num_cpus=bundle.pop("CPU", 0),
        num_gpus=bundle.pop("GPU", 0),
        resources=bundle,
        label_selector={NODE_LABEL: call.host.id},
    ).remote()


def _results(references: Sequence[Any], seconds: float) -> list[Any]:
    deadline, results = time.monotonic() + seconds, []
    for reference in references:
        try:
            results.append(ray.get(reference, timeout=max(0.1, deadline - time.monotonic())))
        except ray.exceptions.GetTimeoutError:
            results.append(Lost(f"no answer within {seconds:g} s"))
        except ray.exceptions.RayError as error:
            crashed = isinstance(error, ray.exceptions.ActorDiedError) and not error.actor_init_failed
            results.append(Lost("its process died" if crashed else str(error).strip().splitlines()[-1]))
    return results
