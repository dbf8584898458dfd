"""What a reader should know before trusting a sweep's scores."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from seedrace.race.events import Noted
from seedrace.race.rank import Standings
from seedrace.race.repeats import unlearnt_score
from seedrace.race.runs import Config, Run
from seedrace.race.scores import window
from seedrace.race.state import SweepState
from seedrace.race.trend import Trend, trend
from seedrace.results.ceiling import ceiling_warnings
from seedrace.results.formatting import listing, plural


def scale_changes(state: SweepState, run: Run) -> list[Noted]:
    """The run's marks that concern the ranking metric."""
    return [mark for mark in run.marks if any(fnmatchcase(state.metric, glob) for glob in mark.metrics)]


def trend_of(state: SweepState, config: Config) -> Trend | None:
    """Over the longest stretch in which the metric kept its scale."""
    curves = []
    for run in config.runs:
        changes = [mark.iteration for mark in scale_changes(state, run)]
        starts = [sum(iteration < change for iteration in run.curve.iterations) for change in changes]
        bounds = zip([0, *starts], [*starts, len(run.curve.values)], strict=True)
        curves.append(max((run.curve.values[start:end] for start, end in bounds), key=len))
    by_task = {trend(curves[task :: config.tasks]) for task in range(config.tasks)}
    order: tuple[Trend, ...] = ("worsening", "improving", "flat")
    return None if config.out else next((each for each in order if each in by_task), None)


def warnings_of(state: SweepState, standings: Standings[Config]) -> dict[str, str]:
    """Each with its topic, which stays the same while its wording follows the sweep."""
    leader, runs, found = standings.leader, state.started_runs, {}
    if out := [config.id for config in state.configs if config.out]:
        who = "All configs are" if len(out) == len(state.configs) else f"{plural(len(out), 'config')} went"
        found[f"{who} out after a run failed or diverged: {listing(out)}."] = "out"
    if standings.repeated and state.status != "finished":  # The verdict then says it.
        ids = listing([state.configs[index].id for index in sorted(standings.repeated)], 3)
        fix = "Pass {seed} to the script" if state.sweep.command else "Seed the trainer with run.seed"
        found[f"Different seeds gave identical curves for {ids}, so they count as one run. {fix}."] = "seeds"
    fixed = [
        *_about_the_race(state, leader),
        *(text for run in runs for text in _straddles(state, run)),
        *(ceiling_warnings(state, standings.finalists) if unlearnt_score(state) is None else ()),
    ]
    return found | {text: text for text in fixed}


def notes_of(state: SweepState, standings: Standings[Config]) -> dict[str, str]:
    """With topics, as for `warnings_of`."""
    found = {text: text for text in _about_the_scores(state, standings.leader)}
    if shared := sum(run.shared_gpu for run in state.started_runs):
        found[f"{plural(shared, 'run')} shared a GPU, so their steps/s are not comparable."] = "shared GPU"
    if again := [run.id for run in state.started_runs if run.restarts]:
        text = f"With no checkpoint to go on from, {listing(again)} started again from the beginning."
        found[text] = "restarts"
    return found


def _about_the_race(state: SweepState, leader: Config | None) -> Iterator[str]:
    if state.expired:
        early = " before any config finished" if leader and leader.cut else ""
        yield f"The budget ran out{early}, so the runs that were still training were ended."
    elif leader and leader.cut:
        yield "Every config that passed the rungs went out, so the leader is one that was dropped early."
    finished = [run for run in state.started_runs if run.state == "finished"]
    if any(run.warm_up.values and not run.curve.values for run in finished):
        yield f"Runs ended while {state.metric} was warming up, so their scores mean little. Train longer."
    if leader and state.status == "finished" and trend_of(state, leader) == "worsening":
        yield f"The leader's {state.metric} got worse as it trained. Check the mode and the ranges."
    judged = [each for config in state.configs for each in config.judged.values()]
    if state.rules.budget and judged and all(each.score is None for each in judged):
        yield f"{state.metric} had no value by the rung, so the budget chose blindly. Move the rung later."


def _about_the_scores(state: SweepState, leader: Config | None) -> Iterator[str]:
    is_flat = leader and state.status == "finished" and trend_of(state, leader) == "flat"
    if leader and is_flat and unlearnt_score(state) is None:
        yield f"The leader's {state.metric} did not improve beyond its noise, so it may not be learning."
    if state.candidates and state.status == "finished":
        tried, candidates = len(state.entered), plural(len(state.configs), "candidate")
        yield f"The budget tried {tried:,} of {candidates}. The verdict says nothing of the others."
    if len(state.tasks) > 1:
        worst, best = state.shown(0), state.shown(1)
        yield (
            f"A config's score is its mean over {len(state.tasks)} tasks, each scaled so that "
            f"{worst:g} is a poor run (nine in ten did better) and {best:g} is the best first seed."
        )


def _straddles(state: SweepState, run: Run) -> Iterator[str]:
    """A score that averages values from both sides of a change of scale, or a cut made before one."""
    iterations = run.scored.iterations
    for mark in scale_changes(state, run):
        change = f"{state.metric} changes scale at iteration {mark.iteration} ({mark.text.rstrip('.')})"
        advice = "Rank on a metric that it leaves alone, or move the rungs."
        for end in (*state.rules.rungs, state.rules.iterations):
            count = sum(iteration <= end for iteration in iterations)
            if count and iterations[count - window(count)] < mark.iteration <= end <= run.iteration:
                yield f"{change}, so the scoring window that ends at iteration {end} straddles it. {advice}"
            elif end < mark.iteration:
                yield f"{change}, after the rung at {end}, so the race straddles it. {advice}"
