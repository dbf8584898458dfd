"""Whether the rows of a table are runs or the steps of runs, and which rows make each run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from seedrace.comparison.sources.columns import Column, Sheet, named
from seedrace.comparison.sources.names import METRIC_PREFIXES, bare, is_bookkeeping
from seedrace.errors import InputError
from seedrace.loggers.steps import STEP_NAMES
from seedrace.results.formatting import listing

_RUN_NAMES = ("run", "run name", "name", "trial", "logdir", "rep", "repeat", "replicate")
"""These may name a run, or may be the same for all the seeds of a config."""
_LONG = 8
"""So many rows in a row do not ascend by chance."""


@dataclass(frozen=True)
class Curves:
    step: Column
    steps: dict[int, float]
    """By row."""
    runs: list[list[int]]
    logged: list[Column]
    """They looked like params, but change along a run."""
    warnings: list[str]


def step_columns(sheet: Sheet, asked: str | None) -> list[Column]:
    if asked:
        return [named(asked, sheet.others, METRIC_PREFIXES, str(sheet.path))]
    columns = {bare(each.name).rpartition("/")[2]: each for each in sheet.others if not each.is_declared}
    return [columns[name] for name in STEP_NAMES if name in columns and columns[name].is_numeric]


def steps_in(sheet: Sheet, column: Column, rows: Sequence[int]) -> dict[int, float]:
    steps = {}
    for row in rows:
        try:
            steps[row] = column.table.number(column.cells[row])
        except ValueError:
            raise InputError(
                f"{sheet.place(row)}: {column.name} is '{column.cells[row][:40]}', which is not a number. "
                "Give every row its step, or name another column with --step."
            ) from None
    return steps


def find_curves(sheet: Sheet, rows: Sequence[int], asked: str | None) -> Curves | None:
    """None if each row is a run. `asked` is the step column, if the user named it."""
    identified = bool(any(sheet.seed.cells) or sheet.run_id.name)
    groups = _groups(sheet, rows)
    varying = [column for column in step_columns(sheet, asked) if _differs(column, groups)]
    step = next((column for column in varying if all(column.cells[row] for row in rows)), None)
    if step is None and varying and (asked or (identified and 2 * len(groups) <= len(rows))):
        step = varying[0]
    if step is None or (not asked and 2 * len(rows) < 3 * len(groups)):
        _refuse_repeated_ids(sheet, groups)
        return None
    steps = steps_in(sheet, step, rows)
    runs = groups if identified else _restarts(sheet, step, steps, groups, certain=bool(asked))
    if runs is None:
        return None
    mixed = [
        column
        for column in sheet.other_params
        if column not in varying and not is_bookkeeping(column.name) and _differs(column, runs)
    ]
    if mixed and not asked and max(map(len, runs)) < 4:  # More likely a param that --by leaves out.
        _refuse_repeated_ids(sheet, groups)
        return None
    _refuse_repeated_steps(sheet, step, runs)
    names = [column.name for column in mixed if column.is_declared or not column.is_numeric]
    warning = f"The rows of one run differ in {listing(names)}. If they are several runs, add it to --by."
    return Curves(step, steps, runs, varying + mixed, [warning] if names else [])


def episodes_of_runs(sheet: Sheet, rows: Sequence[int]) -> list[list[int]]:
    """For `--step none`. With no seed or id, an episode number that starts again marks the next run."""
    curves = None if any(sheet.seed.cells) or sheet.run_id.name else find_curves(sheet, rows, None)
    return curves.runs if curves else _groups(sheet, rows)


def compared_steps(sheet: Sheet) -> Iterator[str]:
    for column in sheet.by.values():
        if bare(column.name) in STEP_NAMES and not column.is_declared and not column.name.endswith("s"):
            yield f"{column.name} looks like the step of a curve. If it is, leave it out of --by."


def _groups(sheet: Sheet, rows: Sequence[int]) -> list[list[int]]:
    """Rows that nothing names as different runs."""
    by = sheet.by.values() if sheet.by or sheet.run_id.name else sheet.other_params
    labels = [sheet.run_id] if sheet.run_id.name else [sheet.optional(name) for name in _RUN_NAMES]
    columns = [*by, sheet.seed, *labels]
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(column.cells[row] for column in columns)].append(row)
    return list(groups.values())


def _differs(column: Column, groups: list[list[int]]) -> bool:
    return any(column.cells[row] != column.cells[group[0]] for group in groups for row in group)


def _restarts(
    sheet: Sheet, step: Column, steps: dict[int, float], groups: list[list[int]], *, certain: bool
) -> list[list[int]] | None:
    """With no seed or id, a run is a stretch over which the step rises."""
    if all(_is_interleaved([steps[row] for row in group]) for group in groups):
        raise InputError(
            f"{sheet.path} has several rows for each {step.name}, and nothing says which run a row "
            f"belongs to. Add a seed column, or keep only the rows of the last {step.name}."
        )
    runs = [run for group in groups for run in _rising(group, steps)]
    length = len(steps) / len(runs)
    on_a_grid = 2 * len(set(steps.values())) <= len(steps) or len({steps[run[0]] for run in runs}) == 1
    return runs if certain or length >= _LONG or (length >= 3 and on_a_grid) else None


def _is_interleaved(steps: list[float]) -> bool:
    counts = Counter(steps)
    return len(counts) >= 3 and min(counts.values()) > 1 and steps == sorted(steps)


def _rising(group: list[int], steps: dict[int, float]) -> Iterator[list[int]]:
    run = group[:1]
    for before, row in pairwise(group):
        if steps[row] <= steps[before]:
            yield run
            run = []
        run.append(row)
    yield run


def _refuse_repeated_ids(sheet: Sheet, groups: list[list[int]]) -> None:
    for first, second, *_ in (group for group in groups if len(group) > 1 and sheet.run_id.cells[group[0]]):
        raise InputError(
            f"{_both(sheet, first, second)}: {sheet.run_id.name} '{sheet.run_id.cells[first]}' appears "
            "twice, which would count one run as two. If the rows are a curve, name its step column with "
            f"--step. Otherwise keep one row for each run.{_hint(sheet, first, second)}"
        )


def _refuse_repeated_steps(sheet: Sheet, step: Column, runs: list[list[int]]) -> None:
    """A few steps repeat after a resume, or where two episodes end at once."""
    repeats = []
    for run in runs:
        seen: dict[str, int] = {}
        scored = (row for row in run if sheet.metric.cells[row])
        repeats += [(first, row) for row in scored if (first := seen.setdefault(step.cells[row], row)) != row]
    if 5 * len(repeats) > 2 * sum(bool(sheet.metric.cells[row]) for run in runs for row in run):
        first, second = repeats[0]
        raise InputError(
            f"{_both(sheet, first, second)}: {step.name} {step.cells[first]} appears twice in one run. "
            f"Name the column that tells the two apart with another --by.{_hint(sheet, first, second)}"
        )


def _both(sheet: Sheet, first: int, second: int) -> str:
    return f"{sheet.path}, lines {sheet.lines[first]} and {sheet.lines[second]}"


def _hint(sheet: Sheet, first: int, second: int) -> str:
    names = [column.name for column in sheet.other_params if column.cells[first] != column.cells[second]]
    return f" They differ in {listing(names)}." if names else ""
