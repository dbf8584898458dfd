"""Sweep folders written by the real recorder and race, with no Ray."""

import math

from seedrace.config.header import Header
from seedrace.config.sweep import Sweep
from seedrace.execution.controller import Controller
from seedrace.execution.local import LocalLauncher
from seedrace.race.events import Released, Reported, Saved, Session, Started
from seedrace.results.stored import write_status
from seedrace.results.summary import summarise
from seedrace.storage import checkpoints
from seedrace.storage.folder import start_folder
from seedrace.storage.journal import read_state
from seedrace.storage.recorder import Recorder

EPOCH = 1_800_000_000.0
KEYS = {"name": "demo", "trainer": "toys:Toy", "iterations": 4, "metric": "score", "mode": "max", "seeds": 2}


def start(store, **keys):
    sweep = Sweep(**KEYS | {"search": {"quality": {"grid": [3, 1, 2]}}} | keys)
    header = Header(
        id="0", created=EPOCH, sweep=sweep, configs=sweep.draw(), order=sweep.rules.order, base="."
    )
    start_folder(store, header)


def drive(store, stretches=math.inf, *, others=0):
    """One session, as a driver with one worker records it. It ends `stopped` after that many `stretches`."""
    record = read_state(store)
    recorder = Recorder(store, record)

    def publish():
        recorder.flush()
        write_status(store, summarise(record, store))

    class WholeStretch:
        """Trains up to its rung in one step."""

        paused, error, close = False, None, staticmethod(publish)

        def __init__(self, task, send):
            self.task, self.send = task, send

        def step(self):
            for event in _trained(store, self.task, record.sweep.iterations, others):
                self.send(event)
            self.paused = True

    recorder.add(Session("running", EPOCH))
    controller = Controller(record.sweep, recorder)
    publish()
    LocalLauncher(WholeStretch, most_rounds=stretches).run(controller)
    recorder.add(Session("finished" if controller.race.is_over else "stopped", EPOCH))
    publish()
    return recorder


def _trained(store, task, iterations, others):
    first, last = task.checkpoints[-1].iteration if task.checkpoints else 0, task.until
    yield Started(task.run, first, EPOCH + first, "node CPU")
    for iteration in range(first + 1, last + 1):
        score = task.params["quality"] * iteration + task.seed / 8
        metrics = {f"other{n}": iteration + n / 4 for n in range(others)} | {"score": score}
        yield Reported(task.run, iteration, EPOCH + iteration, metrics)
    path = checkpoints.checkpoint_path(task.run_id, last, "a")
    checkpoints.save(store, path, lambda folder: (folder / "state").write_text(str(last)))
    yield Saved(task.run, last, path, 0)
    yield Released(task.run, "finished" if last == iterations else "pending", EPOCH + last + 0.5)


def outcome(result):
    runs = [
        (run.id, run.state, run.iterations, run.score) for config in result.configs for run in config.runs
    ]
    return result.state, result.leader, result.verdict, runs
