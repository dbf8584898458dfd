"""From the scores of earlier runs to a guess at each candidate's score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seedrace.config.axis import identity
from seedrace.config.learning import Prior
from seedrace.race.features import Feature, are_numbers, features
from seedrace.race.samplers.model import Model
from seedrace.race.state import SweepState

MOST_CONFIGS = 500
"""A larger source is thinned evenly by rank, since a fit takes the cube of this."""

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Earlier:
    name: str
    scored: list[tuple[Point, float]]
    """Each config's params and its score. Higher is better, and one that went out has minus infinity."""


def earlier_sweep(state: SweepState, name: str) -> Earlier:
    return Earlier(
        name, [(state.configs[index].params, score) for index, score in rung_scores(state).items()]
    )


def rung_scores(state: SweepState) -> dict[int, float]:
    """By config, at the first rung, where all have had equal training. One that went out has the worst."""
    scores = {}
    for config in state.entered:
        score = -math.inf if config.out else config.mean_at(state.rules.first_stop)
        if score is not None:
            scores[config.index] = score
    return scores


def prior_from(earlier: Earlier, candidates: Sequence[Point]) -> Prior:
    """One model holds the source's configs and the candidates, so a value has the same place in both."""
    searched = [feature for feature in features(candidates) if len(feature.values) > 1]
    scored = sorted(earlier.scored, key=lambda pair: pair[1], reverse=True)
    scored = scored[:: math.ceil(len(scored) / MOST_CONFIGS) or 1]
    ours = {_plain(feature.key): feature for feature in searched}
    points = [_in_our_terms(point, ours) for point, _ in scored]
    reasons = {feature.key: _mismatch(feature, points) for feature in searched}
    prior = Prior(
        source=earlier.name,
        configs=len(earlier.scored),
        matched=[key for key, reason in reasons.items() if reason is None],
        unmatched={key: reason for key, reason in reasons.items() if reason},
    )
    scores = {index: score for index, (_, score) in enumerate(scored)}
    if not prior.matched or len(set(scores.values())) < 2:
        return prior
    # The source's other params stay in its model, where they explain a part of its scores.
    asked = [{key: point[key] for key in prior.matched if key in point} for point in candidates]
    expected, importance = Model([*points, *asked]).summary(scores)
    guess = expected[len(points) :]
    if guess.std() > 1e-6:
        prior.guess = (guess - guess.mean()).round(6).tolist()
        prior.importance = {key: round(importance[key], 6) for key in prior.matched}
    return prior


def _in_our_terms(point: Point, ours: Mapping[str, Feature]) -> dict[str, Any]:
    """With our spelling of each key and option. What is not a number is left out where ours are numbers."""
    translated = {}
    for key, value in point.items():
        feature = ours.get(_plain(key))
        if feature is None:
            translated[key] = value
        elif not feature.numeric:
            same = (option for option in feature.values if identity(option) == identity(value))
            translated[feature.key] = next(same, value)
        elif are_numbers([value]):
            translated[feature.key] = value
    return translated


def _plain(key: Any) -> str:
    """A script's `--learning-rate` is `learning_rate` in its logs."""
    return str(key).replace("-", "_")


def _mismatch(feature: Feature, points: Sequence[Point]) -> str | None:
    """Why the source says nothing of this param."""
    theirs = [point[feature.key] for point in points if feature.key in point]
    if len(set(map(repr, theirs))) < 2:
        return "not varied there"
    if feature.numeric:
        overlaps = min(theirs) <= feature.values[-1] and max(theirs) >= feature.values[0]
        return None if overlaps else "another range"
    return "other options" if set(map(repr, feature.values)).isdisjoint(map(repr, theirs)) else None
