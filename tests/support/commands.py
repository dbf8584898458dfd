"""Running a sweep's command in this process, with no Ray."""

import sys
import textwrap
import time
from contextlib import closing

import psutil

from seedrace import RunContext
from seedrace.config.loading import load_sweep
from seedrace.trainers.registry import trainer_of

PRELUDE = """
import json, os, signal, subprocess, sys, time
def log(step, **metrics): print(json.dumps({"step": step, **metrics}))
"""


def sweep_with(command, **keys):
    return {"command": command, "steps": 8, "iterations": 4, "metric": "r", "mode": "max"} | keys


def started(base, script, *words, said=None, **keys):
    """The trainer of a Python script, and its `run`."""
    (base / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    sweep = load_sweep(sweep_with([sys.executable, "-S", "script.py", *words], **keys)).sweep
    (base / "run").mkdir(exist_ok=True)
    listener = (lambda notice: None) if said is None else (lambda notice: said.append(notice.text))
    run = RunContext(seed=3, iterations=sweep.iterations, folder=base / "run", base=base, listener=listener)
    return closing(trainer_of(sweep, base)(sweep.params_at({}), run)), run


def curve(base, script, *words, **keys):
    context, run = started(base, script, *words, **keys)
    with context as trainer:
        return [trainer.step() for _ in range(run.iterations)]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(file):
    while not file.exists():
        time.sleep(0.01)
