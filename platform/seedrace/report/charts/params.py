"""Score against each searched param."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

from seedrace.config.axis import Axis
from seedrace.race.effects import Effect
from seedrace.report.charts.scales import Scale, Tick, labels
from seedrace.results.effects import sentence
from seedrace.results.formatting import value_text
from seedrace.results.model import ConfigResult, Result

MAX_SLOTS = 8
"""A grid of more numbers than this gets a continuous axis."""
LABEL_ROOM = 48
"""How many characters fit side by side below a panel."""
MAX_POINTS = 1000
MAX_LINKED = 40
BEST_MARGIN = 3
"""In % of the width."""

Point = tuple[float, float]
"""(x, score)."""


@dataclass(frozen=True)
class Panel:
    key: str
    ticks: list[Tick]
    points: list[tuple[ConfigResult, float]]
    """With their x. The best comes last, and so lies on top."""
    log: bool
    legend: list[str]
    """The values that the ticks 1, 2, ... stand for, where they are too long to be ticks themselves."""
    edge: str = ""
    """`smallest` or `largest`, if the leader has that value of a grid."""
    effect: Effect | None = None

    @property
    def finding(self) -> str:
        if self.effect and (self.effect.matters or self.effect.inert):
            return sentence(self.effect)
        return self.edge and f"The leader has the {self.edge} value tried, so a better one may lie beyond it."

    @property
    def best(self) -> list[tuple[float, float]]:
        """The stretches of x in which a param that matters did best."""
        if not self.effect or not self.effect.matters:
            return []
        stretches = []
        for ends in [self.effect.best] if self.effect.is_range else ([value] for value in self.effect.best):
            if xs := [x for config, x in self.points if config.params[self.key] in ends]:
                stretches.append((max(0.0, min(xs) - BEST_MARGIN), min(100.0, max(xs) + BEST_MARGIN)))
        return stretches

    @property
    def links(self) -> list[tuple[Point, Point]]:
        """Between neighbours that differ in this param alone, and so show its effect."""
        slices = defaultdict(list)
        for config, x in sorted(self.points, key=lambda point: point[1]):
            if config.score is not None:
                others = [value for key, value in config.params.items() if key != self.key]
                slices[repr(others)].append((x, config.score))
        pairs = [pair for points in slices.values() for pair in pairwise(points)]
        return pairs if len(self.points) <= MAX_LINKED else []


@dataclass(frozen=True)
class ParamsChart:
    y: Scale
    panels: list[Panel]


def params_chart(result: Result, axes: dict[str, Axis]) -> ParamsChart | None:
    tried = [
        each for each in result.configs if each.params and (each.score is not None or each.state == "out")
    ]
    scores = [config.score for config in tried if config.score is not None]
    if len(tried) < 2 or not scores:
        return None
    shown = tried[: MAX_POINTS // 10] + tried[MAX_POINTS // 10 :: math.ceil(len(tried) / MAX_POINTS)]
    leader = result.config(result.leader) if result.leader and result.state == "finished" else None
    effects = {effect.param: effect for effect in result.effects}
    panels = [
        replace(_panel(key, axis, having, leader), effect=effects.get(key))
        for key, axis in axes.items()
        if len(axis.values) > 1 and (having := [each for each in shown[::-1] if _is_on(axis, key, each)])
    ]
    return ParamsChart(Scale.focused(scores[:3], scores).flipped(), panels) if panels else None


def _panel(key: str, axis: Axis, configs: list[ConfigResult], leader: ConfigResult | None) -> Panel:
    listed = axis.listed
    numeric = all(type(value) in (int, float) and math.isfinite(value) for value in axis.values)
    edge = ""
    if leader and leader.finalist and listed and numeric and len(axis.values) > 2:
        edge = {min(axis.values): "smallest", max(axis.values): "largest"}.get(leader.params.get(key), "")
    if numeric and not (listed and len(axis.values) <= MAX_SLOTS):
        log = axis.log or (listed and 0 < 30 * min(axis.values) < max(axis.values))
        x = Scale.around(axis.values, log=log)
        points = [(config, x(config.params[key])) for config in configs]
        return Panel(key, x.ticks(5, whole=axis.whole), points, log, [], edge)

    options = {repr(value): value for value in (sorted(axis.values) if numeric else axis.values)}
    names = labels([*map(float, options.values())]) if numeric else [*map(value_text, options.values())]
    slots = Scale(0.5, len(options) + 0.5)
    points = _in_slots(key, list(options), configs, slots)
    if len(names) * (1 + max(map(len, names))) > LABEL_ROOM:
        return Panel(key, slots.ticks(12, whole=True), points, False, names, edge)
    return Panel(
        key, [Tick(slots(slot), name) for slot, name in enumerate(names, 1)], points, False, [], edge
    )


def _is_on(axis: Axis, key: str, config: ConfigResult) -> bool:
    """A case may leave a key out, or set it to a value that is off its axis."""
    return key in config.params and axis.holds(config.params[key])


def _in_slots(
    key: str, options: list[str], configs: list[ConfigResult], slots: Scale
) -> list[tuple[ConfigResult, float]]:
    """Configs that share a value stand side by side, in the order of their ids."""
    sharing = defaultdict(list)
    for config in sorted(configs, key=lambda config: config.id):
        sharing[repr(config.params[key])].append(config.id)
    xs: dict[str, float] = {}
    for slot, option in enumerate(options, 1):
        ids = sharing[option]
        step = min(0.025 * len(options), 0.6 / max(1, len(ids)))
        xs |= {name: slots(slot + step * (place - (len(ids) - 1) / 2)) for place, name in enumerate(ids)}
    return [(config, xs[config.id]) for config in configs if config.id in xs]
