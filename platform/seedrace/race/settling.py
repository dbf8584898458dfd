"""`tolerance`: fresh seeds for the finalists, look by look, until the answer is settled."""

from dataclasses import replace

from seedrace.race import budget
from seedrace.race.decisions import Look
from seedrace.race.looks import FINALISTS, looks, settleable
from seedrace.race.rules import Tolerance, seed_limit
from seedrace.race.runs import Config
from seedrace.race.scores import span
from seedrace.race.standings import finished_seeds, sort_key, standings
from seedrace.race.state import RaceState
from seedrace.race.verdict import MIN_SEEDS, Verdict

SUGGESTED_SEEDS = 8


def next_look(race: RaceState) -> Look | None:
    """The look that is due when no run is left to train, as far as a budget pays for it."""
    rules = race.rules
    if race.look:
        look = _due(race, race.look.tolerance, race.look.limit)
    elif rules.tolerance:
        look = first_look(race, rules.tolerance, rules.seed_limit)
    else:
        return None
    if not look or not look.configs:
        return None
    if not race.look and not budget.affords(race, len(look.configs) * MIN_SEEDS):
        look = replace(look, configs=look.configs[:2])
    for seeds in range(look.seeds, MIN_SEEDS - 1, -1):
        added = [seeds - race.configs[index].fresh_seeds for index in look.configs]
        if min(added) > 0 and budget.affords(race, sum(added)):
            return look if seeds == look.seeds else replace(look, seeds=seeds, limit=seeds)
    return None


def first_look(race: RaceState, tolerance: Tolerance, seeds: int | None) -> Look | None:
    """The first under `tolerance`, or None with no two configs to compare.

    Fresh seeds from earlier looks still count, since a confidence bound holds for every tolerance. So the
    look may need no training, and then has no configs. A finalist ends with at most `seeds` seeds.
    """
    finalists = _finalists(race)
    if len(finalists) < 2:
        return None
    low, best = span([score for config in race.configs if (score := config.score) is not None])
    gap = tolerance.amount * (best - low if tolerance.relative else 1)
    if race.look and not standings(race).fresh_verdict(gap, race.look.limit).unsettled:
        return _due(race, gap, race.look.limit)
    return _due(race, gap, _limit(race, finalists, seeds))


def suggestion(race: RaceState, verdict: Verdict) -> tuple[float | None, int]:
    """(a tolerance that `extend` could settle, about how many more runs that takes)."""
    if verdict.tolerance is not None:
        return verdict.behind, 0
    if not verdict.spread or len(finalists := _finalists(race)) < 2:
        return None, 0
    tolerance = settleable(verdict.spread, SUGGESTED_SEEDS, _limit(race, finalists, None))
    return tolerance, len(finalists) * SUGGESTED_SEEDS * race.rules.tasks


def _limit(race: RaceState, finalists: list[Config], seeds: int | None) -> int:
    """The fresh seeds at the last look."""
    had = max(config.seeds - config.fresh_seeds for config in finalists)
    if seeds:
        return seeds - had
    return max(seed_limit(had) - had, MIN_SEEDS, race.look.limit if race.look else 0)


def _due(race: RaceState, tolerance: float, limit: int) -> Look | None:
    finalists = _finalists(race)
    if len(finalists) < 2:
        return None
    most = max(MIN_SEEDS, *(config.fresh_seeds for config in finalists))
    if new := [config.index for config in finalists if config.fresh_seeds < MIN_SEEDS]:
        return Look(new, MIN_SEEDS, tolerance, limit)
    ranked = standings(race)
    unsettled = ranked.fresh_verdict(tolerance, limit).unsettled
    if behind := [index for index in unsettled if race.configs[index].fresh_seeds < most]:
        return Look(behind, most, tolerance, limit)
    if unsettled and most < limit:
        seeds = next(seeds for seeds in looks(limit) if seeds > most)
        return Look([ranked.finalists[0].index, *unsettled], seeds, tolerance, limit)
    return Look([], most, tolerance, limit)


def _finalists(race: RaceState) -> list[Config]:
    """One that goes out gives its place to the next. One that was reopened joins if it is among the best."""
    ranked = [config for config in standings(race).ranking if config.contending and finished_seeds(config)]
    best = sorted(ranked, key=sort_key, reverse=True)[:FINALISTS]
    return [
        config
        for place, config in enumerate(ranked)
        if place < FINALISTS or config.fresh_seeds or (config.reopened and config in best)
    ]
