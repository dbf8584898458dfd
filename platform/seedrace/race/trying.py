"""Under a budget: which candidates are tried, and which of them go on past the rung."""

import math
from collections.abc import Iterator

from seedrace.race import budget
from seedrace.race.decisions import Closed, Decision, Judged
from seedrace.race.runs import Config
from seedrace.race.scores import cutoff, mean
from seedrace.race.standings import sort_key
from seedrace.race.state import RaceState

RANDOM_FIRST = 8
"""Until this many configs have a score, candidates are tried in shuffled order."""


def candidates(race: RaceState) -> list[Config]:
    """As many as there is room for, the most promising first."""
    if not (room := budget.room(race)):
        return []
    scores = {
        config.index: score
        for config in race.tried
        if (score := -math.inf if config.out else first_score(race, config)) is not None
    }
    order = list(race.untried) if len(scores) < RANDOM_FIRST else race.model.best_first(scores, race.untried)
    return [race.configs[index] for index in order[:room]]


def first_score(race: RaceState, config: Config) -> float | None:
    """At the rung, or at the end if there is none, over the seeds that have come that far."""
    return mean(scores) if (scores := config.scores_at(race.rules.first_stop)) else None


def is_waiting(race: RaceState, config: Config) -> bool:
    """Whether all its runs are at the rung, unjudged."""
    rung = race.next_rung(config)
    return rung is not None and config.contending and config.has_reached(rung)


def at_the_rung(race: RaceState) -> Iterator[Decision]:
    if not race.can_pause:
        for config in race.tried:
            if is_waiting(race, config):
                yield _on_arrival(race, config)
    rules = race.rules
    arrived = (config.contending and config.has_reached(rules.first_stop) for config in race.tried)
    if not race.closed and not budget.room(race) and any(arrived):
        yield Closed(budget.plan(rules, budget.total(race)).places)
    if race.closed and rules.rungs:
        yield from _promotions(race, race.closed.places)


def drop_the_waiting(race: RaceState) -> list[Judged]:
    """Only when the race ends: until then they stand in for a config that goes out."""
    lowest = _lowest_passed(race)
    return [_judged(race, config, lowest, cut=True) for config in race.tried if is_waiting(race, config)]


def _promotions(race: RaceState, places: int) -> Iterator[Judged]:
    """A config goes on as soon as it is sure of a place, so workers need not wait for the last to arrive."""
    unjudged = [config for config in race.tried if config.contending and not config.judged]
    waiting = [config for config in unjudged if is_waiting(race, config)]
    waiting.sort(key=lambda config: (_score(race, config), sort_key(config)[1]), reverse=True)
    free = places - len(_passed(race)) - (len(unjudged) - len(waiting))
    for place, config in enumerate(waiting):
        lowest = _lowest_passed(race) if config.reopened else None
        earned = place < free or (lowest is not None and _score(race, config) >= lowest)
        if earned and _can_finish(race, config):
            yield _judged(race, config, None, cut=False)


def _on_arrival(race: RaceState, config: Config) -> Judged:
    """A run that cannot pause cannot wait, so it is compared with those that came before it."""
    rung = race.rules.first_stop
    limit = cutoff(race.judged_scores(rung), race.rung_outs[rung], 1 / budget.GO_ON, protect=1)
    behind = limit is not None and _score(race, config) < limit and bool(_passed(race))
    return _judged(race, config, limit, cut=behind or not _can_finish(race, config))


def _can_finish(race: RaceState, config: Config) -> bool:
    """With wall time the first always goes on, since the estimate may be wrong and expiry ends it anyway."""
    rules = race.rules
    if race.extended or (rules.budget and rules.budget.seconds and not _passed(race)):
        return True
    if not race.can_pause and len(config.runs) > 1:  # Its whole length was promised at its start.
        return True
    return budget.affordable(race, rules.iterations - rules.first_stop) >= len(config.runs)


def _passed(race: RaceState) -> list[Config]:
    return [config for config in race.tried if config.contending and config.judged]


def _lowest_passed(race: RaceState) -> float | None:
    scores = (first_score(race, config) for config in _passed(race))
    return min((score for score in scores if score is not None), default=None)


def _score(race: RaceState, config: Config) -> float:
    return -math.inf if (score := first_score(race, config)) is None else score


def _judged(race: RaceState, config: Config, limit: float | None, *, cut: bool) -> Judged:
    return Judged(config.index, race.rules.first_stop, first_score(race, config), limit, cut)
