"""The keys `budget`, `tolerance` and `across`, as a sweep file writes them. The parsers raise ValueError."""

import math
import re
from typing import Any

from seedrace.config import units
from seedrace.config.axis import distinct
from seedrace.config.keys import leaves
from seedrace.config.rules import Budget, Tolerance, default_seeds

CANDIDATES = 256
"""The default of `samples` with a budget."""
MAX_TASKS = 100


def with_defaults(data: dict[str, Any]) -> dict[str, Any]:
    """A sweep's keys, with the defaults that a budget or a tolerance changes."""
    budget, tolerance = data.get("budget") is not None, data.get("tolerance") is not None
    if not budget and not tolerance:
        return data
    seeds = default_seeds(data.get("seeds", {}), budget=budget, tolerance=tolerance)
    return ({"samples": CANDIDATES} if budget else {}) | data | {"seeds": seeds}


def written_budget(written: Any) -> float | str | None:
    """A number of runs, or a duration as it was written."""
    if written is None:
        return None
    runs = re.fullmatch(r"(\d+\.?\d*) *(runs?)?", str(written).strip().lower())
    if runs and 0 < (count := float(runs[1])) < 1e9:
        return int(count) if count.is_integer() else count
    try:
        if runs or not isinstance(written, str):
            raise ValueError
        units.seconds(written)
    except ValueError:
        raise ValueError(
            f"write a number of full runs, as 40, or a wall time, as 8h; not {written}."
        ) from None
    return written


def budget_of(written: float | str) -> Budget:
    return Budget(seconds=units.seconds(written)) if isinstance(written, str) else Budget(runs=written)


def written_tolerance(written: Any) -> float | str | None:
    if written is None:
        return None
    tolerance = Tolerance.parse(written)
    return f"{100 * tolerance.amount:g}%" if tolerance.relative else tolerance.amount


def written_across(written: Any) -> dict[str, list[Any]]:
    """By dotted key."""
    example = "as in {env: [Hopper-v5, Walker2d-v5]}"
    if not isinstance(written, dict):
        raise ValueError(f"name the param and list its values, {example}.")
    across = {key.removesuffix(".grid"): values for key, values in (leaves(written) if written else ())}
    for key, values in across.items():
        if not isinstance(values, list) or not values:
            raise ValueError(f"'{key}' needs a list of tasks, {example}.")
        if len(distinct(values)) < len(values):
            raise ValueError(f"'{key}' lists a task twice, which would count it double. Keep one.")
        if key.rpartition(".")[2] in ("seed", "seeds"):
            raise ValueError("a seed is not a task. Write 'seeds: [0, 1, 2]' at the top level.")
    if (tasks := math.prod(map(len, across.values()))) > MAX_TASKS:
        raise ValueError(f"every combination is a task, which makes {tasks:,}. The limit is {MAX_TASKS}.")
    return across
