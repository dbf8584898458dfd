"""The top of the report: what to use, how sure that is, and what to do next."""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass

from seedrace.results.formatting import listing, number, params_text
from seedrace.results.model import ConfigResult, Result, Rival


@dataclass(frozen=True)
class Step:
    purpose: str
    command: str


@dataclass(frozen=True)
class Breakage:
    """Runs that failed in the same way."""

    failure: str
    hint: str | None
    runs: list[str]


def report_name(result: Result) -> str:
    """A ranking on another metric has a page of its own."""
    if not result.steered_by:
        return "report.html"
    metric = re.sub(r"[^\w.]+", "-", result.metric)[:100]
    return f"report-{metric}-{result.mode}.html"


def extensions(result: Result) -> list[Step]:
    """The ways to settle an undecided verdict."""
    out, evidence = shlex.quote(result.out), result.evidence
    if result.verdict != "undecided" or not evidence.rivals or result.steered_by:
        return []
    steps = []
    if gap := evidence.suggested_tolerance:
        purpose = f"Settle it, if a gap of {number(gap)} does not matter"
        steps.append(Step(purpose, f"seedrace extend {out} --tolerance {gap:g}"))
    if evidence.detectable_gap and evidence.tolerance is None:
        seeds = min(evidence.detectable_gap)
        steps.append(Step("Look for a winner with more seeds", f"seedrace extend {out} --seeds {seeds}"))
    return steps


def is_usable(result: Result) -> bool:
    """Whether the race is over, and its leader is a config to recommend."""
    return result.state == "finished" and result.leader is not None and result.config(result.leader).finalist


def advised(result: Result) -> ConfigResult | None:
    """The config whose settings head the page."""
    if result.baseline and result.baseline.is_kept_over_leader:
        return result.config(result.baseline.id)
    return result.config(result.leader) if result.leader else None


def unbeaten(result: Result) -> list[str]:
    return [rival.id for rival in result.evidence.rivals if not rival.beaten]


def closest_rival(result: Result) -> Rival | None:
    return min(result.evidence.rivals, key=lambda rival: (rival.beaten, rival.gap), default=None)


def headline(result: Result) -> tuple[str, str]:
    """The answer, and what qualifies it."""
    if result.state == "failed":
        return "The sweep failed.", ""
    if result.state != "finished":
        return f"{result.leader} is ahead so far." if result.leader else "No run has finished yet.", ""
    if not is_usable(result):
        return "No config came through.", "Mend the failures first."
    if len(result.configs) == 1:
        return f"{result.leader} is trained.", "It had no rival."
    if result.baseline and result.baseline.verdict == "better":
        return f"Use {result.leader}.", f"It beats your baseline by {number(result.baseline.gain, 3)}."
    if result.baseline and result.baseline.gain is not None:
        return "Keep your baseline.", "No config is shown to be better."
    if result.verdict == "good enough":
        return (
            f"Use {result.leader}.",
            f"No finalist is better by more than {number(result.evidence.tolerance)}.",
        )
    if rivals := unbeaten(result):
        others = listing(rivals) if len(rivals) <= 2 else f"{len(rivals)} others"
        return f"Use {result.leader}.", f"{others} may be as good."
    return f"Use {result.leader}.", "It wins." if result.verdict == "winner" else "It is the only finalist."


def sentences(result: Result) -> list[str]:
    """The verdict's own words, less the leader's params and what else the headline has said."""
    if not result.leader:
        return result.explanation
    params = f" ({params_text(result.config(result.leader).params)})"
    is_in_headline = result.verdict == "good enough" and not result.baseline
    lines = result.explanation[1:] if is_in_headline else result.explanation
    return [line.replace(params, "", 1) for line in lines]


def next_steps(result: Result, arguments: list[str]) -> list[Step]:
    """`arguments` are those that the sweep was run with, if they are known."""
    out = shlex.quote(result.out)
    ui = Step("See every metric in MLflow", f"seedrace ui {out}")
    if result.state == "running":
        return [
            Step("Follow the race", f"seedrace status {out}"),
            Step("Bring this page up to date", f"seedrace report {out}"),
            Step("Checkpoint and stop", f"seedrace stop {out}"),
            ui,
        ]
    again = f"seedrace run {shlex.join(arguments) or 'FILE'} --out {out}"
    if not is_usable(result):
        if result.state == "finished" and not any(config.state == "out" for config in result.configs):
            return [Step("Raise the budget", f"seedrace extend {out} --budget TOTAL"), ui]
        resumable = result.state in ("stopped", "interrupted")
        purpose = "Go on from the checkpoints" if resumable else "Mend the cause, then try again"
        return [Step(purpose, f"{again} --retry-failed" if result.state == "finished" else again), ui]
    if result.steered_by:  # The commands would take the sweep's own leader.
        return [Step(f"See the ranking by {result.steered_by}", f"seedrace report {out}"), ui]
    loadable = bool(result.best_runs(result.leader))  # A run that cannot pause has no checkpoint.
    offers = [
        (loadable, "Score the policy on fresh episodes", "eval", ""),
        (True, "Write a sweep file for one long run", "leader", ""),
        (any(effect.matters for effect in result.effects), "Write the next search", "leader", " --refine"),
        (True, "Export the policy", "export", ""),
        (loadable, "Watch the policy", "play", ""),
    ]
    steps = [Step(purpose, f"seedrace {name} {out}{flag}") for fits, purpose, name, flag in offers if fits]
    return [*extensions(result), *steps, ui]


def breakages(result: Result) -> list[Breakage]:
    """The commonest first."""
    runs = defaultdict(list)
    for run in (run for config in result.configs for run in config.runs if run.failure):
        runs[str(run.failure), run.hint].append(run.id)
    return sorted((Breakage(*key, ids) for key, ids in runs.items()), key=lambda each: -len(each.runs))
