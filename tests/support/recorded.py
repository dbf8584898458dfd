"""Sweep folders written by the real recorder and race, with no Ray."""

from contextlib import suppress

from seedrace.config.sweep import Sweep
from seedrace.race import scheduling
from seedrace.results.stored import write_status
from seedrace.results.summary import summarise
from seedrace.storage import checkpoints
from seedrace.storage.events import Released, Reported, Saved, Session, Started
from seedrace.storage.folder import start_folder
from seedrace.storage.header import Header
from seedrace.storage.recorder import Recorder
from seedrace.storage.state import SweepRecord, key_of

EPOCH = 1_800_000_000.0
KEYS = {"name": "demo", "trainer": "toys:Toy", "iterations": 4, "metric": "score", "mode": "max", "seeds": 2}


def start(store, **keys):
    sweep = Sweep(**KEYS | {"search": {"quality": {"grid": [3, 1, 2]}}} | keys)
    header = Header(
        id="0", created=EPOCH, sweep=sweep, configs=sweep.draw(), order=sweep.rules.order, base="."
    )
    start_folder(store, header)


def drive(store, stretches=None, *, others=0):
    """One session, as a driver with one worker records it. It ends `stopped` after that many `stretches`."""
    record = SweepRecord.read(store)
    recorder, race, done = Recorder(store, record), record.race, 0

    def decide(configs):
        for config in configs:
            for decision in scheduling.decisions(race, config):
                recorder.add(decision)
        recorder.flush()
        write_status(store, summarise(record, store))

    recorder.add(Session("running", EPOCH))
    decide([config for config in race.configs if config.index not in race.unstarted])
    with suppress(StopIteration):
        while done != stretches:
            run = next(iter(scheduling.wanted(race)))
            _train(recorder, run, others)
            decide([race.configs[run.config]])
            done += 1
    recorder.add(Session("finished" if scheduling.is_over(race) else "stopped", EPOCH))
    decide([])
    return recorder


def _train(recorder, run, others):
    record, key = recorder.record, key_of(run)
    saved = record.logs[key].checkpoints
    first, last = saved[-1].iteration if saved else 0, scheduling.target(record.race, run)
    recorder.add(Started(key, first, EPOCH + first, "node CPU"))
    for iteration in range(first + 1, last + 1):
        score = record.points[run.config]["quality"] * iteration + run.seed / 8
        metrics = {f"other{n}": iteration + n / 4 for n in range(others)} | {"score": score}
        recorder.add(Reported(key, iteration, EPOCH + iteration, metrics))
    path = checkpoints.checkpoint_path(record.run_id(run), last, "a")
    checkpoints.save(recorder.store, path, lambda folder: (folder / "state").write_text(str(last)))
    recorder.add(Saved(key, last, path, 0))
    recorder.add(
        Released(key, "finished" if last == record.sweep.iterations else "pending", EPOCH + last + 0.5)
    )


def outcome(result):
    runs = [
        (run.id, run.state, run.iterations, run.score) for config in result.configs for run in config.runs
    ]
    return result.state, result.leader, result.verdict, runs
