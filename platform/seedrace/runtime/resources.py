"""From what a sweep asks for, and what a cluster has, to the requests that Ray is given."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seedrace.spec.sweep import Resources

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
    """None for an autoscaler's, whose labels Ray does not tell."""
    cards: Sequence[int] = ()
    """Bytes on each real card."""
    count: int = 1

    @property
    def is_live(self) -> bool:
        return self.labels is not None

    @property
    def card_bytes(self) -> float | None:
        """Of its smallest card, since Ray may hand out any of them."""
        if label := re.match(r"\d+\.?\d*", (self.labels or {}).get(CARD_LABEL, "")):
            return float(label[0]) * 2**30
        return min(self.cards, default=None)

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
class Shape:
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
        if node.labels is not None and not all(
            _matches(node.labels.get(key), rule) for key, rule in self.labels
        ):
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


def capacity(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> dict[Shape, int]:
    """The requests that can be met, and how many runs of each fit at once. Empty if none can be."""
    shapes = _packed_by_memory(asked, nodes) if asked.gpu_bytes else [_plain(asked, uses_gpu, nodes)]
    live = [node for node in nodes if node.is_live]
    fitting = {}
    for shape in shapes:
        pinned = dict(shape.labels).get(NODE_LABEL, "").startswith("in(")
        now = sum(shape.room_on(node) for node in live)
        # An autoscaler's counts include the nodes that are up already.
        later = 0 if pinned else sum(shape.room_on(node) for node in nodes if not node.is_live)
        if runs := max(now, later) // asked.workers:
            fitting[shape] = runs
    return fitting


def _shape(asked: Resources, gpu: float, nodes: Sequence[Node], *, pinned: bool = False) -> Shape:
    labels = dict(asked.labels)
    if pinned:
        labels[NODE_LABEL] = f"in({','.join(sorted((node.labels or {})[NODE_LABEL] for node in nodes))})"
    with_gpus = [node for node in nodes if node.resources.get("GPU")]
    declared_only = all(node.is_live and not node.cards for node in with_gpus)
    return Shape(asked.cpu, gpu, asked.accelerator, tuple(labels.items()), declared_only)


def _plain(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> Shape:
    if asked.gpu is not None:
        return _shape(asked, asked.gpu, nodes)
    whole = _shape(asked, 1, nodes)
    available = sum(map(whole.room_on, nodes)) >= asked.workers
    return whole if asked.accelerator or (uses_gpu and available) else _shape(asked, 0, nodes)


def _packed_by_memory(asked: Resources, nodes: Sequence[Node]) -> list[Shape]:
    """One shape for each node, since cards differ; a run on a card of unknown size takes it whole."""
    needed = asked.gpu_bytes or 1
    with_gpus = [node for node in nodes if node.resources.get("GPU")]
    large_enough = [node for node in with_gpus if node.is_live and (node.card_bytes or needed) >= needed]
    if asked.workers > 1:  # NCCL needs a card for each rank.
        shapes = [_shape(asked, 1, large_enough, pinned=True)] if large_enough else []
    else:
        shapes = [
            _shape(asked, _share(node.card_bytes, needed), [node], pinned=True) for node in large_enough
        ]
    if any(not node.is_live for node in with_gpus):
        # This one brings up a new node. Once that is measured the shape changes, and its worker is let go.
        known = ",".join(sorted((node.labels or {})[NODE_LABEL] for node in with_gpus if node.is_live))
        labels = asked.labels | ({NODE_LABEL: f"!in({known})"} if known else {})
        shapes.append(Shape(asked.cpu, 1, asked.accelerator, tuple(labels.items())))
    return shapes


def _share(card_bytes: float | None, needed: int) -> float:
    """Rounded down to Ray's resolution, so that the last run fits too."""
    return math.floor(1e4 / min(100, card_bytes // needed)) / 1e4 if card_bytes else 1


def refusal(asked: Resources, uses_gpu: bool, nodes: Sequence[Node]) -> str:
    shape = _shape(asked, 1, nodes) if asked.gpu_memory else _plain(asked, uses_gpu, nodes)
    request = f"{shape}{f' with {asked.gpu_memory}' if asked.gpu_memory else ''}"
    return (
        f"Each run asks for {f'{asked.workers} workers of ' if asked.workers > 1 else ''}{request}, "
        f"which this cluster can never provide. It has: {'; '.join(map(str, nodes))}. "
        "Lower 'resources', or use a larger cluster."
    )
