"""How one key is searched: the kinds of search, and the values that each gives."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from seedrace.errors import suggest

LISTED = ("grid", "choice")
WHOLE = ("randint", "lograndint", "qrandint")
RANGES = (*WHOLE, "uniform", "loguniform", "quniform", "logit")
KINDS = (*LISTED, *RANGES, "cases")


def identity(value: Any) -> str:
    """Equal for values that mean the same: 4 is 4.0, NaN is NaN, true is not 1, and keys have no order."""
    if isinstance(value, dict):
        return f"{{{','.join(f'{key!r}:{identity(value[key])}' for key in sorted(value, key=str))}}}"
    if isinstance(value, list):
        return f"[{','.join(map(identity, value))}]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def distinct(values: Iterable[Any]) -> list[Any]:
    first: dict[str, Any] = {}
    for value in values:
        first.setdefault(identity(value), value)
    return list(first.values())


def logit(p: float) -> float:
    return math.log(p) - math.log1p(-p)


def expit(x: float) -> float:
    return math.exp(x) / (1 + math.exp(x))


@dataclass(frozen=True)
class Axis:
    kind: str
    values: list[Any]
    """The options of a grid or a choice; else [low, high]. As in Tune, whole numbers in steps of 1 leave
    out high, and every other range includes it."""
    step: float = 1
    """Of `qrandint` and `quniform`, whose values are its multiples."""

    @classmethod
    def parse(cls, written: Any) -> Self:
        """Raises ValueError."""
        if isinstance(written, list):
            shown = json.dumps(written, ensure_ascii=False)
            raise ValueError(f"say how to search the list: {{grid: {shown}}} or {{choice: {shown}}}.")
        if not isinstance(written, dict):
            raise ValueError("a constant belongs under params. To search, write {grid: [...]}.")
        if len(written) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}, as in {{loguniform: [1e-4, 1e-2]}}.")
        ((kind, values),) = written.items()
        if kind in LISTED:
            return cls(kind, _options(kind, values))
        if kind not in RANGES:
            raise ValueError(f"unknown kind of search '{kind}'. {suggest(kind, KINDS)}")
        low, high, *step = _range(kind, values)
        axis = cls(kind, [low, high], *step)
        if step:
            axis._check_step()
        return axis

    @property
    def listed(self) -> bool:
        return self.kind in LISTED

    @property
    def whole(self) -> bool:
        return self.kind in WHOLE

    @property
    def log(self) -> bool:
        return self.kind in ("loguniform", "lograndint")

    @property
    def stepped(self) -> bool:
        return self.whole or self.kind == "quniform"

    @property
    def multiples(self) -> range:
        """A stepped axis's values, counted in steps."""
        low, high = self.values
        if self.whole:
            return range(int(-(-low // self.step)), int(high // self.step) + (self.step > 1))
        return range(round(low / self.step), round(high / self.step) + 1)

    def multiple(self, count: int) -> Any:
        """In decimals, so that 3 steps of 0.05 are 0.15."""
        return count * self.step if self.whole else float(count * Decimal(repr(self.step)))

    @property
    def size(self) -> float:
        """How many different values it has."""
        if self.listed:
            return len(distinct(self.values))
        return self.multiples.stop - self.multiples.start if self.stepped else math.inf

    def options(self) -> Iterable[Any]:
        """Every value of an axis whose size is finite."""
        return distinct(self.values) if self.listed else map(self.multiple, self.multiples)

    def holds(self, value: Any) -> bool:
        if self.listed:
            return identity(value) in map(identity, self.values)
        if type(value) not in (int, float) or not self.values[0] <= value <= self.values[1]:
            return False
        count = round(value / self.step)
        return not self.stepped or (count in self.multiples and self.multiple(count) == value)

    def at(self, quantile: float) -> Any:
        """The value at `quantile` in [0, 1)."""

        def between(low: float, high: float) -> float:
            return low + quantile * (high - low)

        if self.listed:
            return self.values[int(quantile * len(self.values))]
        low, high = self.values
        match self.kind:
            case "randint" | "qrandint":
                return self.multiple(self.multiples.start + int(quantile * self.size))
            case "lograndint":
                return min(high - 1, max(low, int(math.exp(between(math.log(low), math.log(high))))))
            case "quniform":
                return self.multiple(round(between(self.multiples[0], self.multiples[-1])))
            case "loguniform":
                return self.rounded(math.exp(between(math.log(low), math.log(high))))
            case "logit":
                return self.rounded(expit(between(logit(low), logit(high))))
        return self.rounded(between(low, high))

    def rounded(self, value: float) -> float:
        """Few enough digits to read and to copy, and enough to resolve the range."""
        low, high = self.values
        scale = min(high - low, 1 - min(value, high)) if self.kind == "logit" else high - low
        digits = 4 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / scale)))
        return min(high, max(low, float(f"{value:.{digits}g}")))

    def _check_step(self) -> None:
        low, high = self.values
        if self.step <= 0 or max(-low, high) / self.step > 1e15:
            raise ValueError(
                f"the step {self.step} is too small. Write [low, high, step], with step above 0."
            )
        if self.size < 1:
            raise ValueError(f"no multiple of {self.step} lies from {low} to {high}. Write a smaller step.")
        if not self.whole and not all(
            math.isclose(end / self.step, round(end / self.step)) for end in self.values
        ):
            raise ValueError(
                f"as in Tune, both ends must be multiples of the step, {self.step}. "
                "Move them, or list the values as a choice."
            )


def _options(kind: str, values: Any) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise ValueError(f"{kind} needs a list that is not empty, as in {{{kind}: [1, 2, 3]}}.")
    if kind == "grid" and len(set(map(repr, values))) < len(values):
        raise ValueError("the grid lists a value twice, which would race a config against itself. Keep one.")
    return values


def _range(kind: str, values: Any) -> list[Any]:
    count, form = (3, "low, high, step") if kind.startswith("q") else (2, "low, high")
    numbers = isinstance(values, list) and all(type(end) in (int, float) for end in values)
    if not numbers or len(values) != count or not all(abs(end) < 1e300 for end in values):
        takes_a_step = numbers and len(values) == 3 and count == 2 and f"q{kind}" in RANGES
        raise ValueError(
            f"{kind} needs {'two' if count == 2 else 'three'} finite numbers with no quotes, "
            f"as in {{{kind}: [{form}]}}."
            + (f" For a step, write {{q{kind}: {values}}}." if takes_a_step else "")
        )
    low, high, *_ = values
    if low >= high:
        raise ValueError(f"the range from {low} to {high} is empty. Write [{form}], with low below high.")
    if kind.startswith("log") and kind != "logit" and low <= 0:
        example = "16, 257" if kind in WHOLE else "1e-4, 1e-2"
        raise ValueError(
            f"a {kind} range must be positive. Write the values and not their exponents, "
            f"as in {{{kind}: [{example}]}}, or use {kind.removeprefix('log')}."
        )
    if kind == "logit" and not 0 < low < high < 1:
        raise ValueError("a logit range lies between 0 and 1, and leaves both out, as in [0.9, 0.999].")
    if kind in WHOLE and any(end % 1 for end in values):
        raise ValueError(
            f"{kind} needs whole numbers. For fractions use {kind.replace('randint', 'uniform')}."
        )
    return [int(end) if kind in WHOLE else float(end) for end in values]
