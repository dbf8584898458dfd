"""The ranking, the finalists and the leader. Sweeps, replay and `compare` all rank here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from seedrace.config.rules import MIN_SEEDS
from seedrace.race.events import Look, Risks
from seedrace.race.repeats import repeated_configs
from seedrace.race.runs import Config
from seedrace.race.scores import mean
from seedrace.race.state import SweepState
from seedrace.race.verdict import Verdict, deviation, judge, pooled_deviation

OUT, CUT, CONTENDER, FINALIST = range(4)


class ConfigScores(Protocol):
    """What the ranking needs to know of a config. `race.runs.Config` documents each."""

    @property
    def index(self) -> int: ...
    @property
    def scores(self) -> list[float]: ...
    @property
    def all_scores(self) -> list[float]: ...
    @property
    def curve_mean(self) -> float: ...
    @property
    def finished_seeds(self) -> int: ...
    @property
    def fresh_seeds(self) -> int: ...
    @property
    def cut_at(self) -> int | None: ...
    @property
    def out(self) -> bool: ...
    @property
    def failures(self) -> int: ...


C = TypeVar("C", bound=ConfigScores)


@dataclass(frozen=True)
class Standings(Generic[C]):
    ranking: list[C]
    finalists: list[C]
    leader: C | None
    look: Look | None = None
    repeated: frozenset[int] = frozenset()
    """The configs whose seeds are one run repeated. Each counts as a single observation."""

    def verdict(self) -> Verdict | None:
        if self.leader not in self.finalists:
            return None
        if self.look and self.look.risks and all(each.fresh_seeds >= MIN_SEEDS for each in self.finalists):
            return self.fresh_verdict(self.look.tolerance, self.look.risks)
        return judge(*self._scores())

    def fresh_verdict(self, tolerance: float, risks: Risks) -> Verdict:
        return judge(*self._scores(), risks, tolerance, self._least_spreads() if risks.cautious else None)

    def _scores(self) -> tuple[list[float], dict[int, list[float]]]:
        scores = {
            each.index: each.scores[:1] if each.index in self.repeated else each.scores
            for each in self.finalists
        }
        return scores.pop(self.finalists[0].index), scores

    def _least_spreads(self) -> dict[int, float]:
        """By rival. A failure that any seed has shown, fresh or not, may as well strike the other config."""
        own = {each.index: max(deviation(each.scores), deviation(each.all_scores)) for each in self.finalists}
        shared = max(
            own[self.finalists[0].index], pooled_deviation([each.all_scores for each in self.finalists])
        )
        return {index: max(shared, spread) for index, spread in own.items()}


def sort_key(config: ConfigScores) -> tuple[float, float, int]:
    """Greater is better."""
    scores = [] if config.out else config.scores
    if not scores:
        return -math.inf, -math.inf, -config.index
    return mean(scores), config.curve_mean, -config.index


def rank(configs: Sequence[C], enough: int, *, steered: bool, look: Look | None = None) -> Standings[C]:
    """A finalist has finished `enough` seeds.

    `steered` says that a race gave out the seeds by these very scores. The configs with the most seeds have
    then outlasted the others, and rank first. Otherwise the best mean leads, however few seeds it has.
    """
    finished = {config.index: config.finished_seeds for config in configs}
    contenders = [each for each in configs if finished[each.index] and each.cut_at is None and not each.out]
    finalists = {config.index for config in contenders if config.fresh_seeds}
    finalists = finalists or {config.index for config in contenders if finished[config.index] >= enough}
    if contenders and not steered:
        finalists.add(max(contenders, key=sort_key).index)

    def place(config: C) -> tuple[float, ...]:
        if config.out:
            return OUT, -config.failures, finished[config.index], -config.index
        if config.cut_at is not None:  # Scores from different rungs do not compare.
            return CUT, config.cut_at, *sort_key(config)
        if config.index in finalists:
            seeds = config.fresh_seeds or finished[config.index]
            return FINALIST, seeds if steered else 0, *sort_key(config)
        return CONTENDER, finished[config.index] > 0, *sort_key(config)

    ranking = sorted(configs, key=place, reverse=True)
    leader = ranking[0] if ranking else None
    return Standings(ranking, [config for config in ranking if config.index in finalists], leader, look)


def standings(state: SweepState) -> Standings[Config]:
    """A sweep has no leader until a run has finished, or its budget has been spent."""
    configs, enough = state.entered, state.rules.finalist_seeds
    spent = state.closed is not None and not state.open
    if spent:  # The budget may not have paid for as many seeds.
        enough = min(enough, max((each.finished_seeds for each in configs if each.contending), default=0))
    ranked = rank(configs, enough, steered=not state.steered_by, look=state.look)
    ranked = replace(ranked, repeated=frozenset(repeated_configs(state)))
    if any(config.finished_seeds for config in configs):
        return ranked
    if spent and ranked.leader and ranked.leader.score is not None:
        return ranked
    return replace(ranked, leader=None)
