"""Numbers and the verdict in plain words."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from seedrace.race.verdict import MIN_SEEDS, SIGNIFICANCE, Verdict, detectable_gap
from seedrace.results.model import ConfigResult, Evidence, Ranking, Rival


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def params_text(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in params.items())


def listing(names: Sequence[str], most: int = 6) -> str:
    shown = [*names[:most], *([f"{len(names) - most} more"] if len(names) > most else [])]
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def heading(ranking: Ranking) -> str:
    scaled = f", scaled over {plural(len(ranking.tasks), 'task')}" if len(ranking.tasks) > 1 else ""
    better = "higher" if ranking.mode == "max" else "lower"
    return f"{ranking.name}, by {ranking.metric}{scaled} ({better} is better)"


def task_name(task: Mapping[str, Any]) -> str:
    return ", ".join(map(value_text, task.values()))


def evidence_of(verdict: Verdict | None, name: Callable[[int], str], seeds: int, looks: int = 1) -> Evidence:
    """`seeds` is how many the leader has."""
    if verdict is None:
        return Evidence(looks=looks)
    more = next(count for count in (5, 10, 2 * seeds) if count > seeds)
    counts = (more, 2 * more)
    return Evidence(
        rivals=[
            Rival(id=name(i), gap=each.gap, p=each.p, beaten=each.beaten)
            for i, each in verdict.rivals.items()
        ],
        most_behind=verdict.behind,
        seed_sd=verdict.spread,
        detectable_gap={count: detectable_gap(verdict.spread, count) for count in counts}
        if verdict.spread
        else {},
        looks=looks,
        tolerance=verdict.tolerance,
    )


def explain(leader: ConfigResult, evidence: Evidence, metric: str) -> list[str]:
    """The verdict on a race that is over."""
    who = f"{leader.id} ({params_text(leader.params)})" if leader.params else leader.id
    seeds = plural(leader.seeds, "seed" if evidence.tolerance is None else "fresh seed")
    score = f"{metric} of {number(leader.score)} over {seeds}"
    unbeaten = [rival.id for rival in evidence.rivals if not rival.beaten]
    if leader.score is None:
        return [f"Undecided: every config had a run fail, and {who} had the fewest."]
    if not evidence.rivals:
        return [f"Undecided: {who} has {score}, and there is no other finalist to compare it with."]
    tolerance, behind = evidence.tolerance, evidence.most_behind
    if not unbeaten:
        closest = min(evidence.rivals, key=lambda rival: rival.gap)
        test = f"p < {SIGNIFICANCE}" if tolerance is None else "allowing for every look"
        lines = [
            f"Winner: {who}, with {score}.",
            f"It beats every other finalist (Welch's t-test, {test}); "
            f"the closest, {closest.id}, by {number(closest.gap, 3)}.",
        ]
    elif tolerance is not None and behind is not None and behind <= tolerance:
        lines = [
            f"Use {who}: no finalist is better by more than {number(tolerance)}.",
            f"It is good enough, with {score}. That is the figure to quote.",
        ]
    elif tolerance is not None:
        lines = [
            f"Undecided: {who} leads with {score}, but a finalist may be better by more than "
            f"{number(tolerance)}, and no more seeds were allowed.",
            f"{leader.id} is still the best choice{_at_worst(evidence)}.",
        ]
    else:
        lines = [
            f"Undecided: {who} leads with {score}, but the seeds cannot tell it from {listing(unbeaten)}.",
            f"{leader.id} is still the best choice{_at_worst(evidence)}.",
            *_what_more_seeds_do(leader, evidence),
        ]
    if evidence.looks > 1:
        lines.append(f"This is look {evidence.looks}: each look adds to the chance of a false winner.")
    return lines


def _at_worst(evidence: Evidence) -> str:
    if evidence.most_behind is None or evidence.most_behind <= 0:
        return ""
    return f": at worst it is {number(evidence.most_behind, 3)} behind"


def _what_more_seeds_do(leader: ConfigResult, evidence: Evidence) -> list[str]:
    lines = [f"A winner needs at least {MIN_SEEDS} seeds on each side."] if leader.seeds < MIN_SEEDS else []
    if gaps := [
        f"{number(gap, 2)} with {seeds} seeds each" for seeds, gap in evidence.detectable_gap.items()
    ]:
        lines.append(f"More seeds would detect a gap of about {', or '.join(gaps)}.")
    return lines
