"""Which params matter, which values did best, and whether the best lies at the edge of the range."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from seedrace.race.features import Feature, features, ranks
from seedrace.race.repeats import unlearnt_score
from seedrace.race.runs import Config
from seedrace.race.scores import mean
from seedrace.race.state import SweepState

SIGNIFICANCE = 0.04
"""An F-test on a few ranks errs a little more often than it says, so this keeps false effects under 5%."""
FEW_VALUES = 8
"""A number that takes more values than this is taken for a range."""
LEAST_FREEDOM = 8
"""A grid that leaves the test fewer degrees of freedom is tested on its seeds."""
LEAST_RANKED = 12
"""Fewer seeds than this keep their scores: their ranks fall into a clean order too often by chance."""
BANDWIDTH = 0.12
"""Of the smoother that finds the best range, on a param's rank from 0 to 1."""


@dataclass(frozen=True)
class Effect:
    param: str
    """Its dotted key."""
    matters: bool
    """False means that no effect was shown, and not that there is none."""
    p: float
    """Multiplied by the number of params tested."""
    best: list[Any]
    """The values that did best, best first; or [low, high] if `is_range`."""
    at_edge: bool
    """It matters, and does best at the smallest or the largest value searched."""
    is_range: bool = False
    """Whether the param was searched over a range."""
    edge: str | None = None
    """`low` or `high`, if `at_edge`."""
    inert: bool = False
    """Configs that differ only in it gave exactly the same numbers."""


@dataclass(frozen=True)
class Observation:
    params: Mapping[str, Any]
    scores: Sequence[float]
    """One for each seed, after as much training as the others'. Higher is better. Empty if unknown."""
    out: bool = False
    """It counts as the worst."""
    trace: Hashable = None
    """Numbers that any change in training would change. By default, the scores."""


def race_effects(
    state: SweepState, listed: Collection[str] | None = None, without: int | None = None
) -> list[Effect]:
    """At the first rung, where every config has had the same training; at the end if none stopped there.

    `without` is a baseline that lies outside the search.
    """
    if unlearnt_score(state) is not None:
        return []
    stopped = state.rules.budget or state.open or any(config.cut for config in state.configs)

    def observe(config: Config) -> Observation:
        if stopped:
            scores = config.scores_at(state.rules.first_stop)
        else:
            scores = config.combined(config.finished(), lambda run: run.score)
        trace = tuple(run.curve.until(state.rules.first_stop).tobytes() for run in config.by_seed[0])
        return Observation(config.params, [] if config.out else scores, config.out, trace)

    observations = [observe(config) for config in state.configs if config.index != without]
    return effects(
        observations, listed, adaptive=state.sweep.sampler == "tpe" or state.rules.budget is not None
    )


def effects(
    observations: Sequence[Observation], listed: Collection[str] | None = None, *, adaptive: bool = False
) -> list[Effect]:
    """For each key that varies. `listed` are those searched over a list; by default, any with few values.

    `adaptive` says that configs may have been chosen by the scores of earlier ones.
    """
    keys = [key for key in features([each.params for each in observations]) if np.ptp(key.level)]
    rows, scores = _rows(observations, keys)
    columns = {feature.key: feature.columns(rows) for feature in keys}
    p_values, adjusted = _test(columns, scores, adaptive and not _is_whole_grid(len(set(rows)), keys))
    found = []
    for feature in keys:
        few = len(feature.values) <= FEW_VALUES if listed is None else feature.key in listed
        is_range, matters = feature.numeric and not few, p_values[feature.key] < SIGNIFICANCE
        others = _others(feature.key, adjusted, columns)
        best, edge = _best(feature, rows, _without(others, columns[feature.key], scores), is_range)
        inert = _is_inert(feature.key, observations)
        edge = edge if matters else None
        found.append(
            Effect(feature.key, matters, p_values[feature.key], best, edge is not None, is_range, edge, inert)
        )
    return found


def _rows(observations: Sequence[Observation], keys: list[Feature]) -> tuple[list[int], np.ndarray]:
    """(the config of each row, its score).

    A row is a config, scored by rank. Seeds cannot stand in for configs, since a config's seeds share
    whatever its other params do. Only a small, complete grid, where those balance, has a row for each seed.
    """
    known = [index for index, each in enumerate(observations) if each.scores or each.out]
    freedom = len(known) - 1 - sum(_rank(feature.columns(known)) for feature in keys)
    seeds = [(index, score) for index in known for score in _distinct_seeds(observations[index].scores)]
    if _is_whole_grid(len(known), keys) and freedom < LEAST_FREEDOM and seeds:
        worst = min(score for _, score in seeds)
        seeds += [(index, worst) for index in known if observations[index].out]
        scores = np.array([score for _, score in seeds])
        scaled = ranks(scores) if len(seeds) >= LEAST_RANKED else scores / (np.abs(scores).max() or 1)
        return [index for index, _ in seeds], scaled
    return known, ranks([-math.inf if observations[i].out else mean(observations[i].scores) for i in known])


def _distinct_seeds(scores: Sequence[float]) -> Sequence[float]:
    """Seeds that all give one result say nothing of the noise, so they count once."""
    return scores[:1] if len(set(scores)) == 1 else scores


def _is_whole_grid(configs: int, keys: list[Feature]) -> bool:
    return configs == math.prod(len(set(feature.level)) for feature in keys)


def _test(
    columns: dict[str, np.ndarray], scores: np.ndarray, adaptive: bool
) -> tuple[dict[str, float], list[str]]:
    """(each key's p, the keys allowed for).

    Each test allows for all other keys if that leaves half the degrees of freedom. If not, it allows only
    for those already shown to matter, which changes nothing while none has been.

    An adaptive search is always tested the second way. It goes on to wherever a joint fit of the keys
    promises most, which corrects their errors in the sum and leaves each key's own in place.
    """
    sizes = {key: _rank(each) for key, each in columns.items()}
    tests = sum(size > 0 for size in sizes.values())
    adjusted = list(columns) if not adaptive and 2 * (1 + sum(sizes.values())) <= len(scores) else []
    p_values = dict.fromkeys(columns, 1.0)
    left = [key for key in columns if sizes[key]]
    while left:
        for key in left:
            p_values[key] = min(1.0, tests * _f_test(columns[key], _others(key, adjusted, columns), scores))
        strongest = min(left, key=p_values.__getitem__)
        if strongest in adjusted or p_values[strongest] >= SIGNIFICANCE:
            break
        adjusted.append(strongest)
        left.remove(strongest)
    return p_values, adjusted


def _others(key: str, adjusted: list[str], columns: dict[str, np.ndarray]) -> np.ndarray:
    """The columns to allow for. Keys that are set together cannot be told apart, and share the finding."""
    own = columns[key]
    apart = [
        columns[other]
        for other in adjusted
        if other != key and _rank(np.hstack([own, columns[other]])) == _rank(own) + _rank(columns[other])
    ]
    return np.hstack([np.ones((len(own), 1)), *apart])


def _f_test(own: np.ndarray, others: np.ndarray, scores: np.ndarray) -> float:
    without, rank_without = _residual(others, scores)
    within, rank = _residual(np.hstack([others, own]), scores)
    if rank == rank_without or rank >= len(scores) or without - within < 1e-20 + 1e-9 * without:
        return 1.0
    return float(scipy.special.betainc((len(scores) - rank) / 2, (rank - rank_without) / 2, within / without))


def _residual(columns: np.ndarray, scores: np.ndarray) -> tuple[float, int]:
    """(the sum of squares that the columns leave, their rank)."""
    fit, _, rank, _ = np.linalg.lstsq(columns, scores, rcond=1e-9)
    return float(np.sum((scores - columns @ fit) ** 2)), int(rank)


def _rank(columns: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(columns, tol=1e-9)) if columns.size else 0


def _without(others: np.ndarray, own: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The scores less what the other keys explain."""
    fit = np.linalg.lstsq(np.hstack([others, own]), scores, rcond=1e-9)[0]
    return scores - others @ fit[: others.shape[1]]


def _best(feature: Feature, rows: list[int], scores: np.ndarray, is_range: bool) -> tuple[list[Any], Any]:
    """(what came within a quarter of the gap from the best value to the worst, the edge of the best)."""
    present = feature.level[rows] >= 0
    level, position = feature.level[rows][present], feature.position[rows][present]
    if not len(level):
        return [], None
    levels, first = np.unique(level, return_index=True)
    if is_range:  # At most 100 values are smoothed, however many there are.
        kept = np.unique(np.linspace(0, len(levels) - 1, 100, dtype=int))
        levels, first = levels[kept], first[kept]
        weights = np.exp(-0.5 * ((position[first, None] - position) / BANDWIDTH) ** 2)
    else:
        weights = np.equal.outer(levels, level)
    means = np.round(weights @ scores[present] / weights.sum(axis=1), 12)
    peak, good = int(means.argmax()), means >= means.max() - np.ptp(means) / 4
    if is_range:
        low = max((place + 1 for place in range(peak) if not good[place]), default=0)
        high = min((place - 1 for place in range(peak, len(good)) if not good[place]), default=len(good) - 1)
        chosen, at = [low, high], position[first[peak]]
        edge = "low" if at < BANDWIDTH else "high" if at > 1 - BANDWIDTH else None
    else:
        chosen = [place for place in np.argsort(-means, kind="stable").tolist() if good[place]]
        edge = {0: "low", len(feature.values) - 1: "high"}.get(int(levels[peak])) if feature.numeric else None
    return [feature.values[levels[place]] for place in chosen], edge


def _is_inert(key: str, observations: Sequence[Observation]) -> bool:
    """Needs configs that differ in `key` alone, or a sweep in which all gave the same."""
    scored = [each for each in observations if each.scores and key in each.params]
    traces = [each.trace or tuple(each.scores) for each in scored]
    if len(set(traces)) == len(traces) or len({repr(each.params[key]) for each in scored}) < 2:
        return False
    groups = defaultdict(list)
    for each, trace in zip(scored, traces, strict=True):
        others = {name: value for name, value in each.params.items() if name != key}
        groups[repr(sorted(others.items()))].append(trace)
    pairs = [group for group in groups.values() if len(group) > 1] or [traces]
    return all(len(set(group)) == 1 for group in pairs)
