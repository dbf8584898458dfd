"""What a race does next. A live sweep and a replay both ask these functions, which change nothing."""

from collections.abc import Iterator
from itertools import islice

from seedrace.race.scores import cutoff, mean
from seedrace.race.standings import sort_key
from seedrace.race.state import ALIVE, BROKEN, Config, Decision, Judged, PutOut, RaceState, Run, Seeded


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
    for config in race.unstarted.values():
        yield from config.runs


def speculative(race: RaceState) -> Iterator[tuple[int, int]]:
    """(config, seed index) of the runs that an idle worker may start ahead, likeliest to be needed first."""
    rules = race.rules
    if not rules.ahead or not rules.rounds or race.unstarted:
        return
    passed = [config for config in race.configs if config.contending and race.next_rung(config) is None]
    leaders = sorted(passed, key=sort_key, reverse=True)[: rules.rounds[0][0] + 2]
    for index in range(rules.start_seeds, len(rules.seeds)):
        for config in leaders:
            if index >= len(config.all_runs) or (
                index >= config.seeds and config.all_runs[index].state == "pending"
            ):
                yield config.index, index


def is_over(race: RaceState) -> bool:
    """Holds once the decisions that are due have been applied."""
    return not race.open and not race.unstarted


def decisions(race: RaceState, config: Config) -> Iterator[Decision]:
    """What is due now that a run of `config` has stopped or reached a rung. Apply each before the next."""
    yield from _about(race, config)
    while is_over(race) and (promotions := _next_round(race)):
        yield from promotions
        for promotion in promotions:  # A speculative run may have finished, or broken, before it counted.
            yield from _about(race, race.configs[promotion.config])


def _about(race: RaceState, config: Config) -> Iterator[Decision]:
    asha = race.rules.asha
    if not config.contending:
        return
    if any(run.state in BROKEN for run in config.runs):
        others_left = any(other.contending for other in race.configs if other is not config)
        yield PutOut(config.index, cut_runs=asha is not None and others_left)
        return
    while asha and not config.cut and (rung := race.next_rung(config)) and config.has_reached(rung):
        scores = config.scores_at(rung)
        score = mean(scores) if len(scores) == config.seeds else None
        limit = cutoff(race.rung_scores[rung], race.rung_outs[rung], asha.reduction_factor, asha.protect)
        yield Judged(
            config.index, rung, score, limit, score is not None and limit is not None and score < limit
        )


def _next_round(race: RaceState) -> list[Seeded]:
    """The first round that has places free. A config that goes out frees its place for the next best."""
    if not race.rules.rounds:
        return []
    ranked = sorted((config for config in race.configs if config.contending), key=sort_key, reverse=True)
    for places, seeds in race.rules.rounds:
        free = places - sum(config.seeds >= seeds for config in ranked)
        behind = (config for config in ranked if config.seeds < seeds)
        if promoted := list(islice(behind, max(0, free))):
            return [Seeded(config.index, seeds) for config in promoted]
    return []


def iterations_left(race: RaceState) -> float:
    """An estimate, which takes configs not yet judged to be cut as often as those that were."""
    rules = race.rules
    judged = [config for config in race.configs if config.judged]
    cut_share = sum(config.cut for config in judged) / max(1, len(judged))
    left = 0.0
    for config in race.configs:
        stop = race.next_rung(config) or rules.iterations
        length = rules.iterations - cut_share * (rules.iterations - stop)
        left += sum(max(0.0, length - run.iteration) for run in config.runs if run.state in ALIVE)
    contenders = [config.seeds for config in race.configs if config.contending]
    had = rules.start_seeds
    for places, seeds in rules.rounds:
        free = min(places, len(contenders)) - sum(count >= seeds for count in contenders)
        left += max(0, free) * (seeds - had) * rules.iterations
        had = seeds
    return left
