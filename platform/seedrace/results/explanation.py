"""A sweep's verdict in plain words, with what only a race can add to it."""

import math
from collections.abc import Iterator

from seedrace.race.climbing import prospect
from seedrace.race.rank import Standings
from seedrace.race.repeats import unlearnt_score
from seedrace.race.runs import Config
from seedrace.race.scores import mean
from seedrace.race.stages import confirm
from seedrace.race.state import SweepState
from seedrace.race.verdict import Verdict
from seedrace.results.baseline import baseline_sentence
from seedrace.results.formatting import listing, number, params_text, plural
from seedrace.results.model import BaselineResult, ConfigResult, Evidence
from seedrace.results.verdict import about_identical_seeds, evidence_of, explain


def race_evidence(state: SweepState, verdict: Verdict | None, leader: ConfigResult | None) -> Evidence:
    evidence = evidence_of(
        verdict, lambda index: state.configs[index].id, leader.seeds if leader else 0, state.looks
    )
    if verdict and verdict.outcome == "undecided" and not state.steered_by:
        tolerance, evidence.suggested_runs = confirm.suggestion(state, verdict)
        evidence.suggested_tolerance = _rounded_up(tolerance) if tolerance else None
    return evidence


def explanation(
    state: SweepState,
    ranked: Standings[Config],
    configs: list[ConfigResult],
    evidence: Evidence,
    baseline: BaselineResult | None,
) -> list[str]:
    """`configs` are in the order of `ranked`."""
    leader = configs[0] if ranked.leader else None
    if state.status == "failed":
        return ["No verdict: the sweep failed."]
    if state.status != "finished" or not leader or not ranked.leader:
        ahead = f" So far {leader.id} is ahead." if leader else ""
        return [f"No verdict until the race is over.{ahead}"]
    metric = f"scaled {state.metric}" if state.sweep.across else state.metric
    if (score := unlearnt_score(state)) is not None:
        level = number(state.sign * score + 0)  # Adding 0 turns -0 into 0.
        return [
            f"No run has learnt anything: every one ended with {state.metric} at {level}.",
            "Train for longer, or rank on a denser metric, such as the reward or the distance to the goal.",
        ]
    by_id = {config.id: config for config in configs}
    return [
        *([baseline_sentence(baseline, leader, by_id[baseline.id])] if baseline else []),
        *explain(leader, evidence, metric, recommend=not (baseline and baseline.is_kept_over_leader)),
        *_identical_seeds(state, ranked),
        *_unlearnt_seeds(configs, ranked),
        *_dropped_while_climbing(state, ranked),
        *_suggestion(evidence),
        *_went_out_ahead(state, ranked.leader),
        *_steering(state),
    ]


def _suggestion(evidence: Evidence) -> Iterator[str]:
    if evidence.suggested_tolerance:
        gap = f"If a gap of {number(evidence.suggested_tolerance)} is too small to matter, that tolerance"
        if evidence.suggested_runs:
            yield f"{gap} could be settled with about {plural(evidence.suggested_runs, 'more run')}."
        else:
            yield f"{gap} is met already, with no more runs."


def _identical_seeds(state: SweepState, ranked: Standings[Config]) -> Iterator[str]:
    alike = [each for each in ranked.ranking if len(each.scores) > 1 and len(set(each.scores)) == 1]
    repeated = [config.id for config in alike if config.index in ranked.repeated]
    bounded = [config.id for config in alike if config in ranked.finalists and config.id not in repeated]
    fix = "Pass {seed} to the script." if state.sweep.command else "Seed the trainer with run.seed."
    return about_identical_seeds(repeated, bounded, fix)


def _unlearnt_seeds(configs: list[ConfigResult], ranked: Standings[Config]) -> Iterator[str]:
    counts = [
        f"{result.unlearnt_seeds} of {config.id}'s {config.finished_seeds + config.held_out} seeds"
        for result, config in zip(configs, ranked.ranking, strict=True)
        if result.unlearnt_seeds
    ]
    if counts:
        yield f"{listing(counts)} failed to learn."


def _dropped_while_climbing(state: SweepState, ranked: Standings[Config]) -> Iterator[str]:
    def was_climbing(config: Config, rung: int) -> bool:
        tasks = (config.runs[task :: config.tasks] for task in range(config.tasks))
        return any(prospect(runs, rung, state.rules.iterations) is not None for runs in tasks)

    if ids := [
        config.id for config in ranked.ranking if config.cut_at and was_climbing(config, config.cut_at)
    ]:
        yield (
            f"The verdict does not cover {listing(ids, 3)}, which {'were' if ids[1:] else 'was'} still "
            "climbing when dropped. A later rung would give slow starters longer."
        )


def _went_out_ahead(state: SweepState, leader: Config) -> Iterator[str]:
    names = [
        f"{config.id} ({params_text(config.params)})"
        for config in state.configs
        if config.out and not leader.out and _was_ahead(config, leader)
    ]
    if names:
        yield (
            f"{listing(names, 3)} {'were' if len(names) > 1 else 'was'} ahead of the leader, but went out "
            "when a run failed or diverged. If that can be mended, run again with --retry-failed."
        )


def _was_ahead(config: Config, leader: Config) -> bool:
    """Each run is set against the leader's after as much training, and each task has one vote."""
    votes = 0
    for task in range(config.tasks):
        gaps = []
        for run in (run for run in config.runs[task :: config.tasks] if run.curve.values):
            end = run.curve.iterations[-1]
            theirs = (each.score_at(end) for each in leader.runs[task :: config.tasks])
            if (own := run.score_at(end)) is not None and (known := [s for s in theirs if s is not None]):
                gaps.append(own - mean(known))
        votes += (mean(gaps) > 0) - (mean(gaps) < 0) if gaps else 0
    return votes > 0


def _steering(state: SweepState) -> Iterator[str]:
    if state.steered_by:
        yield (
            f"The race was steered by {state.steered_by}, which chose the configs that were dropped and "
            "those that got more seeds. A dropped config may be better on this ranking."
        )


def _rounded_up(value: float) -> float:
    """To two digits."""
    power = math.floor(math.log10(value)) - 1
    return float(f"{math.ceil(value / 10.0**power)}e{power}")
