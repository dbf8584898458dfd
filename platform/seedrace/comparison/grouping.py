"""From runs made elsewhere to configs: which params tell them apart, and which runs are seeds of one."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from seedrace.comparison import params
from seedrace.comparison.params import differing, split
from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import SHORT, Run, Runs, places_text
from seedrace.errors import InputError
from seedrace.results.formatting import listing, number, params_text, plural

_ONLY_IF_NEEDED = ("name", "max_iterations")
"""A run's name often repeats its params, and Isaac Lab's `max_iterations` is the length of one start."""


@dataclass(frozen=True)
class Group:
    params: dict[str, Any]
    runs: list[Run]


@dataclass
class Grouping:
    groups: dict[str, Group] = field(default_factory=dict)
    """By config id, in the source's order."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def grouped(found: Runs, by: Sequence[str]) -> Grouping:
    """Runs that agree in the params `by`, or without those in all their params, are one config."""
    grouping = Grouping()
    runs, addressed = params.without_addresses(found.runs)
    known = list(dict.fromkeys(key for run in runs for key in run.params))
    keys = [names.find(name, known, f"{found.name}: no run has the param") for name in by]
    varying = [key for key in differing(runs, known) if key not in keys]
    searched = all(run.config for run in runs)  # By seedrace, so every key is a param, spelt as it was meant.
    options = [] if searched else [key for key in varying if params.is_log_option(key)]
    repeats = [] if searched else [key for key in varying if params.is_repeat_number(key, runs)]
    settings = [key for key in varying if key not in options and _is_setting(key, runs)]
    if repeats and len({repr(run.seed) for run in runs}) == 1:
        runs = [replace(run, seed=run.params[repeats[0]]) for run in runs]
        settings = [key for key in settings if key != repeats[0]]
        grouping.notes.append(f"{repeats[0]} is taken as the seed. If it is a param, name it with --by.")
    keys = keys or _default_keys(runs, settings, varying, [*_ONLY_IF_NEEDED, *repeats])
    if not searched:
        runs = _spelt_alike(runs, keys, found.name, grouping.warnings)

    groups = [
        Group({key: alike[0].params[key] for key in keys if key in alike[0].params}, alike)
        for alike in split(runs, keys)
    ]
    grouping.groups = dict(zip(_ids(groups), groups, strict=True))
    others = [key for key in settings if key not in keys]
    if reruns := [run.place for group in groups for run in _remove_reruns(group, others, found.name)]:
        grouping.warnings.append(
            f"Left out {plural(len(reruns), 'run')} whose seed was run again: {places_text(reruns)}."
        )
    unexplained = [key for key in others if key not in repeats]
    grouping.warnings += [*_pooled(grouping.groups, unexplained), *_short(groups)]
    if not (by or searched):
        grouping.warnings += _scattered(runs, keys)
        grouping.notes += _reasons(grouping.groups, keys, options, addressed)
    return grouping


def _is_setting(key: str, runs: Sequence[Run]) -> bool:
    return not (names.is_seed(key) or names.is_bookkeeping(key) or params.is_label(key, runs))


def _identity(run: Run) -> str:
    """Within a config, no two runs should share it."""
    return repr((run.seed, run.task))


def _repeats_a_seed(runs: Sequence[Run], keys: Sequence[str]) -> bool:
    """Runs without a seed count as having the same."""
    return any(len({_identity(run) for run in group}) < len(group) for group in split(runs, keys))


def _repeats_a_stated_seed(runs: Sequence[Run], keys: Sequence[str]) -> bool:
    return _repeats_a_seed([run for run in runs if run.seed is not None], keys)


def _default_keys(
    runs: Sequence[Run], settings: list[str], varying: list[str], doubtful: list[str]
) -> list[str]:
    """A doubtful key counts only where the others would put a seed in one config twice."""
    keys = [key for key in settings if key not in doubtful]
    for key in [key for key in reversed(doubtful) if key in settings]:
        if _repeats_a_seed(runs, keys) and len(split(runs, [*keys, key])) > len(split(runs, keys)):
            keys.append(key)
    return [key for key in settings if key in keys] or [key for key in varying if key == "name"]


def _spelt_alike(runs: list[Run], keys: Sequence[str], source: str, warnings: list[str]) -> list[Run]:
    for key in keys:
        if not (usual := params.respellings(runs, key)):
            continue
        respelt = [
            replace(run, params=run.params | {key: usual[run.params[key]]})
            if isinstance(run.params.get(key), str) and run.params[key] in usual
            else run
            for run in runs
        ]
        pairs = listing([f"'{rare}' and '{common}'" for rare, common in usual.items()], 3)
        if _repeats_a_stated_seed(respelt, keys) and not _repeats_a_stated_seed(runs, keys):
            raise InputError(
                f"{source}: under {key}, {pairs} differ only in spelling, and have the same seeds. "
                "If they are two values, make them differ more. If they are one, keep one run for each seed."
            )
        warnings.append(f"Under {key}, {pairs} differ only in spelling, and are taken as one value.")
        runs = respelt
    return runs


def _ids(groups: Sequence[Group]) -> list[str]:
    """The configs of a sweep keep theirs."""
    own = [group.runs[0].config for group in groups]
    if len(set(own)) == len(own) and all(
        re.fullmatch(r"(.+/)?c\d{2,}", config) and all(run.config == config for run in group.runs)
        for config, group in zip(own, groups, strict=True)
    ):
        return own
    digits = max(2, len(str(len(groups) - 1)))
    return [f"c{index:0{digits}d}" for index in range(len(groups))]


def _remove_reruns(group: Group, others: Sequence[str], source: str) -> Iterator[Run]:
    """Of two runs with one seed, the later stays if it is no worse off. A table is easier to mend."""
    seen: dict[str, Run] = {}
    for run in [run for run in group.runs if run.seed is not None]:
        first = seen.setdefault(_identity(run), run)
        if first is run:
            continue
        apart = differing([first, run], [key for key in others if key != "max_iterations"])
        if apart or isinstance(run.place, int):
            hint = f" They differ in {listing(apart)}." if apart else ""
            raise InputError(
                f"{source}, {places_text([first.place, run.place])}: seed {run.seed} appears twice for "
                f"{params_text(group.params) or 'one config'}, which would count one run as two. Remove one, "
                f"or name what tells them apart with another --by.{hint}"
            )
        lesser, seen[_identity(run)] = sorted(
            (first, run), key=lambda each: (each.state == "finished", each.last_step or 0)
        )
        group.runs[:] = [each for each in group.runs if each is not lesser]
        yield lesser


def _by_task(runs: Sequence[Run]) -> list[list[Run]]:
    by_task = defaultdict(list)
    for run in runs:
        by_task[repr(run.task)].append(run)
    return list(by_task.values())


def _pooled(groups: dict[str, Group], others: Sequence[str]) -> Iterator[str]:
    """Within a task, since each task may have settings of its own."""
    mixed = {}
    for config, group in groups.items():
        if keys := [key for runs in _by_task(group.runs) for key in differing(runs, others)]:
            mixed[config] = keys
    if keys := list(dict.fromkeys(key for keys in mixed.values() for key in keys)):
        yield (
            f"Runs that count as seeds of {listing(list(mixed))} differ in {listing(keys)}. "
            f"If that is a param, add --by {keys[0]}."
        )


def _short(groups: Sequence[Group]) -> Iterator[str]:
    for runs in _by_task([run for group in groups for run in group.runs if run.state == "finished"]):
        longest = max(run.last_step or 0 for run in runs)
        if short := [
            run.place for run in runs if run.last_step is not None and run.last_step < SHORT * longest
        ]:
            yield (
                f"The longest curve ends at step {number(longest)}. "
                f"These end well before, and are scored on their own ends: {places_text(short)}."
            )


def _scattered(runs: Sequence[Run], keys: Sequence[str]) -> Iterator[str]:
    """Where nearly every run is its own config, a key that is no param may be keeping seeds apart."""
    tasks = len(_by_task(runs))
    if len(runs) < 4 * tasks or len(split(runs, keys)) * tasks < 0.8 * len(runs):
        return
    by_variety = sorted(keys, key=lambda key: len(split(runs, [key])), reverse=True)
    for count in range(1, min(len(keys), 4)):
        suspects, rest = by_variety[:count], [key for key in keys if key not in by_variety[:count]]
        if 2 * len(split(runs, rest)) * tasks <= len(runs) and not _repeats_a_stated_seed(runs, rest):
            flags = " ".join(f"--by {shlex.quote(key)}" for key in rest)
            yield f"Nearly every run is its own config. If {listing(suspects)} is no param, use {flags}."
            return
    if list(keys) == ["name"]:
        yield (
            "Nearly every run is its own config, since only their names tell them apart. "
            "If some are seeds of one config, name them as in ppo/seed1 and ppo/seed2."
        )


def _reasons(
    groups: dict[str, Group], keys: Sequence[str], options: list[str], addressed: list[str]
) -> Iterator[str]:
    if options:
        yield f"Taken as options of logging, and not as params: {listing(options)}. To compare one, use --by."
    if addressed := [key for key in addressed if not params.is_log_option(key)]:
        yield f"An object's address is no part of a value, as under {listing(addressed)}."
    if keys:
        yield f"The configs are told apart by {listing(keys)}. Choose others with --by."
    config, largest = max(groups.items(), key=lambda pair: len(pair[1].runs))
    if len(largest.runs) == 1:
        return
    places = places_text([run.place for run in largest.runs], 3)
    if list(keys) == ["name"] or not keys:
        advice = (
            " If each is a config of its own, use --by folder." if "folder" in largest.runs[0].params else ""
        )
        yield f"Runs with alike names are taken as the seeds of one config, such as {places}.{advice}"
    else:
        yield f"Runs with the same params are the seeds of one config, such as {places} in {config}."
