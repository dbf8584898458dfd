"""The ranking, the finalists and the leader."""

import math
from dataclasses import dataclass

from seedrace.race.scores import mean
from seedrace.race.state import BROKEN, Config, RaceState
from seedrace.race.verdict import Verdict, judge

OUT, CUT, CONTENDER, FINALIST = range(4)


@dataclass(frozen=True)
class Standings:
    ranking: list[Config]
    finalists: list[Config]
    leader: Config | None
    """None until a run has finished."""

    def verdict(self) -> Verdict | None:
        if self.leader not in self.finalists:
            return None
        return judge(self.finalists[0].scores, {rival.index: rival.scores for rival in self.finalists[1:]})


def sort_key(config: Config) -> tuple[float, float, int]:
    """Saturating tasks tie often; the mean of the whole curve then prefers the faster learner."""
    if (score := config.score) is None:
        return -math.inf, -math.inf, -config.index
    whole = mean([mean(run.scored.values) for run in config.runs if run.scored.values])
    return score, whole, -config.index


def finished_seeds(config: Config) -> int:
    return sum(run.state == "finished" and bool(run.scored.values) for run in config.runs)


def standings(race: RaceState) -> Standings:
    def is_finalist(config: Config) -> bool:
        return config.contending and finished_seeds(config) >= race.rules.finalist_seeds

    def rank(config: Config) -> tuple[float, ...]:
        finished = finished_seeds(config)
        if config.out:
            failures = sum(run.state in BROKEN for run in config.runs)
            return OUT, -failures, finished, -config.index
        if config.cut:  # Scores from different rungs do not compare.
            return CUT, max(config.judged), *sort_key(config)
        if is_finalist(config):
            return FINALIST, finished, *sort_key(config)
        return CONTENDER, finished > 0, *sort_key(config)

    ranking = sorted(race.configs, key=rank, reverse=True)
    leader = ranking[0] if any(map(finished_seeds, ranking)) else None
    return Standings(ranking, [config for config in ranking if is_finalist(config)], leader)
