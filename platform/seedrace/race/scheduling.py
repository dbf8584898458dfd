"""What a race does next. A live sweep and a replay both ask these functions, which change nothing."""

from collections.abc import Iterator

from seedrace.race import budget, settling, trying
from seedrace.race.decisions import Chosen, Decision, Expired, Judged, Look, PutOut, Seeded
from seedrace.race.runs import ALIVE, BROKEN, Config, Run
from seedrace.race.scores import cutoff
from seedrace.race.standings import sort_key
from seedrace.race.state import RaceState


def target(race: RaceState, run: Run) -> int:
    """The iteration at which `run` must stop: its config's next rung, or the end."""
    config = race.configs[run.config]
    return (race.next_rung(config) if run.can_pause and not config.out else None) or race.rules.iterations


def is_ready(race: RaceState, run: Run) -> bool:
    """Whether `run` needs only a worker."""
    until = target(race, run)
    return run.state == "pending" and (run.iteration < until or until == race.rules.iterations)


def wanted(race: RaceState) -> Iterator[Run]:
    """The runs that need a worker, most urgent first: those of started configs come before new ones."""
    for config in race.open.values():
        yield from (run for run in config.runs if is_ready(race, run))
    for config in trying.candidates(race) if race.rules.budget else race.unstarted.values():
        yield from config.runs


def claim(race: RaceState, run: Run) -> list[Decision]:
    """What is due when a wanted run is taken, so that a budget counts it before it has started."""
    return [Chosen(run.config)] if run.config in race.untried else []


def speculative(race: RaceState) -> Iterator[tuple[int, int]]:
    """(config, run index) of the runs that an idle worker may start ahead, likeliest to be needed first."""
    rules = race.rules
    if not rules.ahead or not rules.rounds or race.unstarted:
        return
    passed = [config for config in race.configs if config.contending and race.next_rung(config) is None]
    leaders = sorted(passed, key=sort_key, reverse=True)[: rules.rounds[0][0] + 2]
    for index in range(rules.start_seeds * rules.tasks, len(rules.seeds) * rules.tasks):
        for config in leaders:
            if index >= len(config.all_runs) or (
                index >= len(config.runs) and config.all_runs[index].state == "pending"
            ):
                yield config.index, index


def is_over(race: RaceState) -> bool:
    """Holds once the decisions that are due have been applied."""
    return not race.open and not (budget.room(race) if race.rules.budget else race.unstarted)


def is_overdue(race: RaceState) -> bool:
    """Whether a budget has run out while runs train, so that decisions are due at once."""
    if not race.rules.budget or race.extended or race.expired:
        return False
    if race.rules.budget.seconds:
        return race.usage.seconds >= race.rules.budget.seconds
    if race.can_pause:  # Every run then stops where the budget has counted on it to.
        return False
    runs = (run for config in race.open.values() for run in config.runs)
    training = sum(run.state in ALIVE and run.iteration < race.rules.iterations for run in runs)
    return training > 0 and race.usage.iterations + training > budget.total(race)


def decisions(race: RaceState, config: Config) -> Iterator[Decision]:
    """What is due now that a run of `config` has stopped or reached a rung. Apply each before the next."""
    yield from _about(race, config)
    if is_overdue(race):
        yield Expired()
    if race.rules.budget:
        yield from trying.at_the_rung(race)
    while _is_idle(race):
        if step := _next_step(race):
            yield from step
            # A speculative run may have finished, or broken, before it counted.
            for each in race.tried:
                yield from _about(race, each)
        else:
            yield from trying.drop_the_waiting(race)
            return


def _is_idle(race: RaceState) -> bool:
    """Whether nothing trains or is ready to. Under a budget, configs may still wait at the rung."""
    if not race.rules.budget:
        return is_over(race)
    return all(trying.is_waiting(race, config) for config in race.open.values()) and not budget.room(race)


def _next_step(race: RaceState) -> list[Seeded] | list[Look]:
    if race.expired and not race.extended:
        return []
    return _next_round(race) or ([look] if (look := settling.next_look(race)) else [])


def _about(race: RaceState, config: Config) -> Iterator[Decision]:
    asha = race.rules.asha
    if not config.contending:
        return
    if any(run.state in BROKEN for run in config.runs):
        others_left = any(other.contending for other in race.configs if other is not config)
        yield PutOut(config.index, cut_runs=bool(race.rules.budget) or (asha is not None and others_left))
        return
    if not asha or race.rules.budget:
        return
    while not config.cut and (rung := race.next_rung(config)) and config.has_reached(rung):
        score = config.score_at(rung)
        limit = cutoff(race.judged_scores(rung), race.rung_outs[rung], asha.reduction_factor, asha.protect)
        yield Judged(
            config.index, rung, score, limit, score is not None and limit is not None and score < limit
        )


def _next_round(race: RaceState) -> list[Seeded]:
    """The first round that has places free. A config that goes out frees its place for the next best."""
    if race.look:
        return []
    passed = [config for config in race.tried if config.contending and race.next_rung(config) is None]
    rounds = budget.rounds(race, passed) if race.rules.budget else race.rules.rounds
    ranked = sorted(passed, key=sort_key, reverse=True)
    for places, seeds in rounds:
        free = places - sum(config.seeds >= seeds for config in ranked)
        promoted = [config for config in ranked if config.seeds < seeds][: max(0, free)]
        if promoted and budget.affords(race, sum(seeds - config.seeds for config in promoted)):
            return [Seeded(config.index, seeds) for config in promoted]
    return _catching_up(ranked)


def _catching_up(ranked: list[Config]) -> list[Seeded]:
    """A reopened config missed the rounds. It gets as many seeds as a config that it now outscores has."""
    for place, config in enumerate(ranked):
        if config.reopened and (more := [each.seeds for each in ranked[place:] if each.seeds > config.seeds]):
            return [Seeded(config.index, min(more))]
    return []


def iterations_left(race: RaceState) -> float:
    """An estimate, which takes configs not yet judged to be cut as often as those that were."""
    rules = race.rules
    if rules.budget and not race.extended:
        return budget.iterations_left(race)
    judged = [config for config in race.configs if config.judged]
    cut_share = sum(config.cut for config in judged) / max(1, len(judged))
    left = 0.0
    for config in race.tried:
        stop = race.next_rung(config) or rules.iterations
        length = rules.iterations - cut_share * (rules.iterations - stop)
        left += sum(max(0.0, length - run.iteration) for run in config.runs if run.state in ALIVE)
    contenders = [config.seeds for config in race.configs if config.contending]
    had = rules.start_seeds
    for places, seeds in () if rules.budget else rules.rounds:
        free = min(places, len(contenders)) - sum(count >= seeds for count in contenders)
        left += max(0, free) * (seeds - had) * rules.tasks * rules.iterations
        had = seeds
    return left
