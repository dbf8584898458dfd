"""A verdict as evidence, and in plain words. Sweeps and `compare` share it."""

from collections.abc import Callable, Iterator, Sequence

from seedrace.config.rules import MIN_SEEDS
from seedrace.race.verdict import SIGNIFICANCE, Verdict, detectable_gap, missable_share
from seedrace.results.formatting import listing, number, params_text, plural
from seedrace.results.model import ConfigResult, Evidence, Rival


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
        missable_failure=None if verdict.outcome == "undecided" else missable_share(seeds),
    )


def explain(leader: ConfigResult, evidence: Evidence, metric: str, *, recommend: bool = True) -> list[str]:
    """The verdict on a race that is over. It does not `recommend` a leader over a baseline that is kept."""
    who = f"{leader.id} ({params_text(leader.params)})" if leader.params else leader.id
    seeds = plural(leader.seeds, "seed" if evidence.tolerance is None else "fresh seed")
    score = f"{metric} of {number(leader.score)} over {seeds}"
    unbeaten = [rival.id for rival in evidence.rivals if not rival.beaten]
    if leader.score is None:
        return [f"Undecided: every config had a run fail, and {who} had the fewest."]
    if not evidence.rivals:
        return [f"Undecided: {who} has {score}, and there is no other finalist to compare it with."]
    choice = "still the best choice" if recommend else "the one to try if you do change"
    tolerance, behind = evidence.tolerance, evidence.most_behind
    if not unbeaten:
        closest = min(evidence.rivals, key=lambda rival: rival.gap)
        test = f"p < {SIGNIFICANCE}" if tolerance is None else "allowing for every look"
        lines = [
            f"Winner: {who}, with {score}."
            if recommend
            else f"On the earlier seeds {who} won, with {score}.",
            f"It beats every other finalist (Welch's t-test, {test}); "
            f"the closest, {closest.id}, by {number(closest.gap, 3)}.",
        ]
    elif tolerance is not None and behind is not None and behind <= tolerance:
        lines = [
            f"Use {who}: no finalist is better by more than {number(tolerance)}."
            if recommend
            else f"No finalist is better than {who} by more than {number(tolerance)}.",
            f"It is good enough, with {score}. That is the figure to quote.",
        ]
    elif tolerance is not None:
        lines = [
            f"Undecided: {who} leads with {score}, but a finalist may be better by more than "
            f"{number(tolerance)}, and the seeds that are allowed cannot settle that.",
            f"{leader.id} is {choice}{_at_worst(evidence)}.",
        ]
    else:
        lines = [
            f"Undecided: {who} leads with {score}, but the seeds cannot tell it from {listing(unbeaten)}.",
            f"{leader.id} is {choice}{_at_worst(evidence)}.",
            *_what_more_seeds_do(leader, evidence),
        ]
    if evidence.missable_failure:
        lines.append(
            f"A failure that strikes fewer than {evidence.missable_failure:.0%} of seeds could have been "
            f"missed by these {leader.seeds}."
        )
    if evidence.looks > 1:
        lines.append(
            f"The verdict has been asked for {evidence.looks} times, and each time adds to the chance of a "
            "false winner."
        )
    return lines


def about_identical_seeds(repeated: Sequence[str], bounded: Sequence[str], fix: str) -> Iterator[str]:
    """Says which of the two it is, for the finalists whose seeds all gave one score."""
    if repeated:
        yield f"Every seed of {listing(repeated, 3)} gave the same result, so they count as one run. {fix}"
    if bounded:
        yield f"Every seed of {listing(bounded, 3)} is at a bound of the metric, so each still counts."


def _at_worst(evidence: Evidence) -> str:
    if evidence.most_behind is None or evidence.most_behind <= 0:
        return ""
    return f": at worst it is {number(evidence.most_behind, 3)} behind another finalist"


def _what_more_seeds_do(leader: ConfigResult, evidence: Evidence) -> list[str]:
    lines = []
    if leader.seeds < MIN_SEEDS:
        lines.append(f"A winner needs at least {MIN_SEEDS} seeds, and so does each rival.")
    if gaps := [
        f"{number(gap, 2)} with {seeds} seeds each" for seeds, gap in evidence.detectable_gap.items()
    ]:
        lines.append(f"More seeds would detect a gap of about {', or '.join(gaps)}.")
    return lines
