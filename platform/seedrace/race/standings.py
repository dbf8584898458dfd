"""The ranking, the finalists and the leader."""

import math
from dataclasses import dataclass

from seedrace.race.decisions import Look
from seedrace.race.looks import risks
from seedrace.race.runs import BROKEN, Config
from seedrace.race.scores import mean
from seedrace.race.state import RaceState
from seedrace.race.verdict import MIN_SEEDS, Verdict, judge

OUT, CUT, CONTENDER, FINALIST = range(4)


@dataclass(frozen=True)
class Standings:
    ranking: list[Config]
    finalists: list[Config]
    leader: Config | None
    """None until a run has finished, or a budget has been spent."""
    look: Look | None = None

    def verdict(self) -> Verdict | None:
        if self.leader not in self.finalists:
            return None
        if self.look and all(config.fresh_seeds >= MIN_SEEDS for config in self.finalists):
            return self.fresh_verdict(self.look.tolerance, self.look.limit)
        return judge(*self._scores())

    def fresh_verdict(self, tolerance: float, limit: int) -> Verdict:
        return judge(*self._scores(), risks(limit), tolerance)

    def _scores(self) -> tuple[list[float], dict[int, list[float]]]:
        return self.finalists[0].scores, {rival.index: rival.scores for rival in self.finalists[1:]}


def sort_key(config: Config) -> tuple[float, float, int]:
    """Saturating tasks tie often; the mean of the whole curve then prefers the faster learner."""
    if (score := config.score) is None:
        return -math.inf, -math.inf, -config.index
    whole = config.combined(
        config.by_seed, lambda run: mean(run.scored.values) if run.scored.values else None
    )
    return score, mean(whole) if whole else -math.inf, -config.index


def finished_seeds(config: Config) -> int:
    return sum(all(run.scored.values for run in runs) for runs in config.finished())


def standings(race: RaceState, *, steered: bool = True) -> Standings:
    """Unless these scores `steered` the race, having more seeds is no sign of being better."""
    tried = race.tried
    finished = {config: finished_seeds(config) for config in tried}
    contenders = [config for config in tried if config.contending and finished[config]]
    enough = race.rules.finalist_seeds
    if race.rules.budget and race.closed and not race.open:  # It may not have paid for as many.
        enough = min(enough, max((finished[config] for config in contenders), default=0))
    finalists = {config for config in contenders if config.fresh_seeds} or {
        config for config in contenders if finished[config] >= enough
    }
    if contenders and not steered:
        finalists.add(max(contenders, key=sort_key))

    def rank(config: Config) -> tuple[float, ...]:
        if config.out:
            failures = sum(run.state in BROKEN for run in config.runs)
            return OUT, -failures, finished[config], -config.index
        if config.cut_at is not None:  # Scores from different rungs do not compare.
            return CUT, config.cut_at, *sort_key(config)
        if config in finalists:
            return FINALIST, steered * (config.fresh_seeds or finished[config]), *sort_key(config)
        return CONTENDER, finished[config] > 0, *sort_key(config)

    ranking = sorted(tried, key=rank, reverse=True)
    spent = race.closed and not race.open and any(config.score is not None for config in ranking[:1])
    leader = ranking[0] if any(finished.values()) or spent else None
    return Standings(ranking, [config for config in ranking if config in finalists], leader, race.look)
