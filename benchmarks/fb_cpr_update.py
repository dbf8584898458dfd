"""The time of one FB-CPR update, sampling included: the tuned paths against the plain one.

    PYTHONPATH=platform python benchmarks/fb_cpr_update.py            # a GPU, at the published G1 size
    PYTHONPATH=platform python benchmarks/fb_cpr_update.py --small    # any machine
    PYTHONPATH=platform python benchmarks/fb_cpr_update.py --count    # parameters and FLOP, with no device

Needs only torch and numpy. Every mode starts from the same weights and sees the same data and noise, so the
losses of its first updates are compared with the first mode's. Exits with status 1 if they disagree.
"""

import argparse
import gc
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from seedrace.envs.motion.interface import Motion
from seedrace.trainers.fb_cpr.experts import Experts
from seedrace.trainers.fb_cpr.layers import initialise
from seedrace.trainers.fb_cpr.learner import Learner
from seedrace.trainers.fb_cpr.networks import Spaces, rescale, training_networks
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.replay import Replay, ZBuffer, sample_batch
from seedrace.trainers.fb_cpr.settings import AgentSettings

G1 = Spaces({"state": 64, "privileged_state": 463, "last_action": 29, "history_actor": 372}, actions=29)
PENALTIES = {f"penalty_{index}": -0.5 for index in range(8)}
MODES = {"plain": (False, False), "tuned": (True, False), "tuned+amp": (True, True)}
H100_MS = {"tuned": (48, 73.5), "tuned+amp": (30, 56.7)}
"""Our target, and the published trainer's time."""
COMPARED = ("discriminator/classification", "fb/off_diagonal", "critic/loss", "aux_critic/loss")
COMPARED_UPDATES = 6
"""Enough to include replays of the CUDA graph."""
TOLERANCE = {"plain": 0.02, "tuned": 0.02, "tuned+amp": 0.1}

Update = Callable[[], dict[str, torch.Tensor]]


def settings_for(mode: str, small: bool, device: torch.device) -> AgentSettings:
    tuned, amp = MODES[mode]
    settings = AgentSettings(compile=tuned, cudagraphs=tuned and device.type == "cuda")
    settings.model.amp = amp
    if small:
        archi = settings.model.archi
        archi.z_dim, settings.train.batch_size = 50, 256
        for shape in (archi.f, archi.critic, archi.aux_critic, archi.actor, archi.discriminator):
            shape.hidden_dim, shape.hidden_layers = 256, 2
    return settings


def synthetic_data(z_dim: int, device: torch.device) -> tuple[Replay, Experts]:
    rows, columns, generator = 32, 1024, torch.Generator().manual_seed(0)
    state, step = (
        {"observation": G1.size},
        {"action": G1.actions, "z": z_dim, "terminated": 1, "penalties": 8},
    )
    replay = Replay(state, step, rows=rows, columns=columns, trajectories=True, device=device)

    def normal(width: int) -> torch.Tensor:
        return torch.randn(columns, width, generator=generator)

    replay.begin({"observation": normal(G1.size)})
    for _ in range(rows):
        taken = {
            "action": normal(G1.actions).tanh(),
            "z": rescale(normal(z_dim)),
            "penalties": normal(8).abs(),
        }
        replay.add(taken | {"terminated": torch.zeros(columns, 1)}, {"observation": normal(G1.size)})
    frames = [
        {name: normal(G1.groups[name]).numpy() for name in ("state", "privileged_state")} for _ in range(8)
    ]
    unused = np.zeros((columns, 1))
    return replay, Experts([Motion("", unused, unused, clip) for clip in frames], G1, device)


def build(settings: AgentSettings, device: torch.device) -> tuple[Learner, Update]:
    model, rng = settings.model, np.random.default_rng(0)
    generator = torch.Generator("cpu" if device.type == "meta" else device).manual_seed(0)
    with device:
        policy, networks = Policy(model, G1), training_networks(model.archi, G1, aux_critic=True)
    initialise(policy, generator)
    initialise(networks, generator)
    learner = Learner(settings, policy, networks, PENALTIES)
    replay, experts = synthetic_data(model.archi.z_dim, device)
    recent = ZBuffer(settings.train.z_buffer_size, model.archi.z_dim, device)

    def update() -> dict[str, torch.Tensor]:
        windows = experts.windows(settings.train.batch_size // model.seq_length, model.seq_length, rng)
        z, scalars = learner.update(sample_batch(replay, windows, rng, device), learner.draw(generator))
        recent.add(z)
        return scalars

    return learner, update


def milliseconds(update: Update, count: int, device: torch.device) -> float:
    """Wall time on a GPU, and CPU time on a CPU."""
    on_gpu = device.type == "cuda"
    clock, wait = (time.perf_counter, torch.cuda.synchronize) if on_gpu else (time.process_time, lambda: None)
    wait()
    start = clock()
    for _ in range(count):
        update()
    wait()
    return 1000 * (clock() - start) / count


def measure(mode: str, options: argparse.Namespace, device: torch.device) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    learner, update = build(settings_for(mode, options.small, device), device)
    first = (update() for _ in range(COMPARED_UPDATES))
    losses = np.array([[scalars[name].item() for name in COMPARED] for scalars in first])
    print(f"{mode}: ready in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    duration = statistics.median(milliseconds(update, options.updates, device) for _ in range(3))
    if options.profile:
        with torch.profiler.profile(acc_events=True) as profile:
            milliseconds(update, 4, device)
        order = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
        print(profile.key_averages().table(sort_by=order, row_limit=30))
    learner.close()
    return duration, losses


class ProductCounter(TorchDispatchMode):
    """The FLOP of matrix products. torch's own counter cannot follow `autograd.grad`."""

    flop = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in (torch.ops.aten.mm.default, torch.ops.aten.bmm.default):
            self.flop += 2 * result.numel() * args[0].shape[-1]
        return result


def count(small: bool) -> None:
    device = torch.device("meta")
    learner, update = build(settings_for("plain", small, device), device)
    with ProductCounter() as counter:
        update()
    parameters = sum(p.numel() for network in learner.networks.values() for p in network.parameters)
    print(f"{parameters:,} parameters; {counter.flop / 1e12:.3g} TFLOP an update")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", action="store_true", help="width 256, 2 layers, z 50, batch 256")
    parser.add_argument("--count", action="store_true", help="count the work, and time nothing")
    parser.add_argument("--modes", nargs="+", choices=list(MODES), default=list(MODES))
    parser.add_argument("--updates", type=int, default=32, help="in each of 3 timed runs")
    parser.add_argument("--profile", action="store_true", help="list each mode's slowest kernels")
    options = parser.parse_args()
    if options.count:
        count(options.small)
        return 0
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    elif not options.small:
        parser.error("there is no GPU, and a full-size update takes minutes on a CPU. Add --small.")
    name = (
        torch.cuda.get_device_name() if device.type == "cuda" else f"CPU, {torch.get_num_threads()} thread(s)"
    )
    print(f"{name}, torch {torch.__version__}")

    results, agreed = {}, True
    for mode in options.modes:
        duration, losses = results[mode] = measure(mode, options, device)
        baseline, expected = results[options.modes[0]]
        difference = np.abs(losses / expected - 1).max()
        agreed &= bool(difference < TOLERANCE[mode])
        line = f"{mode:<10}{duration:8.1f} ms {baseline / duration:6.2f}x   losses differ by {difference:.1e}"
        if device.type == "cuda":
            line += f"   peak {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB"
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        if "H100" in name and mode in H100_MS and not options.small:
            target, published = H100_MS[mode]
            line += (
                f"   target {target} ms {'met' if duration <= target else 'MISSED'}; published {published} ms"
            )
        print(line, flush=True)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
