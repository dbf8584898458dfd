"""How the driver's time per report, its memory and `status` grow with the sweep.

The real dispatcher, record and summary are fed by made-up workers, with no Ray: what is measured is
the part of the driver that could grow. Each size runs in a process of its own.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from seedrace.api.folders import open_record
from seedrace.api.planning import plan_sweep
from seedrace.record.events import Released, Reported, Session, Started
from seedrace.record.recorder import Recorder
from seedrace.record.store import Store
from seedrace.results.stored import write_status
from seedrace.results.summary import summarise
from seedrace.runtime.dispatcher import Dispatcher
from seedrace.runtime.messages import Idle
from seedrace.spec.loading import load_sweep

WORKERS, METRICS = 8, 50
SIZES = ((100, 20), (1000, 20), (4, 1000), (4, 10_000))
"""(configs, iterations)."""
PULSES_PER_FLUSH = 10


def simulate(recorder: Recorder) -> int:
    """Returns how many reports there were."""
    sweep = recorder.record.sweep
    dispatcher, orders, reports = Dispatcher(sweep, recorder), {}, 0
    for worker in map(str, range(WORKERS)):
        dispatcher.hear(worker, Idle())
    pulse = 0
    while not dispatcher.is_over:
        for worker, order in list(dispatcher.instruct()):
            orders[worker] = order
            dispatcher.hear(
                worker, Started(order.run, recorder.record.race.run(*order.run).iteration, 0, "CPU")
            )
        for worker, order in list(orders.items()):
            iteration = recorder.record.race.run(*order.run).iteration + 1
            value = order.params["quality"] * iteration + order.seed / 7
            metrics = {f"metric{index}": value + index for index in range(METRICS)}
            dispatcher.hear(worker, Reported(order.run, iteration, 0, metrics))
            reports += 1
            if iteration == order.until:
                dispatcher.hear(
                    worker, Released(order.run, "finished" if iteration == sweep.iterations else "pending", 0)
                )
                dispatcher.hear(worker, Idle())
                del orders[worker]
        if (pulse := pulse + 1) % PULSES_PER_FLUSH == 0:
            recorder.flush()
    recorder.add(Session("finished", 0))
    recorder.flush()
    return reports


def measure(configs: int, iterations: int, folder: Path) -> None:
    keys = {"trainer": "sleeper:Sleeper", "iterations": iterations, "samples": configs}
    planned = plan_sweep(load_sweep(keys | {"search": {"quality": {"uniform": [0, 1]}}}), starting=True)
    store, memory = Store(folder), psutil.Process().memory_info().rss
    recorder = Recorder(store, open_record(store, planned))
    began = time.process_time()
    reports = simulate(recorder)
    per_report = (time.process_time() - began) / reports
    memory = psutil.Process().memory_info().rss - memory
    write_status(store, summarise(recorder.record, store))

    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "seedrace", "status", folder], check=True, capture_output=True)
    status = time.perf_counter() - began
    data = sum(file.stat().st_size for file in folder.glob("journal/*"))
    print(
        f"{configs:>7} {iterations:>10} {reports:>8} {per_report * 1e6:>11.0f} "
        f"{memory / 2**20:>10.1f} {data / 2**20:>11.1f} {status:>8.2f}"
    )


def main() -> None:
    print("configs iterations  reports us a report memory MiB journal MiB status s", flush=True)
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, __file__, *map(str, size), folder], check=True)


if __name__ == "__main__":
    measure(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])) if sys.argv[1:] else main()
