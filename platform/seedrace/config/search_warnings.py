"""What a valid sweep file may not mean, and how to search what a trainer has refused."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from seedrace.config.axis import Axis, identity
from seedrace.config.keys import texts_in
from seedrace.config.space import Point, cells
from seedrace.config.sweep import Sweep
from seedrace.config.writing import inline

_NOT_TEXT = {
    r"(?i:yes|no|on|off)": "For a switch, write true or false.",
    r"None|NONE|nil": "For no value, write null.",
    r"(?i:[+-]?((np|math)\.)?(inf|infinity|nan)|float\(.*\))": "For a number, write .inf, -.inf or .nan.",
    r"[\d.e-]+ *(\*\*?|\^|/) *\(?-?[\d.e]+\)?": "Nothing is evaluated: write the number.",
    r"\([\d\s.e-]+,[\d\s.e,-]*\)": "For a list, write it in square brackets, with no quotes.",
}


def warnings(sweep: Sweep, *, typed: bool) -> Iterator[str]:
    """`typed`: the trainer validates its params, and so converts or refuses text itself."""
    if sweep.samples != 8 and not sweep.budget and not any(cell.drawn for cell in cells(sweep.space)):
        yield "'samples' has no effect, because no key is drawn: a grid is always run whole."
    if "seed" in sweep.params:
        yield "params.seed is the same for every run. A run's own seed comes from 'seeds', as run.seed."
    if typed or sweep.command:  # A command gets every value as text.
        return
    values = {f"params.{key}": value for key, value in sweep.params.items()}
    values |= {f"search.{key}": axis.values for key, axis in sweep.axes.items()}
    for key, value in values.items():
        for text in texts_in(value):
            if advice := next((say for form, say in _NOT_TEXT.items() if re.fullmatch(form, text)), None):
                yield f"{key} {'is' if text is value else 'holds'} the text '{text}'. {advice}"
                break


def alike(points: list[Point], params: Sequence[Any]) -> Iterator[str]:
    """Configs that differ as written, and not once the trainer has converted them and added its defaults."""
    first: dict[str, Point] = {}
    for point, typed in zip(points, params, strict=True):
        name = identity(typed.model_dump(warnings=False) if isinstance(typed, BaseModel) else typed)
        if (other := first.setdefault(name, point)) is not point:
            yield f"{inline(other)} and {inline(point)} give the trainer the same params. Keep one."
            return


def notes(sweep: Sweep, *, typed: bool) -> Iterator[str]:
    drawn = [cell for cell in cells(sweep.space) if cell.drawn]
    if drawn and not sweep.budget and (most := max(cell.size for cell in drawn)) < sweep.samples:
        yield f"The drawn keys have only {most} combinations, so each is drawn once."
    for key, axis in sweep.axes.items():
        if axis.kind not in ("uniform", "loguniform"):
            continue
        low, high = axis.values
        if low >= 0.5 and high < 1 and 1 - low > 20 * (1 - high):
            logit = inline({"logit": axis.values})
            yield f"Few draws of {key} will be near 1. To spread 1 - x by its logarithm, write {logit}."
        elif not typed and low >= 1 and high >= 16 and low % 1 == high % 1 == 0:
            yield f"{key} will have fractions. For whole numbers, write {_whole(axis)}."


def remedy(sweep: Sweep, key: str, problem: str) -> str:
    """What to add to a trainer's refusal of the param `key`, where the search is the cause."""
    axes = sweep.axes
    axis = axes.get(key)
    if axis and not axis.listed and not axis.whole and re.search("integer|whole", problem):
        return f" For whole numbers, write {_whole(axis)}."
    if axis and "unknown key" in problem and all(isinstance(option, dict) for option in axis.values):
        return f" To set these keys together, write {inline({'cases': axis.values})}."
    if "," in key:
        return " Keys that change together are written NAME: {cases: [{a: 1, b: 2}, {a: 3, b: 4}]}."
    others = [
        name
        for name in axes
        if name != key and re.search(rf"\b{re.escape(name.rpartition('.')[2])}\b", problem)
    ]
    if others and (axis or len(others) > 1) and "unknown key" not in problem:
        names = ", ".join(f"{name}: ..." for name in ([key] if axis else []) + others)
        return (
            f" To race only the combinations that are valid, list them: NAME: {{cases: [{{{names}}}, ...]}}."
        )
    return ""


def _whole(axis: Axis) -> str:
    low, high = math.ceil(axis.values[0]), math.floor(axis.values[1])
    if axis.step > 1:
        return inline({"qrandint": [low, high, round(axis.step)]})
    return inline({"lograndint" if axis.log else "randint": [low, high + 1]})
