"""The next sweep: this one's search, narrowed or widened to where its params did best."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from seedrace.config.axis import Axis, expit, logit
from seedrace.config.sweep import Sweep
from seedrace.race.effects import Effect
from seedrace.race.features import are_numbers
from seedrace.race.state import SweepState
from seedrace.results.formatting import value_text
from seedrace.results.model import Result

MARGIN = 0.1
"""Kept on each side of the best range, as a share of the old range."""
WIDENING = 0.5
"""Added beyond an edge, as a share of the old range."""


def refined(state: SweepState, result: Result) -> tuple[Sweep, list[str]]:
    """(the sweep, a sentence for each change). Keys that showed no effect, and cases, stay as they are."""
    sweep = state.sweep
    search, params, lines = dict(sweep.search), dict(sweep.params), []
    for effect in result.effects:
        key = effect.param
        if key not in search or "cases" in search[key] or not (effect.matters or effect.inert):
            continue
        axis = Axis.parse(search[key])
        values = effect.best[:1] if effect.inert else _values(axis, effect)
        if len(values) == 1:
            del search[key]
            params[key] = values[0]
            reason = "changed nothing" if effect.inert else "did best there"
            lines.append(f"{key} is fixed at {value_text(values[0])}, since it {reason}.")
        elif values != search[key][axis.kind]:
            search[key] = {axis.kind: values}
            change = "widened" if _goes_beyond(values, axis) else "narrowed"
            lines.append(f"{key} is {change} to {axis.kind}: {json.dumps(values, ensure_ascii=False)}.")
    # New draws, so that a range that stays is not tried at the same points again.
    changes = {"name": f"{sweep.name}-refined", "search": search, "params": params}
    drawn = any("grid" not in axis for axis in search.values())
    sweep = sweep.model_copy(update=changes | {"sampler_seed": sweep.sampler_seed + drawn})
    return sweep, lines or ["No param showed where to look next, so the search is unchanged."]


@dataclass(frozen=True)
class _Scale:
    """The scale on which a param's values are evenly spread, and the bounds that it seems to have."""

    to: Callable[[float], float]
    back: Callable[[float], float]

    @classmethod
    def of(cls, axis: Axis) -> Self:
        low, high = min(axis.values), max(axis.values)
        if axis.kind == "logit" or (axis.listed and low > 0 and 0.5 < high < 1):
            return cls(logit, expit)
        if axis.log or (axis.listed and low > 0 and high != 1):
            return cls(math.log, math.exp)
        floor = -math.inf if low < 0 else min(low, 1) if axis.whole else low / 2
        ceiling = (1 + high) / 2 if low >= 0 and high <= 1 else math.inf
        return cls(float, lambda value: min(ceiling, max(floor, value)))


def _values(axis: Axis, effect: Effect) -> list[Any]:
    if not axis.listed:
        return _range(axis, effect)
    if not are_numbers(axis.values):
        return effect.best
    return _grid(axis, effect)


def _grid(axis: Axis, effect: Effect) -> list[Any]:
    """The best values, with one more on each side: half-way to the next, or a step beyond an edge."""
    values, scale = sorted(set(axis.values)), _Scale.of(axis)
    best = [value for value in effect.best if value in values] or values
    first, last = values.index(min(best)), values.index(max(best))
    whole = all(isinstance(value, int) for value in values)
    added = []
    for place, side in ((first, -1), (last, 1)):
        here = scale.to(values[place])
        if 0 <= place + side < len(values):
            # Whole numbers keep their neighbours, since sizes often have to divide one another.
            neighbour = values[place + side]
            added.append(neighbour if whole else _short(scale.back((here + scale.to(neighbour)) / 2)))
        elif effect.edge == ("low" if side < 0 else "high"):
            beyond = scale.back(2 * here - scale.to(values[place - side]))
            added.append(max(round(beyond), min(values[0], 1)) if whole else _short(beyond))
    return sorted({*values[first : last + 1], *added})


def _range(axis: Axis, effect: Effect) -> list[Any]:
    scale = _Scale.of(axis)
    old_low, old_high = map(scale.to, axis.values)
    width = old_high - old_low
    best = [min(axis.values[1], max(axis.values[0], value)) for value in effect.best]
    low = max(old_low, scale.to(min(best)) - MARGIN * width)
    high = min(old_high, scale.to(max(best)) + MARGIN * width)
    low = scale.back(old_low - WIDENING * width if effect.edge == "low" else low)
    high = scale.back(old_high + WIDENING * width if effect.edge == "high" else high)
    if not axis.stepped:
        return [_short(low, high - low), _short(high, high - low)]
    first = max(math.floor(round(low / axis.step, 6)), int(axis.values[0] > 0) if low >= 0 else -(10**15))
    ends = [axis.multiple(first), axis.multiple(max(first + 1, math.ceil(round(high / axis.step, 6))))]
    return [*ends, axis.step] if axis.kind.startswith("q") else ends


def _goes_beyond(values: list[Any], axis: Axis) -> bool:
    ends = values if axis.listed else values[:2]
    return are_numbers(axis.values) and (min(ends) < min(axis.values) or max(ends) > max(axis.values))


def _short(value: float, width: float = math.inf) -> float:
    """Two digits, and more where that would blur a range of `width`, or a discount's distance from 1."""
    resolution = min(abs(value), width, abs(1 - value) if 0 < value < 1 else math.inf)
    return round(value, 1 - math.floor(math.log10(resolution))) if resolution else value
