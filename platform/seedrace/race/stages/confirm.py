"""`tolerance`: fresh seeds for the finalists, look by look, until the answer is settled."""

from collections.abc import Iterator
from dataclasses import replace

from seedrace.config.rules import MIN_SEEDS, Tolerance, seed_limit
from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, Look
from seedrace.race.looks import FINALISTS, looks, settleable
from seedrace.race.rank import sort_key, standings
from seedrace.race.runs import Config
from seedrace.race.scores import span
from seedrace.race.stages.stage import Stage, is_idle
from seedrace.race.state import SweepState
from seedrace.race.verdict import Verdict

SUGGESTED_SEEDS = 8


class Confirm(Stage):
    """Every sweep has this stage, since `extend --tolerance` can begin the looks of any."""

    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        look = self._wanted(state) if is_idle(state, allowance) else None
        if not look or not look.configs:
            return
        if not state.look and not allowance.affords(len(look.configs) * MIN_SEEDS):
            look = replace(look, configs=look.configs[:2])
        for seeds in range(look.seeds, MIN_SEEDS - 1, -1):  # A budget may pay for a smaller last look.
            added = [seeds - state.configs[index].fresh_seeds for index in look.configs]
            if min(added) > 0 and allowance.affords(sum(added)):
                yield look if seeds == look.seeds else replace(look, seeds=seeds, limit=seeds)
                return

    def cost(self, state: SweepState) -> float:
        rules = state.rules
        if state.look or not rules.tolerance:
            return 0
        return min(FINALISTS, len(state.configs)) * MIN_SEEDS * rules.tasks * rules.iterations

    def _wanted(self, state: SweepState) -> Look | None:
        if state.look:
            return _due(state, state.look.tolerance, state.look.limit)
        if state.rules.tolerance:
            return first_look(state, state.rules.tolerance, state.rules.seed_limit)
        return None


def first_look(state: SweepState, tolerance: Tolerance, seeds: int | None) -> Look | None:
    """The first under `tolerance`, or None with no two configs to compare.

    Fresh seeds from earlier looks still count, since a confidence bound holds for every tolerance. So the
    look may need no training, and then has no configs. A finalist ends with at most `seeds` seeds.
    """
    finalists = _finalists(state)
    if len(finalists) < 2:
        return None
    low, best = span([score for config in state.configs if (score := config.score) is not None])
    gap = tolerance.amount * (best - low if tolerance.relative else 1)
    if state.look and not standings(state).fresh_verdict(gap, state.look.limit).unsettled:
        return _due(state, gap, state.look.limit)
    return _due(state, gap, _limit(state, finalists, seeds))


def suggestion(state: SweepState, verdict: Verdict) -> tuple[float | None, int]:
    """(a tolerance that `extend` could settle, about how many more runs that takes)."""
    if verdict.tolerance is not None:
        return verdict.behind, 0
    if not verdict.spread or len(finalists := _finalists(state)) < 2:
        return None, 0
    tolerance = settleable(verdict.spread, SUGGESTED_SEEDS, _limit(state, finalists, None))
    return tolerance, len(finalists) * SUGGESTED_SEEDS * state.rules.tasks


def _limit(state: SweepState, finalists: list[Config], seeds: int | None) -> int:
    """The fresh seeds at the last look."""
    had = max(config.seeds - config.fresh_seeds for config in finalists)
    if seeds:
        return seeds - had
    return max(seed_limit(had) - had, MIN_SEEDS, state.look.limit if state.look else 0)


def _due(state: SweepState, tolerance: float, limit: int) -> Look | None:
    finalists = _finalists(state)
    if len(finalists) < 2:
        return None
    most = max(MIN_SEEDS, *(config.fresh_seeds for config in finalists))
    if new := [config.index for config in finalists if config.fresh_seeds < MIN_SEEDS]:
        return Look(new, MIN_SEEDS, tolerance, limit)
    ranked = standings(state)
    unsettled = ranked.fresh_verdict(tolerance, limit).unsettled
    if behind := [index for index in unsettled if state.configs[index].fresh_seeds < most]:
        return Look(behind, most, tolerance, limit)
    if unsettled and most < limit:
        seeds = next(seeds for seeds in looks(limit) if seeds > most)
        return Look([ranked.finalists[0].index, *unsettled], seeds, tolerance, limit)
    return Look([], most, tolerance, limit)


def _finalists(state: SweepState) -> list[Config]:
    """One that goes out gives its place to the next. One that came late joins if it is among the best."""
    ranked = [config for config in standings(state).ranking if config.contending and config.finished_seeds]
    best = sorted(ranked, key=sort_key, reverse=True)[:FINALISTS]
    return [
        config
        for place, config in enumerate(ranked)
        if place < FINALISTS or config.fresh_seeds or (config.late and config in best)
    ]
