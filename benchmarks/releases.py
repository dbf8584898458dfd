"""The wall time of whole sweeps on this checkout, as a ratio to another's. Both run the other's examples."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead import SWEEP

HERE = Path(__file__).resolve().parent
QUICK_ITERATIONS = SWEEP | {"iterations": 500, "seeds": 1, "params": {"sleep": 0.001}}


def seconds(checkout: Path, sweep: Path) -> float:
    path = os.pathsep.join(map(str, (checkout / "platform", HERE)))
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "seedrace", "run", sweep]
        subprocess.run(
            command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, check=True, capture_output=True
        )
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of the release to compare with")
    parser.add_argument(
        "sweeps", nargs="*", default=["overhead", "1ms", "quickstart", "isaaclab_cartpole_cpu"]
    )
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    other = given.other.resolve()
    with tempfile.TemporaryDirectory() as folder:
        files = {file.stem: file for file in other.glob("tune_configs/*.yaml")}
        for name, sweep in (("overhead", SWEEP), ("1ms", QUICK_ITERATIONS)):
            files[name] = Path(folder, f"{name}.json")
            files[name].write_text(json.dumps(sweep))
        for name in given.sweeps:
            pairs = [
                [seconds(each, files[name]) for each in (other, HERE.parent)] for _ in range(given.repeats)
            ]
            theirs, ours = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name:<24} {ours:6.1f} s against {theirs:6.1f} s: {ours / theirs:.2f}", flush=True)


if __name__ == "__main__":
    main()
