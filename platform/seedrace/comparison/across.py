"""`compare --across`: one score from several tasks, which are scaled as in a sweep and are never rivals."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedrace.comparison.reference import read_scales
from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import Run, Runs, places_text
from seedrace.errors import InputError
from seedrace.race.scores import mean
from seedrace.race.tasks import TaskScales
from seedrace.race.verdict import interval
from seedrace.results.formatting import listing, params_text, task_name
from seedrace.results.model import ConfigResult, RunResult, Scale
from seedrace.results.tasks import counted_runs, scale_of, scaled, scores_of

Task = dict[str, Any]

NO_KEY = "none"
"""`--across none` says that no param is a task."""
TASK_NAMES = ("task", "task name", "env", "env id", "env name", "environment", "gym id", "game")
"""A param with such a name is the task, also without --across."""
ORIGINS = ("source", "sweep")
"""The params that say where a run was read. There may be one source for each task."""


def with_task_key(by: Sequence[str], across: str | None) -> list[str]:
    """The params that a reader must find."""
    return list(by) if across in (None, NO_KEY, *by) else [*by, str(across)]


def split_tasks(found: Runs, by: Sequence[str], across: str | None) -> tuple[Runs, list[str]]:
    """Move each run's task out of its params, and out of `by`.

    Params that follow from the task alone go too, such as a length of training that each task has.
    """
    known = list(dict.fromkeys(key for run in found.runs for key in run.params))
    runs, notes = found.runs, []
    if across is None and (key := _named_like_a_task(runs, known, by)):
        runs = [_with_task(run, key) for run in runs]
        notes.append(f"{key} is taken as the task. If its values are rivals, add --across {NO_KEY}.")
    elif across is not None and across != NO_KEY:
        own = [key for run in runs for key in run.task]
        key = names.find(across, [*known, *own], f"{found.name}: no run has the param")
        runs = [_with_task(run, key) for run in runs]
    if not any(run.task for run in runs):
        return found, list(by)
    if taskless := [run.place for run in runs if not run.task]:
        raise InputError(
            f"{found.name}: some runs name no task: {places_text(taskless)}. "
            "Give each its task, name it with --across, or leave them out."
        )
    task_keys = {key for run in runs for key in run.task}
    asked = {_key_of(name, [*known, *task_keys]) for name in by} - set(ORIGINS)
    following = [key for key in known if key not in task_keys | asked and _follows_task(key, runs)]
    if following:
        notes.append(f"Taken as part of the task, since the task alone decides it: {listing(following)}.")
    gone = task_keys | set(following)
    runs = [replace(run, params={k: v for k, v in run.params.items() if k not in gone}) for run in runs]
    kept = [name for name in by if _key_of(name, [*known, *gone]) not in gone]
    return replace(found, runs=runs, notes=[*found.notes, *notes]), kept


def _key_of(name: str, keys: Sequence[str]) -> str:
    return names.find(name, keys, "No run has the param")


def _named_like_a_task(runs: Sequence[Run], known: Sequence[str], by: Sequence[str]) -> str | None:
    """With `--by env` and nothing else, the user has asked for a ranking of its values."""
    for key in known:
        words = names.bare(key).replace(".", " ").replace("/", " ")
        if words not in TASK_NAMES or [_key_of(name, known) for name in by] == [key]:
            continue
        values = {json.dumps(run.params.get(key)) for run in runs}
        is_an_object = any(" at 0x" in value for value in values)
        if 1 < len(values) < len(runs) and "null" not in values and not is_an_object:
            return key
    return None


def _with_task(run: Run, key: str) -> Run:
    value = run.params.get(key)
    return run if value in (None, "") else replace(run, task=run.task | {key: value})


def _follows_task(key: str, runs: Sequence[Run]) -> bool:
    pairs = {(json.dumps(run.task), json.dumps(run.params.get(key))) for run in runs}
    tasks, values = zip(*pairs, strict=True)
    return len(set(tasks)) == len(pairs) and len(set(values)) > 1


def tasks_of(found: Runs) -> list[Task]:
    """In the source's order."""
    return list({json.dumps(run.task, sort_keys=True): run.task for run in found.runs if run.task}.values())


def score_across(
    configs: Sequence[ConfigResult], tasks: Sequence[Task], mode: str, reference: Path | None, *, raced: bool
) -> list[Scale]:
    """Give each config its score over `tasks`, and return their scales."""
    if reference and not tasks:
        raise InputError("--reference scales tasks. Name the param that is the task, as in --across env.")
    if not tasks:
        return []
    _check_every_task_is_run(configs, tasks)
    scales = []
    if reference:
        scales = read_scales(reference, [task_name(task) for task in tasks], mode)
    elif len(tasks) > 1:
        scales = _own_scales(configs, tasks, mode, raced)
    for config in configs:
        by_task = [scores_of(sorted(runs, key=_seed)) for runs in counted_runs(config, tasks)]
        config.task_scores = [mean(scores) if scores else None for scores in by_task]
        for scores, scale in zip(by_task, scales, strict=False):
            scores[:] = [scaled(score, scale, mode) for score in scores]
        config.seed_scores = seed_scores(by_task)
        config.seeds, config.interval = len(config.seed_scores), interval(config.seed_scores)
        config.score = mean(config.seed_scores) if config.seed_scores else None
    return scales


def seed_scores(by_task: Sequence[Sequence[float]]) -> list[float]:
    """A seed's score is its mean over the tasks. The first run on each task makes the first seed, and so on.

    There are as many seeds as the task with the fewest runs has. Another task's runs are dealt out among
    them, so that every run counts, and the mean of the seeds is the mean of the tasks' means.
    """
    seeds = min(map(len, by_task))
    if not seeds:
        return []
    dealt = []
    for scores in by_task:
        hands = [mean(scores[seed::seeds]) for seed in range(seeds)]
        correction = mean(scores) - mean(hands)  # Hands of unequal size weigh their runs unequally.
        dealt.append([hand + correction for hand in hands])
    # As in a sweep, a tie stays a tie whatever rounding a change of units brings.
    return [round(mean(scores), 10) if len(scores) > 1 else scores[0] for scores in zip(*dealt, strict=True)]


def _seed(run: RunResult) -> int:
    return run.seed or 0


def _own_scales(
    configs: Sequence[ConfigResult], tasks: Sequence[Task], mode: str, raced: bool
) -> list[Scale]:
    """A race gives its best configs more seeds, so there the seeds that every config has make the scale."""
    sign = 1 if mode == "max" else -1
    by_config = [[run for run in each.runs if not run.spare] for each in configs if each.state != "out"]

    def scores_on(task: Task, *, shared_only: bool) -> list[float]:
        on_task = [[run for run in runs if run.task == task] for runs in by_config]
        count = min(map(len, on_task), default=0) if shared_only else None
        ended = [run for runs in on_task for run in runs[:count] if run.state in ("finished", "cut")]
        return [sign * score for score in scores_of(ended)]

    scales = TaskScales(
        lambda iteration: [scores_on(task, shared_only=raced) for task in tasks],
        lambda index: scores_on(tasks[index], shared_only=False),
    )
    return [scale_of(span, sign) for span in scales.spans(None)]


def _check_every_task_is_run(configs: Sequence[ConfigResult], tasks: Sequence[Task]) -> None:
    """A mean over fewer tasks is not comparable. A config that is out or dropped is no finalist."""
    for config in (config for config in configs if config.state not in ("out", "cut")):
        own = [run.task for run in config.runs]
        if missing := [task_name(task) for task in tasks if task not in own]:
            raise InputError(
                f"{params_text(config.params) or config.id} has no run on {listing(missing)}, so it cannot "
                f"be compared --across {listing(list(tasks[0]))}. If each task has settings of its own, name "
                "what the tasks share, as in --by algorithm. Otherwise leave out that config or that task, "
                f"or add --across {NO_KEY} if these are no tasks."
            )
