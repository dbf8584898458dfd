"""From runs made elsewhere to configs: which params tell them apart, and which runs are seeds of one."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import Run, Runs, places_text
from seedrace.errors import InputError
from seedrace.results.formatting import listing, number, params_text, plural

_LABEL = re.compile(r"(.*[./ ])?(name|id|uuid|tag|dir|logdir|folder|path|file|url|group)")
"""Such a param names a run, if no two runs share its value."""
_SHORT = 0.9
"""The share of the longest run's steps below which a run is pointed out."""


@dataclass(frozen=True)
class Group:
    params: dict[str, Any]
    runs: list[Run]


@dataclass
class Grouping:
    groups: dict[str, Group]
    """By config id, in the source's order."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def grouped(found: Runs, by: Sequence[str]) -> Grouping:
    """Runs that agree in the params `by`, or without those in all their params, are one config."""
    known = list(dict.fromkeys(key for run in found.runs for key in run.params))
    varying = [key for key in known if len({_text(run, key) for run in found.runs}) > 1]
    settings = [key for key in varying if _is_setting(key, found.runs)]
    keys = [names.find(name, known, f"{found.name}: no run has the param") for name in by]
    keys = keys or _default_keys(found.runs, settings, varying)
    groups = [
        Group({key: runs[0].params[key] for key in keys if key in runs[0].params}, runs)
        for runs in _split(found.runs, keys)
    ]
    others = [key for key in settings if key not in keys]
    grouping = Grouping(dict(zip(_ids(groups), groups, strict=True)))
    if reruns := [run.place for group in groups for run in _remove_reruns(group, others, found.name)]:
        grouping.warnings.append(
            f"Left out {plural(len(reruns), 'run')} whose seed was run again: {places_text(reruns)}."
        )
    grouping.warnings += [*_pooled(grouping.groups, others), *_short(groups)]
    if keys and not by and not all(run.config for run in found.runs):
        grouping.notes.append(f"The configs are told apart by {listing(keys)}. Choose others with --by.")
    if keys == ["name"] and (example := max(groups, key=lambda group: len(group.runs)).runs)[1:]:
        places = places_text([run.place for run in example])
        grouping.notes.append(
            f"Runs with alike names are taken as the seeds of one config, such as {places}."
        )
    return grouping


def _text(run: Run, key: str) -> str:
    return json.dumps(run.params.get(key))


def _split(runs: Sequence[Run], keys: Sequence[str]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(_text(run, key) for key in keys)].append(run)
    return list(groups.values())


def _is_setting(key: str, runs: Sequence[Run]) -> bool:
    is_label = _LABEL.fullmatch(names.bare(key)) and len(_split(runs, [key])) == len(runs)
    return not (is_label or names.is_seed(key) or names.is_bookkeeping(key))


def _default_keys(runs: Sequence[Run], settings: list[str], varying: list[str]) -> list[str]:
    """A run's name often repeats its params, so it counts only where they would put a seed in twice."""
    keys = [key for key in settings if key != "name"]
    seeds = [{repr(run.seed) for run in group} for group in _split(runs, keys)]
    if sum(map(len, seeds)) < len(runs) and len(seeds) < len(_split(runs, settings)):
        return settings
    return keys or [key for key in varying if key == "name"]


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


def _differing(runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    return [key for key in keys if len(_split(runs, [key])) > 1]


def _remove_reruns(group: Group, others: Sequence[str], source: str) -> Iterator[Run]:
    """Of two runs with one seed, the later stays if it is no worse off. A table is easier to mend."""
    seen: dict[str, Run] = {}
    for run in [run for run in group.runs if run.seed is not None]:
        first = seen.setdefault(repr(run.seed), run)
        if first is run:
            continue
        differing = _differing([first, run], others)
        if differing or isinstance(run.place, int):
            hint = f" They differ in {listing(differing)}." if differing else ""
            raise InputError(
                f"{source}, {places_text([first.place, run.place])}: seed {run.seed} appears twice for "
                f"{params_text(group.params) or 'one config'}, which would count one run as two. Remove one, "
                f"or name what tells them apart with another --by.{hint}"
            )
        lesser, seen[repr(run.seed)] = sorted(
            (first, run), key=lambda each: (each.state == "finished", each.last_step or 0)
        )
        group.runs.remove(lesser)
        yield lesser


def _pooled(groups: dict[str, Group], others: Sequence[str]) -> Iterator[str]:
    mixed = {config: keys for config, group in groups.items() if (keys := _differing(group.runs, others))}
    if keys := list(dict.fromkeys(key for keys in mixed.values() for key in keys)):
        yield (
            f"Runs that count as seeds of {listing(list(mixed))} differ in {listing(keys)}. "
            f"If that is a param, add --by {keys[0]}."
        )


def _short(groups: Sequence[Group]) -> Iterator[str]:
    ends = [(run.place, run.last_step) for group in groups for run in group.runs if run.state == "finished"]
    longest = max((end or 0 for _, end in ends), default=0)
    if short := [place for place, end in ends if end is not None and end < _SHORT * longest]:
        yield (
            f"The longest curve ends at step {number(longest)}. "
            f"These end well before, and are scored on their own ends: {places_text(short)}."
        )
