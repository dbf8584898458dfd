"""Which checks run on which node of a connected cluster, and which of them a sweep needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from seedrace.cluster.connection import Cluster
from seedrace.cluster.node_calls import Call, Host, Lost, call_all
from seedrace.cluster.ray_internals import node_gpu_ids
from seedrace.doctor import gpus, ranks, software
from seedrace.doctor.checks import Check
from seedrace.doctor.folder import Scratch
from seedrace.processes import free_port
from seedrace.scratch import scratch_folder

CHECK_SECONDS = 180
_NODE_FIX = "Install the same seedrace on every node, and look in that node's Ray logs for a crash."


@dataclass(frozen=True)
class Needs:
    """The defaults are for no sweep in particular."""

    kernels: bool = True
    """On the GPUs that Ray offers, if any."""
    nvml: bool = True
    compiler: bool = False
    rendering: bool = True
    ranks: bool = True


def check_nodes(
    cluster: Cluster,
    hosts: Sequence[Host],
    needs: Needs,
    versions: Mapping[str, str],
    scratch: Scratch | None,
) -> Iterator[Check]:
    calls = [Call(host, partial(_check_software, host.name, needs, versions, scratch)) for host in hosts]
    for call, result in zip(calls, call_all(cluster, calls, CHECK_SECONDS), strict=True):
        yield from [lost("node", call.host, result, _NODE_FIX)] if isinstance(result, Lost) else result

    working: list[tuple[Host, str | None]] = []
    calls = [Call(host, partial(_check_gpus, host)) for host in hosts if host.gpus]
    yield from (Check("gpu", host.name, True, "none") for host in hosts if not host.gpus)
    for call, result in zip(calls, call_all(cluster, calls, CHECK_SECONDS), strict=True):
        if isinstance(result, Lost):
            yield lost("gpu", call.host, result, gpus.KERNEL_FIX).needed(needs.kernels)
            continue
        nvml, kernels = result
        yield from (check.needed(needs.kernels) for check in kernels.values())
        yield nvml.needed(needs.nvml)
        working += [(call.host, gpu_id) for gpu_id, check in kernels.items() if check.ok]

    if needs.ranks:
        on_cpus: list[tuple[Host, str | None]] = [(host, None) for host in hosts]
        places = working if needs.kernels and len(working) > 1 else on_cpus * (1 if len(hosts) > 1 else 2)
        yield from _check_ranks(cluster, places)


def lost(name: str, host: Host, result: Lost, fix: str) -> Check:
    when = "The check did not finish" if result.started else "The check did not start"
    return Check(name, host.name, False, f"{when}: {result.reason}", fix)


def _check_software(
    node: str, needs: Needs, versions: Mapping[str, str], scratch: Scratch | None
) -> list[Check]:
    return [
        software.check_versions(node, versions),
        *([scratch.check(node)] if scratch else []),
        software.check_compiler(node).needed(needs.compiler),
        software.check_rendering(node).needed(needs.rendering),
    ]


def _check_gpus(host: Host) -> tuple[Check, dict[str, Check]]:
    ids = node_gpu_ids(host.gpus)
    return gpus.check_nvml(host.name, ids), dict(zip(ids, gpus.check_kernels(host.name, ids), strict=True))


def _check_ranks(cluster: Cluster, places: Sequence[tuple[Host, str | None]]) -> Iterator[Check]:
    """A rank at each (host, GPU). Gives one check a host: its first failure, if it has one."""
    first = places[0][0]
    with scratch_folder() as folder:
        rendezvous = f"file://{folder}/ranks"
        if not cluster.embedded:
            (port,) = call_all(cluster, [Call(first, free_port)], CHECK_SECONDS)
            if isinstance(port, Lost):
                yield lost(ranks.NAME, first, port, _NODE_FIX)
                return
            rendezvous = f"tcp://{first.address}:{port}"
        group = ranks.Group(len(places), rendezvous)
        calls = [
            Call(host, partial(ranks.check_all_reduce, host.name, group, rank, gpu_id))
            for rank, (host, gpu_id) in enumerate(places)
        ]
        results = call_all(cluster, calls, 2 * ranks.SECONDS)
    by_host: dict[Host, list[Check]] = {}
    for call, result in zip(calls, results, strict=True):
        check = lost(ranks.NAME, call.host, result, ranks.FIX) if isinstance(result, Lost) else result
        by_host.setdefault(call.host, []).append(check)
    yield from (min(checks, key=lambda check: check.ok) for checks in by_host.values())
