"""What fingerprinting adds to the start of a sweep whose script imports every file of a large project.

python benchmarks/fingerprint.py [--files 2000]
"""

import argparse
import ast
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import seedrace
from seedrace.config.sweep import Sweep
from seedrace.fingerprint.code import Code
from seedrace.storage.store import Store
from seedrace.sweeps.edits import record_code, watch_for_edits

PER_PACKAGE = 50


def write_project(base: Path, files: int) -> None:
    """Each module has the text of one of seedrace's own, and imports the next."""
    texts = itertools.cycle(file.read_text() for file in sorted(Path(seedrace.__file__).parent.rglob("*.py")))
    names = [f"package{number // PER_PACKAGE}.module{number}" for number in range(files)]
    for name, following in itertools.pairwise(["train", *names]):
        file = base / f"{name.replace('.', '/')}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"import {following}\n{next(texts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    files = parser.parse_args().files
    sweep = Sweep.model_validate({"name": "large", "command": "python train.py", "steps": 1})
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder)
        write_project(base, files)
        starts, cpu_times = [], []
        for number in range(3):
            store = Store(base / f"out{number}")
            store.create()
            began, cpu = time.perf_counter(), time.process_time()
            code = Code.of(sweep, [{}], base)
            record_code(store, code)
            watch = watch_for_edits(store, code)
            starts.append(time.perf_counter() - began)
            cpu_times.append(time.process_time() - cpu)
        assert watch and len(code.sources) >= files
        began = time.perf_counter()
        watch.check(now=True)
        look = time.perf_counter() - began
        began = time.process_time()
        for source in code.sources.values():
            ast.parse(source.path.read_text())
        parsing = time.process_time() - began
    megabytes = sum(source.size for source in code.sources.values()) / 1e6
    start, cpu = statistics.median(starts), statistics.median(cpu_times)
    print(f"{files} files, {megabytes:.1f} MB: {start:.2f} s to find, hash and copy them, {cpu:.2f} s of CPU")
    print(f"That is {cpu / parsing:.2f} of the time that ast.parse takes over them")
    print(f"A look for edits takes {1000 * look:.0f} ms")


if __name__ == "__main__":
    main()
