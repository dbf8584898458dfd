"""`tolerance`: fresh seeds for the finalists, look by look, until the answer is settled."""

from collections.abc import Iterator
from dataclasses import replace

from seedrace.config.rules import MIN_SEEDS, Tolerance, seed_limit
from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, Look
from seedrace.race.looks import FINALISTS, LOOKS, looks, risks, settleable
from seedrace.race.rank import sort_key, standings
from seedrace.race.repeats import repeated_configs, unlearnt_score
from seedrace.race.runs import Config
from seedrace.race.scores import span
from seedrace.race.stages.stage import Stage, is_idle
from seedrace.race.state import SweepState
from seedrace.race.verdict import Comparison, Verdict, deviation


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
            free = sum(seeds - each.fresh_seeds for each in state.added if each.index in look.configs)
            if min(added) > 0 and allowance.affords(sum(added) - free):
                yield look if seeds == look.seeds else _look(look.configs, seeds, look.tolerance, seeds)
                return

    def cost(self, state: SweepState) -> float:
        rules = state.rules
        if state.look or not rules.tolerance:
            return 0
        return min(FINALISTS, len(state.configs)) * LOOKS[0] * rules.tasks * rules.iterations

    def _wanted(self, state: SweepState) -> Look | None:
        if state.look:
            return _due(state, state.look.tolerance, state.look.limit)
        if state.rules.tolerance and not _has_nothing_to_settle(state):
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
    if state.look and all(config.fresh_seeds >= MIN_SEEDS for config in finalists):
        met = _due(state, gap, state.look.limit)
        if met and not standings(state).fresh_verdict(gap, risks(state.look.limit)).unsettled:
            return met
    return _due(state, gap, _limit(state, finalists, seeds))


def suggestion(state: SweepState, verdict: Verdict) -> tuple[float | None, int]:
    """(a tolerance that `extend` could settle, about how many more runs that takes)."""
    if verdict.tolerance is not None:
        return verdict.behind, 0
    if not verdict.spread or len(finalists := _finalists(state)) < 2:
        return None, 0
    limit = _limit(state, finalists, None)
    seeds = looks(limit, len(finalists))[0]
    spreads = [deviation(config.scores) for config in finalists if len(config.scores) > 1]
    tolerance = settleable(max([verdict.spread, *spreads]), seeds, limit)
    return tolerance, len(finalists) * seeds * state.rules.tasks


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
    first = looks(limit, len(finalists))[0]
    most = max(first, *(config.fresh_seeds for config in finalists))
    if new := [config.index for config in finalists if config.fresh_seeds < first]:
        return _look(new, first, tolerance, limit)
    ranked = standings(state)
    verdict = ranked.fresh_verdict(tolerance, risks(limit))
    # The baseline keeps level with the leader, even once it is ruled out.
    baseline = [config.index for config in finalists if config.index == state.rules.baseline]
    needed = list(dict.fromkeys([*baseline, *verdict.unsettled]))
    if behind := [index for index in needed if state.configs[index].fresh_seeds < most]:
        return _look(behind, most, tolerance, limit)
    hopeful = all(_may_settle(verdict.rivals[index], tolerance, limit) for index in verdict.unsettled)
    if verdict.unsettled and most < limit and hopeful:
        seeds = next(seeds for seeds in looks(limit, len(finalists)) if seeds > most)
        return _look(list(dict.fromkeys([ranked.finalists[0].index, *needed])), seeds, tolerance, limit)
    return _look([], most, tolerance, limit)


def _look(configs: list[int], seeds: int, tolerance: float, limit: int) -> Look:
    return Look(configs, seeds, tolerance, limit, risks=risks(limit))


def _may_settle(rival: Comparison, tolerance: float, limit: int) -> bool:
    """Whether the last look would rule the rival out, if the gap and the spread stayed as they are."""
    return rival.behind is not None and settleable(rival.spread, limit, limit) - rival.gap <= tolerance


def _has_nothing_to_settle(state: SweepState) -> bool:
    """More seeds would only repeat what no run learnt, or the one run that every seed gives."""
    finalists = {config.index for config in _finalists(state)}
    return unlearnt_score(state) is not None or finalists <= repeated_configs(state)


def _finalists(state: SweepState) -> list[Config]:
    """The leader, then the baseline, and then the others.

    One that goes out gives its place to the next. One that came late joins if it is among the best.
    """
    ranked = [config for config in standings(state).ranking if config.contending and config.finished_seeds]
    best = sorted(ranked, key=sort_key, reverse=True)[:FINALISTS]
    others = [
        config
        for place, config in enumerate(ranked)
        if place < FINALISTS or config.fresh_seeds or (config.late and config in best)
    ]
    baseline = [config for config in ranked if config.index == state.rules.baseline]
    return list(dict.fromkeys([*ranked[:1], *baseline, *others]))
