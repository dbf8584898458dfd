"""A deterministic script that saves, resumes, and kills itself where a plan tells it to.

Each step is noted in `trained` beside this file's plan, so that a test can count the work.
"""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
for name, default in {"seed": 0, "length": 0, "total": 0, "every": 5, "quality": 1, "hold": 0}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--pace", type=float, default=0)
parser.add_argument("--notes", type=Path)
parser.add_argument("--load", type=Path)
for name in ("recount", "finds", "on-signal", "folders", "ignores"):
    parser.add_argument(f"--{name}", action="store_true")
args = parser.parse_args()
run = f"{args.quality}-{args.seed}"


def die_if_planned(moment):
    """The plan has a file for each kill, which holds whom to kill besides the script."""
    planned = args.notes / f"kill {run} {moment}"
    if planned.exists():
        victim = planned.read_text()
        planned.unlink()
        if victim == "parent":
            os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


def save():
    file = Path("saved", f"model_{done - base}.json")
    file = file / "state" if args.folders else file
    file.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps([done, state])
    with file.open("w") as stream:
        stream.write(text[:3])
        stream.flush()
        die_if_planned(f"saving {done}")
        stream.write(text[3:])


if args.finds:
    args.load = max(Path("saved").glob("*.json"), key=lambda file: int(file.stem[6:]), default=None)
done, state = 0, args.seed + 1
if args.load and not args.ignores:
    done, state = json.loads((args.load / "state" if args.folders else args.load).read_text())
base = done if args.recount else 0
end = args.total or done + args.length
heard = []
if args.on_signal:
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
while done < end and not heard:
    done, state = done + 1, state * 75 % 65537
    with (args.notes / "trained").open("a") as trained:
        trained.write(f"{run} {done}\n")
    time.sleep(args.pace)
    die_if_planned(f"training {done}")
    print(json.dumps({"step": done - base, "r": 10 * args.quality + done / 100 + state / 65537}))
    die_if_planned(f"logged {done}")
    if done % args.every == 0:
        save()
    while done == args.hold and not args.load and not heard:
        time.sleep(0.01)
if heard:
    save()
    sys.exit()
Path("final").write_text(str(state))
