"""From values to positions, and round numbers to mark an axis with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

LARGEST = 1e150
"""Values are clipped to this, so that their squares are finite."""
REACH = 4
"""How far from the values that matter an axis follows the others, in widths of the former."""


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True)
class Scale:
    start: float
    """The value at 0%. A y axis starts at the top, with its highest value."""
    end: float
    log: bool = False

    @classmethod
    def around(cls, values: ArrayLike, *, log: bool = False, margin: float = 0.05) -> Self:
        finite = _finite(values)
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        if log:
            pad = math.exp(margin * (math.log(high) - math.log(low))) if high > low else 2
            return cls(low / pad, high * pad, log=True)
        size = max(abs(low), abs(high))
        pad = margin * (high - low) if high - low > max(1e-12 * size, 1 / LARGEST) else max(size / 10, 1e-3)
        return cls(low - pad, high + pad)

    @classmethod
    def focused(cls, core: ArrayLike, others: ArrayLike) -> Self:
        """Shows `core`, and `others` but for outliers: one exploded run must not flatten the rest."""
        kept, rest = _finite(core), _finite(others)
        bulk = np.append(kept, np.quantile(rest, [0.3, 0.7], method="nearest") if rest.size > 4 else rest)
        if bulk.size and (width := np.ptp(bulk)):
            rest = rest[(rest >= bulk.min() - REACH * width) & (rest <= bulk.max() + REACH * width)]
        return cls.around(np.append(kept, rest))

    def flipped(self) -> "Scale":
        return Scale(self.end, self.start, self.log)

    def __call__(self, value: float) -> float:
        """What lies beyond the axis is put at its end."""
        warp = math.log if self.log else float
        share = (warp(value) - warp(self.start)) / (warp(self.end) - warp(self.start))
        return round(100 * min(1.0, max(0.0, share)), 2)

    def __contains__(self, value: float) -> bool:
        return min(self.start, self.end) <= value <= max(self.start, self.end)

    def ticks(self, most: int = 6, *, whole: bool = False) -> list[Tick]:
        low, high = sorted((self.start, self.end))
        if not self.log or high < 5 * low:
            candidates = _even_ticks(low, high, most, whole)
        else:
            candidates = _log_ticks(low, high, most)
        values = [value for value in candidates if value in self]
        return [Tick(self(value), label) for value, label in zip(values, labels(values), strict=True)]


def _even_ticks(low: float, high: float, most: int, whole: bool) -> list[float]:
    """The multiples of the smallest round step that cuts the range into at most `most` parts.

    matplotlib's locators are not used, since importing it reads and writes the user's settings.
    """
    least = max((high - low) / most, 1 if whole else 0)
    if not least:
        return [low]
    power = math.floor(math.log10(least))
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= least * (1 - 1e-9))
    step = digit * 10.0**power
    counts = range(math.floor(low / step), math.ceil(high / step) + 1)
    values = [float(f"{count * digit}e{power}") for count in counts]  # 3 * 0.1 would not be 0.3.
    has_too_few = not whole and sum(low <= value <= high for value in values) < 3
    return _even_ticks(low, high, most + 1, whole) if has_too_few else values


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    powers = range(math.ceil(math.log10(low)) - 1, math.floor(math.log10(high)) + 1)
    if high < 100 * low:
        return [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
    stride = math.ceil((len(powers) - 1) / most)
    return [float(f"1e{power}") for power in powers if power % stride == 0]


def labels(values: Sequence[float]) -> list[str]:
    """The shortest that tell the values apart."""
    for digits in range(3, 17):
        if len(set(texts := [_label(value, digits) for value in values])) == len(values):
            break
    return texts


def _label(value: float, digits: int) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return f"{value / size:.{digits}g}{unit}"
    if value and not 1e-3 <= abs(value) < 1e4:
        return np.format_float_scientific(value, digits - 1, trim="-", exp_digits=1).replace("+", "")
    return f"{value:.{max(digits, 4)}g}"


def _finite(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    return array[np.isfinite(array)].clip(-LARGEST, LARGEST)
