"""What a reader should know before trusting a sweep's scores."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from seedrace.race.runs import Config, Run
from seedrace.race.scores import window
from seedrace.race.standings import Standings
from seedrace.race.trend import Trend, trend
from seedrace.results.ceiling import ceiling_warnings
from seedrace.results.formatting import listing, plural
from seedrace.storage.events import Noted
from seedrace.storage.state import SweepRecord, key_of


def scale_changes(record: SweepRecord, run: Run) -> list[Noted]:
    """The run's marks that concern the ranking metric."""
    marks = record.logs[key_of(run)].marks
    return [mark for mark in marks if any(fnmatchcase(record.metric, glob) for glob in mark.metrics)]


def trend_of(record: SweepRecord, config: Config) -> Trend | None:
    """Over the longest stretch in which the metric kept its scale."""
    curves = []
    for run in config.runs:
        changes = [mark.iteration for mark in scale_changes(record, run)]
        starts = [sum(iteration < change for iteration in run.curve.iterations) for change in changes]
        bounds = zip([0, *starts], [*starts, len(run.curve.values)], strict=True)
        curves.append(max((run.curve.values[start:end] for start, end in bounds), key=len))
    by_task = {trend(curves[task :: config.tasks]) for task in range(config.tasks)}
    order: tuple[Trend, ...] = ("worsening", "improving", "flat")
    return None if config.out else next((each for each in order if each in by_task), None)


def warnings_of(record: SweepRecord, standings: Standings) -> Iterator[str]:
    race, leader = record.race, standings.leader
    runs = [race.run(*key) for key in list(record.logs)]
    if out := [record.config_id(config.index) for config in race.configs if config.out]:
        everyone = (
            "All configs are" if len(out) == len(race.configs) else f"{plural(len(out), 'config')} went"
        )
        yield f"{everyone} out after a run failed or diverged: {listing(out)}."
    if race.expired:
        early = " before any config finished" if leader and leader.cut else ""
        yield f"The budget ran out{early}, so the runs that were still training were ended."
    elif leader and leader.cut:
        yield "Every config that passed the rungs went out, so the leader is one that was dropped early."
    if any(run.state == "finished" and run.scored is run.warm_up and run.warm_up.values for run in runs):
        yield f"Runs ended while {record.metric} was warming up, so their scores mean little. Train longer."
    yield from dict.fromkeys(text for run in runs for text in _straddles(record, run))
    if leader and record.state == "finished" and trend_of(record, leader) == "worsening":
        yield f"The leader's {record.metric} got worse as it trained. Check the mode and the ranges."
    judged = [each for config in race.configs for each in config.judged.values()]
    if race.rules.budget and judged and all(each.score is None for each in judged):
        yield f"{record.metric} had no value by the rung, so the budget chose blindly. Move the rung later."
    yield from _identical_seeds(record)
    yield from ceiling_warnings(record, standings.finalists)


def notes_of(record: SweepRecord, standings: Standings) -> Iterator[str]:
    leader = standings.leader
    if leader and record.state == "finished" and trend_of(record, leader) == "flat":
        yield f"The leader's {record.metric} did not improve beyond its noise, so it may not be learning."
    if record.race.untried and record.state == "finished":
        tried, candidates = len(record.race.tried), plural(len(record.points), "candidate")
        yield f"The budget tried {tried:,} of {candidates}. The verdict says nothing of the others."
    if len(record.tasks) > 1:
        worst, best = record.shown(0), record.shown(1)
        yield (
            f"A config's score is its mean over {len(record.tasks)} tasks, each scaled so that "
            f"{worst:g} is a poor run (nine in ten did better) and {best:g} is the best first seed."
        )
    if shared := sum(log.shared_gpu for log in record.logs.values()):
        yield f"{plural(shared, 'run')} shared a GPU, so their steps/s are not comparable."
    if again := [record.run_id(record.race.run(*key)) for key, log in record.logs.items() if log.restarts]:
        yield f"With no checkpoint to go on from, {listing(again)} started again from the beginning."


def _identical_seeds(record: SweepRecord) -> Iterator[str]:
    """Flat curves prove nothing: every seed of a config that never learns may score 0."""
    repeated = []
    for config in record.race.tried:
        seeds = [[run.curve.values for run in runs] for runs in config.finished()]
        if len(seeds) > 1 and all(each == seeds[0] for each in seeds) and len(set(seeds[0][0])) > 1:
            repeated.append(record.config_id(config.index))
    if repeated:
        fix = "Pass {seed} to the script" if record.sweep.command else "Seed the trainer with run.seed"
        yield (
            f"Different seeds gave identical curves for {listing(repeated, 3)}, so they are one run "
            f"repeated, and the verdict is too sure. {fix}."
        )


def _straddles(record: SweepRecord, run: Run) -> Iterator[str]:
    """A score that averages values from both sides of a change of scale, or a cut made before one."""
    iterations = run.scored.iterations
    for mark in scale_changes(record, run):
        change = f"{record.metric} changes scale at iteration {mark.iteration} ({mark.text.rstrip('.')})"
        advice = "Rank on a metric that it leaves alone, or move the rungs."
        for end in (*record.race.rules.rungs, record.race.rules.iterations):
            count = sum(iteration <= end for iteration in iterations)
            if count and iterations[count - window(count)] < mark.iteration <= end <= run.iteration:
                yield f"{change}, so the scoring window that ends at iteration {end} straddles it. {advice}"
            elif end < mark.iteration:
                yield f"{change}, after the rung at {end}, so the race straddles it. {advice}"
