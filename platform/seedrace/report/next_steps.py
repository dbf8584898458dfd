"""The top of the report: what to use, how sure that is, and what to do next."""

import shlex
from collections import defaultdict
from dataclasses import dataclass

from seedrace.results.formatting import listing, params_text
from seedrace.results.model import Result, Rival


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


def is_usable(result: Result) -> bool:
    """Whether the race is over, and its leader is a config to recommend."""
    return result.state == "finished" and result.leader is not None and result.config(result.leader).finalist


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
    if rivals := unbeaten(result):
        others = listing(rivals) if len(rivals) <= 2 else f"{len(rivals)} others"
        return f"Use {result.leader}.", f"{others} may be as good."
    return f"Use {result.leader}.", "It wins." if result.verdict == "winner" else "It is the only finalist."


def sentences(result: Result) -> list[str]:
    """The verdict's own words, less the leader's params, which the page sets apart."""
    if not result.leader:
        return result.explanation
    params = f" ({params_text(result.config(result.leader).params)})"
    return [line.replace(params, "", 1) for line in result.explanation]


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
    if not is_usable(result):
        resumable = result.state in ("stopped", "interrupted")
        purpose = "Go on from the checkpoints" if resumable else "Mend the cause, then try again"
        folder = "NEW_DIR" if result.state == "finished" else out
        return [Step(purpose, f"seedrace run {shlex.join(arguments) or 'FILE'} --out {folder}"), ui]
    steps = [
        Step("Get a figure to quote, from fresh seeds", f"seedrace eval {out}"),
        Step("Write a sweep file for one long run", f"seedrace leader {out}"),
        Step("Export the policy", f"seedrace export {out}"),
    ]
    if unbeaten(result) and result.evidence.detectable_gap:
        seeds = min(result.evidence.detectable_gap)
        steps.insert(0, Step("Try to settle it with more seeds", f"seedrace extend {out} --seeds {seeds}"))
    if result.trainer != "isaaclab_ppo":  # It has no `play`.
        steps.append(Step("Watch the policy", f"seedrace play {out}"))
    return [*steps, ui]


def breakages(result: Result) -> list[Breakage]:
    """The commonest first."""
    runs = defaultdict(list)
    for run in (run for config in result.configs for run in config.runs if run.failure):
        runs[str(run.failure), run.hint].append(run.id)
    return sorted((Breakage(*key, ids) for key, ids in runs.items()), key=lambda each: -len(each.runs))
