"""`budget`: how it is divided, and what is left of it. Amounts are in iterations unless they say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seedrace.race.looks import FINALISTS
from seedrace.race.rules import Rules
from seedrace.race.runs import ALIVE, Config
from seedrace.race.state import RaceState
from seedrace.race.verdict import MIN_SEEDS

GO_ON = 0.2
"""The share of the configs tried that go on past the rung."""
SEEDS_SHARE = 0.2
"""Of the budget, for more seeds of the best. Half as much with a tolerance."""
FRESH_SHARE = 0.4
"""Of the budget, for the looks of a tolerance."""
TIME_MARGIN = 1.1
"""Runs are taken to be this much slower than they have been so far."""
UNKNOWN = 10**15
"""What a wall-time budget is taken to pay for until a run has shown its pace."""


@dataclass(frozen=True)
class Plan:
    tried: int
    """Configs."""
    places: int
    """How many of them go on past the rung."""
    seeds: int
    """More seeds for the best of those, in all."""
    fresh: int
    """Seeds kept for the looks of a tolerance, in all."""


def plan(rules: Rules, iterations: float) -> Plan:
    left, start = iterations / (rules.tasks * rules.iterations), rules.start_seeds  # In seeds, as below.
    fresh = seeds = 0
    if rules.tolerance:
        wanted = min(max(2 * MIN_SEEDS, FRESH_SHARE * left), FINALISTS * (rules.seed_limit - start))
        fresh = max(0, int(min(wanted, left - 2 * start)))
        left -= fresh
    has_rounds = len(rules.seeds) > start
    if has_rounds and (share := min(SEEDS_SHARE * left / (2 if fresh else 1), left - 2 * start)) >= 2:
        seeds = int(share)
    first = start * rules.first_stop / rules.iterations
    rest, left = start - first, left - seeds
    places = max(2 if seeds or fresh else 1, round(GO_ON * left / (first + GO_ON * rest)))
    tried = max(1, _whole((left - places * rest) / first))
    if tried > (candidates := len(rules.order)):  # What is left over goes to the later stages.
        tried, left = candidates, left - candidates * first
        more = _whole(left / (2 if has_rounds else 1) / rest) if rest else tried
        places = min(max(places, more), max(4, tried // 2), tried)
        seeds += _whole(left - places * rest) if has_rounds else 0
    return Plan(tried, min(places, tried) if rest else tried, seeds, fresh)


def schedule(rules: Rules, seeds: int, configs: int) -> list[tuple[int, int]]:
    """Rounds for the best of `configs`, as in `Rules.rounds`, that take at most `seeds` more seeds."""
    start, steps = rules.start_seeds, len(rules.seeds) - rules.start_seeds
    if not steps or seeds < min(2, configs) or not configs:
        return []
    pair = min(2, configs)
    wide = seeds - pair * min(steps - 1, seeds // 4)
    first = min(configs, wide - (max(0, wide - 4) // 3 if steps > 1 else 0))
    second = min(wide - first, first - pair) if steps > 1 else 0
    last = min(steps - 1, (seeds - first - second) // pair)
    rounds = [(first, start + 1)]
    if second and last:
        rounds.append((pair + second, start + 2))
    if start + 1 + last > rounds[-1][1]:
        rounds.append((pair, start + 1 + last))
    return rounds


def rounds(race: RaceState, passed: Sequence[Config]) -> list[tuple[int, int]]:
    """The rounds for the configs that `passed` the rung. They also spend what failed runs left over."""
    rules = race.rules
    if race.extended:
        return []
    given = sum(config.seeds - rules.start_seeds for config in passed)
    left = affordable(race, rules.iterations) // rules.tasks - plan(rules, total(race)).fresh
    return schedule(rules, given + max(0, left), len(passed))


def total(race: RaceState) -> float:
    """What the whole budget pays for. For wall time this is an estimate, from the pace so far."""
    budget, usage = race.rules.budget, race.usage
    if budget and budget.runs:
        return _whole(budget.runs * race.rules.iterations)
    ahead = _time_left(race)
    return UNKNOWN if ahead is None else usage.iterations + usage.workers * ahead


def affords(race: RaceState, seeds: int) -> bool:
    rules = race.rules
    return not rules.budget or race.extended or affordable(race, rules.iterations) >= seeds * rules.tasks


def affordable(race: RaceState, length: int, reserve: float = 0, in_a_row: float = 0) -> int:
    """How many more stretches of `length` can be trained, besides what has been promised.

    `reserve` is kept for later stages. However many workers there are, those take as long as `in_a_row`.
    """
    owed, workers = _owed(race), race.usage.workers
    if (ahead := _time_left(race)) is None:
        return max(0, _whole((total(race) - race.usage.iterations - owed - reserve) / length))
    waves = _whole((ahead - max(reserve / workers, in_a_row)) / length)
    return max(0, waves * workers - math.ceil(owed / length))


def room(race: RaceState) -> int:
    """How many more candidates can be tried."""
    rules = race.rules
    if race.closed or not race.untried:
        return 0
    stages, runs = plan(rules, total(race)), rules.start_seeds * rules.tasks
    rest = rules.iterations - rules.first_stop
    places = max(0, stages.places - sum(bool(each.judged) and each.contending for each in race.tried))
    seeds = stages.seeds + stages.fresh
    # Two rounds follow the rung. A short wall time still gives half of itself to the search.
    in_a_row = min(rest + 2 * rules.iterations * bool(seeds), total(race) / race.usage.workers / 2)
    reserve = places * runs * rest + seeds * rules.tasks * rules.iterations
    return min(len(race.untried), affordable(race, _first_length(race), reserve, in_a_row) // runs)


def iterations_left(race: RaceState) -> float:
    rules, whole = race.rules, total(race)
    if race.expired or whole == UNKNOWN:
        return 0
    return max(_owed(race), planned_iterations(rules, plan(rules, whole)) - race.usage.iterations)


def planned_iterations(rules: Rules, stages: Plan) -> int:
    """Less than the budget if there are too few candidates or seeds to spend it on."""
    first = stages.tried * rules.first_stop + stages.places * (rules.iterations - rules.first_stop)
    later = stages.fresh + seeds_added(rules, schedule(rules, stages.seeds, stages.places))
    return rules.tasks * (rules.start_seeds * first + later * rules.iterations)


def seeds_added(rules: Rules, rounds: list[tuple[int, int]]) -> int:
    before = [rules.start_seeds, *(seeds for _, seeds in rounds)]
    return sum(places * (seeds - had) for (places, seeds), had in zip(rounds, before, strict=False))


def _first_length(race: RaceState) -> int:
    """How far a run may train before its config is judged. One that cannot pause outruns its siblings."""
    rules = race.rules
    return rules.first_stop if race.can_pause or rules.start_seeds * rules.tasks == 1 else rules.iterations


def _owed(race: RaceState) -> int:
    """Promised to runs, and not yet trained."""
    first = _first_length(race)
    return sum(
        max(0, (first if race.next_rung(config) else race.rules.iterations) - run.iteration)
        for config in race.open.values()
        for run in config.runs
        if run.state in ALIVE
    )


def _time_left(race: RaceState) -> float | None:
    """In the iterations that one worker would train. None without a wall-time budget, or a pace."""
    budget, usage = race.rules.budget, race.usage
    if not budget or not budget.seconds or usage.iterations <= 0 or usage.run_seconds <= 0:
        return None
    return max(0, budget.seconds - usage.seconds) * usage.iterations / usage.run_seconds / TIME_MARGIN


def _whole(amount: float) -> int:
    """Rounded down. The small margin keeps 0.29 * 100, which is 28.999999999999996, at 29."""
    return math.floor(amount + 1e-9)
