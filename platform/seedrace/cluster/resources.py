"""From what a sweep asks for, and what a cluster has, to the requests that Ray is given."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seedrace.cluster.gpu import CONTEXT_BYTES
from seedrace.config.sweep import Resources

NODE_LABEL = "ray.io/node-id"
CARD_LABEL = "seedrace/gpu-memory"
"""GiB per card. It stands in for NVML, and wins over it."""
_ACCELERATOR = "accelerator_type:"


@dataclass(frozen=True)
class Node:
    """A live node, or a kind of node that an autoscaler may add."""

    name: str
    resources: Mapping[str, float]
    labels: Mapping[str, str] | None = None
    """None for an autoscaler's node whose labels are not known until it is up."""
    cards: Sequence[int | None] = ()
    """The usable bytes of each real card, where NVML tells them."""
    count: int = 1

    @property
    def is_live(self) -> bool:
        return NODE_LABEL in (self.labels or {})

    @property
    def card_bytes(self) -> float | None:
        """Of its smallest card, since Ray may hand out any of them."""
        if label := re.match(r"\d+\.?\d*", (self.labels or {}).get(CARD_LABEL, "")):
            return float(label[0]) * 2**30
        return min(filter(None, self.cards), default=None)

    def __str__(self) -> str:
        parts = [f"{self.resources.get(kind, 0):g} {kind}" for kind in ("CPU", "GPU")]
        parts += [name.removeprefix(_ACCELERATOR) for name in self.resources if name.startswith(_ACCELERATOR)]
        parts += [f"{self.card_bytes / 2**30:.1f} GiB a card"] if self.card_bytes else []
        parts += [
            f"{key}={value}" for key, value in (self.labels or {}).items() if not key.startswith("ray.io/")
        ]
        name = self.name if self.is_live else f"up to {self.count} x {self.name}"
        return f"{name} ({', '.join(parts)})"


@dataclass(frozen=True)
class ResourceRequest:
    """One worker process's request."""

    cpu: float
    gpu: float
    accelerator: str | None
    labels: tuple[tuple[str, str], ...]
    declared_only: bool = field(default=False, compare=False)
    """Its GPUs have no cards behind them, so NCCL cannot start."""

    @property
    def bundle(self) -> dict[str, float]:
        amounts = {"CPU": self.cpu, "GPU": self.gpu}
        if self.accelerator:
            amounts[_ACCELERATOR + self.accelerator] = 0.001
        return {name: amount for name, amount in amounts.items() if amount}

    def room_on(self, node: Node) -> int:
        for key, rule in self.labels:
            known = node.is_live or not key.startswith("ray.io/")  # Ray adds its own labels as a node starts.
            if known and node.labels is not None and not _matches(node.labels.get(key), rule):
                return 0
        room = {
            name: int(node.resources.get(name, 0) / amount + 1e-6) for name, amount in self.bundle.items()
        }
        if 0 < self.gpu < 1:  # A fraction never spans cards.
            room["GPU"] = int(node.resources.get("GPU", 0)) * int(1 / self.gpu + 1e-6)
        return min(room.values()) * node.count

    def __str__(self) -> str:
        parts = [f"{self.cpu:g} CPU", *([f"{self.gpu:g} GPU"] if self.gpu else []), self.accelerator]
        parts += [f"{key}={rule}" for key, rule in self.labels if key != NODE_LABEL]
        return ", ".join(filter(None, parts))


def _matches(label: str | None, rule: str) -> bool:
    """Ray's selectors: `a`, `!a`, `in(a,b)` and `!in(a,b)`."""
    listed = re.fullmatch(r"!?in\((.*)\)", rule)
    values = [value.strip() for value in listed[1].split(",")] if listed else [rule.removeprefix("!")]
    return (label in values) != rule.startswith("!")


def capacity(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> dict[ResourceRequest, int]:
    """The requests that can be met, and how many runs of each fit at once. Empty if none can be."""
    requests = _packed_by_memory(asked, nodes) if asked.gpu_bytes else [_plain(asked, uses_gpu, nodes)]
    live = [node for node in nodes if node.is_live]
    fitting = {}
    for request in requests:
        pinned = dict(request.labels).get(NODE_LABEL, "").startswith("in(")
        now = sum(request.room_on(node) for node in live)
        # An autoscaler's counts include the nodes that are up already.
        later = 0 if pinned else sum(request.room_on(node) for node in nodes if not node.is_live)
        if runs := max(now, later) // asked.workers:
            fitting[request] = runs
    return fitting


def _request(asked: Resources, gpu: float, nodes: Sequence[Node], *, pinned: bool = False) -> ResourceRequest:
    labels = dict(asked.labels)
    if pinned:
        labels[NODE_LABEL] = f"in({','.join(sorted((node.labels or {})[NODE_LABEL] for node in nodes))})"
    with_gpus = [node for node in nodes if node.resources.get("GPU")]
    declared_only = all(node.is_live and not node.cards for node in with_gpus)
    return ResourceRequest(asked.cpu, gpu, asked.accelerator, tuple(labels.items()), declared_only)


def _plain(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> ResourceRequest:
    if asked.gpu is not None:
        return _request(asked, asked.gpu, nodes)
    whole = _request(asked, 1, nodes)
    available = sum(map(whole.room_on, nodes)) >= asked.workers
    return whole if asked.accelerator or (uses_gpu and available) else _request(asked, 0, nodes)


def _packed_by_memory(asked: Resources, nodes: Sequence[Node]) -> list[ResourceRequest]:
    """One request for each share of a card. A run takes a card of unknown size whole."""
    needed = (asked.gpu_bytes or 0) + CONTEXT_BYTES
    with_gpus = [node for node in nodes if node.resources.get("GPU")]
    large_enough = [node for node in with_gpus if (node.card_bytes or needed) >= needed]
    by_share = defaultdict(list)
    for node in (node for node in large_enough if node.is_live):
        # NCCL needs a card for each rank.
        by_share[1 if asked.workers > 1 else _share(node.card_bytes, needed)].append(node)
    requests = [_request(asked, share, alike, pinned=True) for share, alike in by_share.items()]

    groups = [node for node in large_enough if not node.is_live]
    live = sorted((node.labels or {})[NODE_LABEL] for node in with_gpus if node.is_live)
    if groups and len(live) < sum(node.count for node in with_gpus if not node.is_live):
        # This request brings up a new node, and gives way to another once that is measured.
        labels = asked.labels | ({NODE_LABEL: f"!in({','.join(live)})"} if live else {})
        too_small = {
            (node.labels or {})[CARD_LABEL] for node in with_gpus if not node.is_live and node not in groups
        }
        labels |= {CARD_LABEL: f"!in({','.join(sorted(too_small))})"} if too_small else {}
        requests.append(ResourceRequest(asked.cpu, 1, asked.accelerator, tuple(labels.items())))
    return requests


def _share(card_bytes: float | None, needed: int) -> float:
    """Rounded down to Ray's resolution, so that the last run fits too."""
    return math.floor(1e4 / min(100, card_bytes // needed)) / 1e4 if card_bytes else 1


def refusal(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> str:
    request = _request(asked, 1, nodes) if asked.gpu_memory else _plain(asked, uses_gpu, nodes)
    asked_for = f"{request}{f' with {asked.gpu_memory}' if asked.gpu_memory else ''}"
    hint = (
        f" A run's CUDA context takes {CONTEXT_BYTES / 2**30:g} GiB beyond gpu_memory."
        if asked.gpu_memory
        else ""
    )
    if asked.accelerator and not all(node.is_live for node in nodes):
        hint += (
            f" A node group that is not up must declare the resource {_ACCELERATOR}{asked.accelerator}: "
            'see docs/kubernetes.md, "Several kinds of GPU".'
        )
    return (
        f"Each run asks for {f'{asked.workers} workers of ' if asked.workers > 1 else ''}{asked_for}, "
        f"which this cluster can never provide. It has: {'; '.join(map(str, nodes))}. "
        f"Lower 'resources', or use a larger cluster.{hint}"
    )


def gpu_question(asked: Resources, nodes: Sequence[Node]) -> str | None:
    """For runs that may need a GPU, if they could have one and the sweep does not say whether they should."""
    if asked.gpu is not None or asked.gpu_memory or asked.accelerator:
        return None
    if not _plain(asked, True, nodes).gpu:
        return None
    return (
        "There is a GPU here, and the sweep does not say whether its runs train on one. "
        "Write 'resources: {gpu: 1}', a fraction such as 0.25 to share a card, or 0 to stay on the CPU."
    )


def warning(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> str | None:
    """If a GPU that the sweep did not ask for leaves most of the cluster idle."""
    if asked.gpu is not None or asked.gpu_memory or asked.accelerator:
        return None
    with_gpu, without = (sum(capacity(asked, each, nodes).values()) for each in (uses_gpu, False))
    if 2 * with_gpu > without:
        return None
    return (
        f"Each run takes a whole GPU, so {with_gpu} can train at once, against {without} on the CPU. "
        "To choose, write 'resources: {gpu: 1}', a fraction such as 0.25, or 0."
    )
