"""The settings of a race, as a sweep file writes them and as the race uses them."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MIN_SEEDS = 3
"""What each side of a comparison needs before one can be called the better."""
MAX_SEEDS = 1000
HELD_OUT_SEEDS = 5
"""For the leader, and as many for the baseline. A budget gives each at most an eighth of itself."""
SETTLING_SEEDS = 20
"""The default of `seeds.max` with a tolerance."""


class Seeds(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    start: int = Field(2, ge=1, le=MAX_SEEDS)
    """Every config starts with this many seeds. With a `budget`, the default is 1."""
    max: int = Field(5, ge=1, le=MAX_SEEDS)
    """The best two configs end with this many. With a `tolerance`, the default is 20."""
    ahead: bool = False
    """Idle workers train the leaders' next seeds, so that the same result comes sooner."""

    @model_validator(mode="before")
    @classmethod
    def _default_follows_the_other(cls, data: Any) -> Any:
        match data:
            case {"start": int(start)} if "max" not in data:
                return {**data, "max": max(start, 5)}
            case {"max": 1} if "start" not in data:
                return {**data, "start": 1}
        return data

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start > self.max:
            raise ValueError(f"start ({self.start}) is above max ({self.max}). Raise max or lower start.")
        return self


class Asha(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    rungs: list[Annotated[float, Field(allow_inf_nan=False)]] = [0.5]
    """Where configs are compared, as fractions of a full run."""
    reduction_factor: float = Field(4, gt=1, allow_inf_nan=False)
    """A config in the top 1/reduction_factor goes on."""
    protect: int = Field(4, ge=1)
    """A config among the best this many also goes on."""

    @field_validator("rungs", mode="before")
    @classmethod
    def _one_or_many(cls, rungs: Any) -> Any:
        return [rungs] if isinstance(rungs, int | float) else rungs

    @field_validator("rungs")
    @classmethod
    def _fractions(cls, rungs: list[float]) -> list[float]:
        if not all(0 < rung < 1 for rung in rungs):
            raise ValueError("rungs are fractions of a run, between 0 and 1: write [0.5] for half-way.")
        return sorted(set(rungs))


def parse_seeds(value: Any) -> Seeds | list[int]:
    """A count, a list or a mapping. Raises ValueError."""
    if isinstance(value, dict | Seeds):
        return Seeds.model_validate(value)
    if _is_whole(value) and 1 <= value <= MAX_SEEDS:
        return list(range(int(value)))
    if isinstance(value, list | tuple) and 1 <= len(value) <= MAX_SEEDS:
        if not all(_is_whole(seed) and 0 <= seed < 2**31 for seed in value):
            raise ValueError("a seed is a whole number from 0 to 2147483647.")
        if len(set(value)) < len(value):
            raise ValueError("a seed is listed twice, which would count one run as two. Remove it.")
        return [int(seed) for seed in value]
    raise ValueError(
        f"write a count from 1 to {MAX_SEEDS}, a list such as [4, 7, 9], or {{start: 2, max: 5}}."
    )


def parse_asha(value: Any) -> Asha | None:
    """A mapping, or a switch. Raises ValueError."""
    if isinstance(value, dict | Asha):
        return Asha.model_validate(value)
    if (switch := str(value).lower()) in ("true", "on", "yes", "false", "off", "no"):
        return Asha() if switch in ("true", "on", "yes") else None
    raise ValueError("write false, or a mapping such as {rungs: [0.5], reduction_factor: 4, protect: 4}.")


@dataclass(frozen=True)
class Budget:
    """One of the two is set."""

    runs: float = 0
    seconds: float = 0


@dataclass(frozen=True)
class Tolerance:
    amount: float
    relative: bool = False
    """Whether `amount` is a share of the span of the configs' scores."""

    @classmethod
    def parse(cls, written: Any) -> Self:
        """A number or a percentage. Raises ValueError."""
        if match := re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(%?)", str(written).strip().lower()):
            amount, relative = float(match[1]), bool(match[2])
            if amount <= (100 if relative else 1e300):
                return cls(amount / 100 if relative else amount, relative)
        raise ValueError(
            f"'{written}' is not a tolerance. Write the gap that is too small to matter, "
            "in the metric's units, as 0.02, or as a share of the scores' span, as 10%."
        )


def default_seeds(written: Any, *, budget: bool, tolerance: bool) -> Any:
    """`seeds` as written, with the defaults that a budget or a tolerance changes."""
    if not isinstance(written, dict):
        return written
    start = written.get("start")
    most = seed_limit(start if isinstance(start, int) else 2)
    return ({"start": 1} if budget else {}) | ({"max": most} if tolerance else {}) | written


def seed_limit(seeds: int) -> int:
    """How many seeds a finalist that has `seeds` may reach under a tolerance, if the user does not say."""
    return min(MAX_SEEDS, max(SETTLING_SEEDS, 2 * seeds))


def _is_whole(value: Any) -> bool:
    return not isinstance(value, bool) and isinstance(value, int | float) and value % 1 == 0


@dataclass(frozen=True, kw_only=True)
class Rules:
    iterations: int
    order: tuple[int, ...]
    """Every config's index, in the order in which they start."""
    seeds: tuple[int, ...]
    """The seeds that the best configs end with, before any fresh ones."""
    start_seeds: int
    ahead: bool
    asha: Asha | None
    rungs: tuple[int, ...]
    """In iterations."""
    tasks: int = 1
    """A seed has a run on each."""
    budget: Budget | None = None
    tolerance: Tolerance | None = None
    seed_limit: int = 0
    """The most seeds that a finalist gets under a tolerance, fresh ones included."""
    baseline: int | None = None
    """Its config's index."""
    held_out: int = HELD_OUT_SEEDS

    @classmethod
    def of(
        cls,
        configs: int,
        iterations: int,
        seeds: Seeds | Sequence[int],
        asha: Asha | None,
        *,
        tasks: int = 1,
        budget: Budget | None = None,
        tolerance: Tolerance | None = None,
        baseline: int | None = None,
    ) -> Self:
        staged = seeds if isinstance(seeds, Seeds) else Seeds(start=len(seeds), max=len(seeds))
        limit = staged.max if isinstance(seeds, Seeds) else seed_limit(len(seeds))
        # With a tolerance two seeds choose the finalists, and the rest are kept fresh.
        most = max(staged.start, min(2, limit - MIN_SEEDS)) if tolerance else staged.max
        # The small margin keeps 0.07 * 100, which is 7.000000000000001, at 7.
        rungs = {math.ceil(rung * iterations - 1e-9) for rung in asha.rungs} if asha and configs > 1 else ()
        order = random.Random(0).sample(range(configs), configs)
        order.sort(key=lambda index: index != baseline)
        held_out = HELD_OUT_SEEDS
        if budget:
            held_out = min(held_out, round(budget.runs / tasks / 8)) if budget.runs else MIN_SEEDS
        return cls(
            iterations=iterations,
            order=tuple(order),
            baseline=baseline,
            held_out=held_out,
            seeds=tuple(range(most) if isinstance(seeds, Seeds) else seeds),
            start_seeds=staged.start if configs > 1 or budget else most,
            ahead=staged.ahead,
            asha=asha,
            rungs=tuple(sorted(rung for rung in rungs if 0 < rung < iterations)),
            tasks=tasks,
            budget=budget,
            tolerance=tolerance,
            seed_limit=limit,
        )

    def seed(self, index: int) -> int:
        """A config's `index`-th seed. Past the listed ones, seeds continue above the largest."""
        beyond = index - len(self.seeds)
        return self.seeds[index] if beyond < 0 else max(self.seeds) + 1 + beyond

    @property
    def rounds(self) -> list[tuple[int, int]]:
        """(how many of the best configs, are brought to how many seeds), in order."""
        configs, most = len(self.order), len(self.seeds)
        rounds = [(max(4, math.ceil(configs / 8)), 2), (max(3, math.ceil(configs / 16)), 3), (2, most)]
        return [(best, min(seeds, most)) for best, seeds in rounds if min(seeds, most) > self.start_seeds]

    @property
    def first_stop(self) -> int:
        """The first rung, or the end if there is none."""
        return self.rungs[0] if self.rungs else self.iterations

    @property
    def finalist_seeds(self) -> int:
        return min(3, len(self.seeds))
