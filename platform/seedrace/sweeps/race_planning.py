"""What `check` says of a sweep's race: its size, and how a budget or a tolerance will be spent."""

from collections.abc import Iterator
from typing import Any

from seedrace.config.rules import Rules
from seedrace.config.sweep import Sweep
from seedrace.race import budget
from seedrace.race.looks import FINALISTS, looks
from seedrace.race.verdict import MIN_SEEDS
from seedrace.results.formatting import duration, listing, plural

TASK_KEYS = {"grpo": "env", "isaaclab_ppo": "task"}
"""The param by which each built-in trainer names what it trains on."""


def race_size(rules: Rules) -> dict[str, Any]:
    """At most. What a wall time pays for is unknown beforehand, so its size is that of every candidate."""
    configs, finalists = len(rules.order), min(FINALISTS, len(rules.order))
    if rules.budget and rules.budget.runs:
        stages = budget.plan(rules, rules.budget.runs * rules.iterations)
        more = (
            budget.seeds_added(rules, budget.schedule(rules, stages.seeds, stages.places))
            + stages.fresh
            + stages.baseline
        )
        return {
            "candidates": configs,
            "configs": stages.tried,
            "runs": (stages.tried * rules.start_seeds + more) * rules.tasks,
            "iterations_at_most": round(rules.budget.runs * rules.iterations),
        }
    seeds = [rules.start_seeds] * configs
    for places, count in rules.rounds:
        seeds[:places] = [count] * len(seeds[:places])
    if rules.tolerance and configs > 1:
        seeds[:finalists] = [rules.seed_limit] * finalists
    if rules.baseline is not None and configs > 1:  # At worst it is no finalist.
        seeds[-1] = max(seeds)
        seeds += [rules.held_out] * 2
    runs = sum(seeds) * rules.tasks
    return {"configs": configs, "runs": runs, "iterations_at_most": runs * rules.iterations}


def race_warnings(sweep: Sweep) -> Iterator[str]:
    key = TASK_KEYS.get(sweep.trainer)
    if key in sweep.axes and (axis := sweep.axes[key]).listed and len(axis.values) > 1:
        yield (
            f"Searching '{key}' ranks different tasks against each other, so the one with the largest "
            f"rewards will win. To find one setting for all of them, move it from 'search' to 'across': "
            f"across: {{{key}: [{', '.join(map(str, axis.values))}]}}."
        )


def race_notes(rules: Rules) -> Iterator[str]:
    configs = len(rules.order)
    if rules.budget:
        yield _spending(rules)
    elif rules.asha and 1 < configs <= rules.asha.protect:
        yield f"No config will be dropped, since 'asha.protect' keeps the best {rules.asha.protect}."
    if rules.tolerance and configs > 1:
        counts = listing([str(seeds) for seeds in looks(rules.seed_limit - len(rules.seeds), configs)], 20)
        yield (
            f"The best {min(FINALISTS, configs)} configs get fresh seeds until the answer is settled"
            f"{' or the budget is spent' if rules.budget else ''}. They are compared at {counts} fresh seeds."
        )
    elif len(rules.seeds) < MIN_SEEDS and configs > 1:
        yield f"A winner needs {MIN_SEEDS} seeds and this sweep has fewer, so it will end undecided."


def _spending(rules: Rules) -> str:
    assert rules.budget
    if rules.budget.seconds:
        return (
            f"The budget of {duration(rules.budget.seconds)} is divided once runs have shown their pace. "
            "Most of it tries candidates, and the rest finishes the best and gives them more seeds."
        )
    stages = budget.plan(rules, rules.budget.runs * rules.iterations)
    first = (
        f"{stages.tried:,} of {plural(len(rules.order), 'candidate')} on {plural(rules.start_seeds, 'seed')}"
    )
    parts = [f"try {first}" + (f" to iteration {rules.first_stop}" if rules.rungs else "")]
    if rules.rungs:
        parts.append(f"finish the best {stages.places}")
    # Of two rounds for the same configs, only the later needs saying.
    seeds_by_places = dict(budget.schedule(rules, stages.seeds, stages.places))
    parts += [f"bring the best {places} to {seeds} seeds" for places, seeds in seeds_by_places.items()]
    if stages.fresh:
        parts.append(f"keep {plural(stages.fresh * rules.tasks, 'run')} for fresh seeds")
    if stages.baseline:
        parts.append(
            f"keep {plural(stages.baseline * rules.tasks, 'run')} to measure the gain over the baseline"
        )
    return f"The budget of {rules.budget.runs:g} full runs will {listing(parts)}."
