"""The points of chaos.py. Each disturbs one sweep in one way, on a node of its own under a shared head."""

import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from signal import SIGKILL, SIGTERM, Signals
from typing import Any

import psutil
from chaos_sweep import Fault, Trial, faults, outcome

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.servers import Head, kill_tree, ray_head, ray_node

FILES = (
    "journal/*.jsonl",
    "runs/*/checkpoints/*/*",
    "sweep.json",
    "journal/*.jsonl",
    "journal-index.json",
    "runs/*/checkpoints/*/*",
    "status.json",
    "mlflow/mlflow.db",
    "lease.json",
    ".",
)
"""What is damaged, in turn. The folder itself is moved."""


class Node:
    """Two CPUs, for the sweeps that ask for its label."""

    _starting = threading.Lock()
    """Nodes that start together on one machine pick the same name for a socket, and one of them dies."""

    def __init__(self, head: Head, folder: Path, label: str) -> None:
        self._head, self._log, self.label = head, folder / f"node-{label}.log", label
        self._running = ExitStack()
        self.start()

    def start(self) -> None:
        node = ray_node(self._head, self._log, "--num-cpus=2", f"--labels=lane={self.label}")
        with self._starting:
            self.process = psutil.Process(self._running.enter_context(node).pid)

    def kill(self) -> None:
        kill_tree(self.process.pid)
        self._running.close()

    def trial(self, folder: Path) -> Trial:
        environment = self._head.env | {"RAY_ADDRESS": self._head.address}
        return Trial(
            Path(tempfile.mkdtemp(dir=folder)), environment, {"resources": {"labels": {"lane": self.label}}}
        )


@dataclass
class Scene:
    number: int
    trial: Trial
    driver: subprocess.Popen[bytes]
    node: Node
    generator: random.Random


Disturbance = Callable[[Scene, Signals], str | None]
"""Says what it did, or None if there was nothing to do it to."""


def signal_driver(scene: Scene, signal: Signals) -> str:
    scene.driver.send_signal(signal)
    return f"{signal.name} to the driver"


def signal_worker(scene: Scene, signal: Signals) -> str | None:
    sent = _signal_one(scene.node.process, "ray::RaceTrainable", signal, scene.generator)
    return f"{signal.name} to a worker" if sent else None


def signal_mirror(scene: Scene, signal: Signals) -> str | None:
    sent = _signal_one(psutil.Process(scene.driver.pid), "sync_process", signal, scene.generator)
    return f"{signal.name} to the mirror" if sent else None


def signal_node(scene: Scene, signal: Signals) -> str:
    """SIGTERM drains it, as when a pod is evicted, and SIGKILL follows. Another node then joins."""
    if signal == SIGTERM:
        processes = scene.node.process.children(recursive=True)
        scene.node.process.terminate()
        for process in psutil.wait_procs(processes, timeout=30)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    scene.node.kill()
    scene.node.start()
    return f"{signal.name} to the node"


def damage_file(scene: Scene, signal: Signals) -> str | None:
    """After killing the driver, for SIGKILL; else under its feet."""
    trial, generator = scene.trial, scene.generator
    if signal == SIGKILL:
        scene.driver.kill()
        scene.driver.wait()
    when = "after a kill" if signal == SIGKILL else "under the driver"
    if (pattern := FILES[scene.number // len(KINDS) % len(FILES)]) == ".":
        trial.out.rename(trial.folder / "moved")
        trial.name = "moved"
        return f"the folder moved {when}"
    with suppress(FileNotFoundError, IndexError):
        file = generator.choice(sorted(trial.out.glob(pattern)))
        data, how = file.read_bytes(), generator.choice(("cut", "cut at a line", "zeroed in part", "deleted"))
        at = generator.randrange(max(1, len(data)))
        changed = {
            "cut": data[:at],
            "cut at a line": data[: data.rfind(b"\n", 0, at) + 1],
            "zeroed in part": data[:at] + bytes(len(data[at : at + 16])) + data[at + 16 :],
        }
        file.write_bytes(changed[how]) if how in changed else file.unlink()
        return f"{file.relative_to(trial.out)} {how} {when}"
    return None


KINDS: list[tuple[Disturbance, Signals]] = [
    (disturbance, signal)
    for disturbance in (signal_driver, signal_worker, signal_mirror, signal_node, damage_file)
    for signal in (SIGKILL, SIGTERM)
]


def _signal_one(root: psutil.Process, title: str, signal: Signals, generator: random.Random) -> bool:
    found = []
    for process in root.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] if title in " ".join(process.cmdline()) else []
    with suppress(psutil.NoSuchProcess, IndexError):
        generator.choice(found).send_signal(signal)
        return True
    return False


def recover(trial: Trial, printed: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Do what each message says, until the sweep has finished and opens: (its result, the errors met)."""
    errors = []
    for _ in range(4):
        if printed.get("state") == "finished":
            printed = trial.run("report", trial.name)
        if printed.get("state") == "finished":
            break
        if error := printed.get("error"):
            errors.append(error.replace(f"{trial.folder}/", "").partition(". ")[0])
            if "seedrace repair" in error:
                trial.run("repair", trial.name)
        printed = trial.run()
    return printed, errors


def run_point(number: int, seed: int, node: Node, folder: Path, expected: list[Any], events: int) -> bool:
    generator, (disturb, signal) = random.Random(f"{seed} {number}"), KINDS[number % len(KINDS)]
    moment, began, what = generator.randrange(2, events - 15), time.monotonic(), None
    try:
        for _ in range(5):
            trial = node.trial(folder)
            driver = trial.start()
            reached, before = trial.reaches(driver, moment), trial.journal()
            what = disturb(Scene(number, trial, driver, node, generator), signal) if reached else None
            printed = trial.finish(driver)
            if what:
                break
            moment = (moment + events // 2) // 2
        else:
            raise Fault("there was never anything to disturb")
        result, errors = recover(trial, printed)
        found = [] if outcome(result) == expected else ["the outcome differs from an undisturbed sweep's"]
        if disturb is not damage_file:
            found += [f"it needed help: {error}" for error in errors]
            if not result["mlflow"]["complete"]:
                errors.append(result["mlflow"]["problem"])
                trial.run("sync", trial.name)
            found += faults(trial, before, expected)
        elif trial.name != "out" and (trial.folder / "out").exists():
            found.append("the folder was made again")
    except Fault as fault:
        found, errors = [str(fault)], []
    if found:
        kept = shutil.copytree(trial.folder, tempfile.mkdtemp(prefix="chaos-"), dirs_exist_ok=True)
        ending = f"FAULT: {'; '.join(found)}. See {kept}"
    else:
        ending = "whole" + "".join(f', after "{error}"' for error in errors)
    seconds = time.monotonic() - began
    print(f"{number:3}: {what} at {moment} of {events} events, {seconds:.0f} s: {ending}", flush=True)
    return not found


def run_points(points: range, at_once: int, seed: int) -> bool:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        head = stack.enter_context(ray_head(folder, "--num-cpus=0"))
        free: SimpleQueue[Node] = SimpleQueue()
        for lane in range(at_once):
            free.put(node := Node(head, folder, f"lane{lane}"))
            stack.callback(node.kill)
        undisturbed = node.trial(folder)
        expected, events = outcome(undisturbed.run()), len(undisturbed.journal())

        def on_a_free_node(number: int) -> bool:
            node = free.get()
            try:
                return run_point(number, seed, node, folder, expected, events)
            finally:
                free.put(node)

        with ThreadPoolExecutor(at_once) as pool:
            whole = sum(pool.map(on_a_free_node, points))
    print(f"{whole} of {len(points)} ended with an undisturbed sweep's outcome")
    return whole == len(points)
