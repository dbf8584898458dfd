"""`compare --baseline`: one config among old runs is the one in use today."""

from collections.abc import Mapping, Sequence
from typing import Any

from seedrace.comparison.sources.names import param_value
from seedrace.errors import InputError, suggest
from seedrace.race import gain
from seedrace.race.repeats import is_at_bound
from seedrace.results.baseline import baseline_result, baseline_sentence
from seedrace.results.formatting import listing, params_text
from seedrace.results.model import ConfigResult, Ranking

Wanted = Mapping[str, Any] | Sequence[str]
"""Params, or `KEY=VALUE` texts."""


def with_baseline(ranking: Ranking, wanted: Wanted) -> Ranking:
    if not wanted:
        return ranking
    baseline = _named(ranking, wanted)
    if ranking.baseline and ranking.baseline.id == baseline.id:
        return ranking  # The sweep measured the gain itself, on held-out seeds.
    if ranking.baseline:
        raise InputError(
            f"This sweep has a baseline of its own, {ranking.baseline.id}. Leave --baseline out."
        )
    leader = ranking.configs[0]
    result = baseline_result(baseline.id, _gain(ranking, leader, baseline))
    explanation = [baseline_sentence(result, leader, baseline), *ranking.explanation]
    note = "These runs also chose the leader, so its gain is a little too high. The interval allows for that."
    notes = [*ranking.notes, note] if result.gain and len(ranking.configs) > 2 else ranking.notes
    return ranking.model_copy(update={"baseline": result, "explanation": explanation, "notes": notes})


def _gain(ranking: Ranking, leader: ConfigResult, baseline: ConfigResult) -> gain.Gain:
    if leader is baseline:
        return gain.LEADS
    if {leader.state, baseline.state} & {
        "cut",
        "out",
    }:  # Its scores are from less training, or there are none.
        return gain.UNMEASURED
    sign = 1 if ranking.mode == "max" else -1
    every = [config.seed_scores for config in ranking.configs]
    pair = []
    for scores in (leader.seed_scores, baseline.seed_scores):
        is_one_run = len(set(scores)) == 1 and not is_at_bound(scores[0], every)
        pair.append([sign * score for score in (scores[:1] if is_one_run else scores)])
    return gain.measure(pair, pair, chosen_from=len(ranking.configs) - 1)


def _named(ranking: Ranking, wanted: Wanted) -> ConfigResult:
    wanted = [wanted] if isinstance(wanted, str) else wanted
    params = dict(wanted) if isinstance(wanted, Mapping) else dict(map(_pair, wanted))
    keys = {key for config in ranking.configs for key in config.params}
    for key in params.keys() - keys:
        raise InputError(f"--baseline: '{key}' does not tell the configs apart. {suggest(key, keys)}")
    found = [
        config
        for config in ranking.configs
        if all(key in config.params and config.params[key] == value for key, value in params.items())
    ]
    if len(found) == 1:
        return found[0]
    choices = listing([f"({params_text(config.params)})" for config in found or ranking.configs])
    if found:
        raise InputError(f"--baseline fits {choices}. Add another --baseline KEY=VALUE to name one.")
    raise InputError(f"--baseline: no config has {params_text(params)}. There are {choices}.")


def _pair(written: str) -> tuple[str, Any]:
    key, equals, value = written.partition("=")
    if not equals:
        raise InputError(f"--baseline {written}: write KEY=VALUE, as in --baseline lr=3e-4.")
    return key.strip(), param_value(value.strip())
