"""Other tools' distributions, as searches of ours. These raise ValueError where there is none like it."""

import math
from typing import Any

from seedrace.config.axis import Axis, distinct

Search = dict[str, list[Any]]

MOST_LISTED = 100
"""A stepped range that has no kind of its own becomes a choice, up to this many values."""
_LOG_VALUES = ("log_uniform_values", "inv_log_uniform_values")
"""W&B's other logarithmic distributions give their ends as natural logarithms."""
_LARGEST_LOGARITHM = 690


def range_search(low: Any, high: Any, *, whole: bool, log: bool = False, step: Any = None) -> Search:
    """For a range that includes `high`, and whose steps start at `low`."""
    _need_numbers(low, high, step or 1)
    if step and not (whole and step == 1) and not log:
        if math.isclose(low / step, round(low / step)) and math.isclose(high / step, round(high / step)):
            return _checked("qrandint" if whole else "quniform", low, high, step)
        count = math.floor((high - low) / step + 1e-9) + 1
        if not 0 < count <= MOST_LISTED:
            raise ValueError(
                "its ends are no multiples of its step. Write {quniform: [low, high, step]} with some."
            )
        return {"choice": [round(low + index * step, 12) for index in range(count)]}
    if whole:
        return _checked("lograndint" if log else "randint", low, high + 1)
    return _checked("loguniform" if log else "uniform", low, high)


def search_of(parameter: dict[str, Any], *, grid: bool) -> tuple[Search, str | None]:
    """One of a W&B sweep's parameters, and how the result differs from it, if it does."""
    if "values" in parameter:
        return _listed(parameter["values"], parameter.get("probabilities"), grid=grid)
    low: Any = parameter.get("min")
    high: Any = parameter.get("max")
    q = parameter.get("q", 1)
    name = str(
        parameter.get("distribution") or ("int_uniform" if type(low) is type(high) is int else "uniform")
    )
    shape = name.removeprefix("q_")
    change = None
    if shape in ("normal", "log_normal"):
        mu, sigma = parameter.get("mu", 0), parameter.get("sigma", 1)
        _need_numbers(mu, sigma)
        low, high = round(mu - 2 * sigma, 12), round(mu + 2 * sigma, 12)
        change = f"{name} became an even spread over two standard deviations each way."
    elif shape not in ("uniform", "int_uniform", "log_uniform", *_LOG_VALUES, "inv_log_uniform"):
        raise ValueError(f"no search is like {name}. Write a uniform or logit range, or a choice.")
    _need_numbers(low, high, q)
    if shape in ("log_uniform", "inv_log_uniform") and 0 < low < high:
        change = (
            f"{name} takes logarithms. If {low} and {high} are the values themselves, "
            f"write {{loguniform: [{low}, {high}]}}."
        )
    if shape == "inv_log_uniform":  # Its ends are logarithms of 1 / x.
        low, high = -high, -low
    if "log" in shape and shape not in _LOG_VALUES:
        if max(abs(low), abs(high)) > _LARGEST_LOGARITHM:
            raise ValueError(f"its range is beyond any number. {change or f'{name} takes logarithms.'}")
        low, high = (float(f"{math.exp(end):.6g}") for end in (low, high))
    if name == shape or q <= 0:
        return range_search(low, high, whole=shape == "int_uniform", log="log" in shape), change
    search, rounding = _rounded(low, high, q, log="log" in shape)
    return search, " ".join(filter(None, [rounding, change])) or None


def _rounded(low: float, high: float, q: float, *, log: bool) -> tuple[Search, str | None]:
    """W&B rounds a draw to a multiple of q, which is a whole number if q is."""
    whole = q % 1 == 0
    ends = [round(end / q) * int(q) if whole else round(round(end / q) * q, 12) for end in (low, high)]
    if not log:
        return range_search(*ends, whole=whole, step=q), None
    if not whole:
        return range_search(low, high, whole=False, log=True), f"its draws are not rounded to steps of {q}."
    if q == 1:
        return range_search(max(1, ends[0]), ends[1], whole=True, log=True), None
    spread = Axis.parse(_checked("loguniform", low, high))
    values = distinct(max(1, round(spread.at(index / 16) / q)) * int(q) for index in range(17))
    return {"choice": values}, f"it became a choice among multiples of {q}, spread by their logarithm."


def _listed(values: Any, probabilities: Any, *, grid: bool) -> tuple[Search, str | None]:
    if not isinstance(values, list) or not values:
        raise ValueError("its values are not a list. Write {grid: [...]}.")
    uneven = not grid and isinstance(probabilities, list) and len(distinct(probabilities)) > 1
    change = "its probabilities are left out: every value is as likely as the others." if uneven else None
    return {"grid" if grid else "choice": distinct(values)}, change


def _need_numbers(*numbers: Any) -> None:
    if not all(type(each) in (int, float) and abs(each) < 1e300 for each in numbers):
        raise ValueError(
            "it needs a number at each end. Write {uniform: [low, high]}, or {randint: [low, high]}."
        )


def _checked(kind: str, *numbers: Any) -> Search:
    search = {kind: list(numbers)}
    Axis.parse(search)
    return search
