"""How the driver's CPU time, its memory and `status` grow with the sweep, through a real Ray.

The trainer does nothing, so all the time is overhead. Each size runs in a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIZES = ((100, 20), (1000, 20), (4, 1000), (4, 10_000))
"""(configs, iterations)."""


def measure(configs: int, iterations: int, folder: Path) -> None:
    import seedrace.tune.launcher  # Ray's import is not counted.

    sweep = {
        "trainer": "sleeper:Sleeper",
        "iterations": iterations,
        "samples": configs,
        "params": {"sleep": 0},
    }
    sweep |= {"search": {"quality": {"uniform": [0, 1]}}, "tracking": False}
    began = time.process_time()
    reports = seedrace.run(sweep, folder, progress=False).compute.iterations
    cpu = time.process_time() - began
    events = [
        json.loads(line) for file in folder.glob("journal/*.jsonl") for line in file.read_text().splitlines()
    ]
    stretches = sum(event.get("kind") == "started" for event in events)

    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "seedrace", "status", folder], check=True, capture_output=True)
    status = time.perf_counter() - began
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(
        f"{configs:>7} {iterations:>10} {stretches:>9} {reports:>8} {cpu:>6.1f} "
        f"{cpu / stretches * 1e3:>12.1f} {cpu / reports * 1e6:>11.0f} {memory:>10.0f} {status:>8.2f}"
    )


def main() -> None:
    print(
        "configs iterations stretches  reports  CPU s ms a stretch us a report memory MiB status s",
        flush=True,
    )
    path = os.pathsep.join(filter(None, (str(HERE), os.environ.get("PYTHONPATH"))))
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, *map(str, size), folder]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)


if __name__ == "__main__":
    measure(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])) if sys.argv[1:] else main()
