"""All the evidence that needs a GPU, as Markdown for the docs.

    python benchmarks/gpu.py            # on a GPU, at full size
    python benchmarks/gpu.py --small    # tiny networks; on a CPU it only tries this script

Needs only torch, numpy and the checkout. It checks that FB-CPR's tuned updates agree with the plain one and
never wait for the GPU, and times them. Then it times GRPO's learner on a camera ACT. Where the project is
installed, it first runs the tests whose names say `on_a_gpu`, which also need MuJoCo.

Exits with status 1 if anything fails.
"""

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "platform"))

import fb_cpr_update  # noqa: E402
import grpo_update  # noqa: E402

SUITE_NEEDS = ("pytest", "hypothesis", "mujoco", "ray")


def suite() -> tuple[bool, str]:
    if absent := [name for name in SUITE_NEEDS if not find_spec(name)]:
        return True, f"not run, for want of {', '.join(absent)} (`make install` brings them)"
    command = [sys.executable, "-m", "pytest", "-q", "-k", "on_a_gpu", "tests/trainers", "tests/envs"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(done.stdout, file=sys.stderr)
    return done.returncode == 0, done.stdout.strip().rpartition("\n")[2]


def captures(device: torch.device) -> bool:
    """Gradient clipping and the Q loss, which the published config leaves off, in a CUDA graph."""
    results = []
    for mode in ("plain", "tuned"):
        settings = fb_cpr_update.settings_for(mode, True, device, compiled=False)
        settings.train.clip_grad_norm, settings.train.q_loss_coef = 1.0, 0.1
        results.append(fb_cpr_update.measure(f"{mode}, clipped", settings, device, updates=1))
    return results[1].agrees(results[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", action="store_true", help="tiny networks")
    small = parser.parse_args().small
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    on_gpu = device.type == "cuda"
    if not (on_gpu or small):
        parser.error("torch sees no GPU. Add --small to try this script on the CPU.")

    print(f"{fb_cpr_update.hardware(device)}{', tiny networks' if small else ''}\n")
    passed, outcome = suite()
    print(f"- GPU tests: {outcome}", flush=True)
    if on_gpu:
        passed &= (agreed := captures(device))
        print(f"- Clipping and the Q loss in a CUDA graph: {'agree' if agreed else 'DISAGREE'}", flush=True)
    results = [
        fb_cpr_update.measure(
            mode,
            fb_cpr_update.settings_for(mode, small, device, compiled=on_gpu),
            device,
            32 if on_gpu else 1,
        )
        for mode in fb_cpr_update.MODES
    ]
    print(f"\n{fb_cpr_update.table(results)}", flush=True)
    torch.set_float32_matmul_precision("highest")  # TF32 is FB-CPR's choice alone.
    print("\n| GRPO gradient step, camera ACT | ms |\n|---|---|")
    for label, milliseconds in grpo_update.rows(device, small):
        print(f"| {label} | {milliseconds:.1f} |")
    return 0 if passed and all(result.agrees(results[0]) for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
