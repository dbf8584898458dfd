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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from seedrace.envs.motion.interface import Motion
from seedrace.trainers.fb_cpr.experts import Experts
from seedrace.trainers.fb_cpr.layers import initialise
from seedrace.trainers.fb_cpr.learner import Learner
from seedrace.trainers.fb_cpr.networks import Spaces, rescale, training_networks
from seedrace.trainers.fb_cpr.optimiser import FlatAdam, update_bf16_copies
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.replay import Replay, ZBuffer, sample_batch
from seedrace.trainers.fb_cpr.settings import AgentSettings

G1 = Spaces({"state": 64, "privileged_state": 463, "last_action": 29, "history_actor": 372}, actions=29)
PENALTIES = {f"penalty_{index}": -0.5 for index in range(8)}
MODES = ("plain", "tuned", "tuned+torch-adam", "tuned+amp", "tuned+amp+torch-adam")
"""`tuned` is `compile` and `cudagraphs`. `torch-adam` swaps our Adam for `torch.optim.Adam(fused=True)`."""
COMPARED = ("discriminator/classification", "fb/off_diagonal", "critic/loss", "aux_critic/loss")
COMPARED_UPDATES = 6
"""Enough to include replays of the CUDA graph."""

Update = Callable[[], dict[str, torch.Tensor]]


class Result(NamedTuple):
    mode: str
    milliseconds: float
    losses: np.ndarray
    peak_gib: float

    def difference(self, other: "Result") -> float:
        return float(np.abs(self.losses / other.losses - 1).max())

    def agrees(self, other: "Result") -> bool:
        return self.difference(other) < (0.1 if "amp" in self.mode + other.mode else 0.02)


class TorchAdam(FlatAdam):
    """torch's fused Adam on the same weights, then the same target update and bfloat16 copies."""

    def __init__(self, network: torch.nn.Module, *arguments: Any) -> None:
        super().__init__(network, *arguments)
        self._masters = list(network.parameters())
        self._adam = torch.optim.Adam(
            self._masters, self.hyper.learning_rate, fused=True, capturable=self._masters[0].is_cuda
        )

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor]) -> None:
        for master, gradient in zip(self._masters, gradients, strict=True):
            master.grad = gradient.float().contiguous()
        self._adam.step()
        if self._state.target is not None:
            self._state.target.lerp_(self._state.weights, self.hyper.target_rate)
        update_bf16_copies(self._state)


def settings_for(mode: str, small: bool, device: torch.device, compiled: bool = True) -> AgentSettings:
    tuned = "tuned" in mode
    settings = AgentSettings(compile=tuned and compiled, cudagraphs=tuned and device.type == "cuda")
    settings.model.amp = "amp" in mode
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


@contextmanager
def no_waits(device: torch.device) -> Iterator[None]:
    """On a GPU, a call that makes the host wait for it raises."""
    check = torch.cuda.set_sync_debug_mode if device.type == "cuda" else lambda mode: None
    check("error")
    try:
        yield
    finally:
        check("default")


def measure(
    mode: str, settings: AgentSettings, device: torch.device, updates: int, profile: bool = False
) -> Result:
    on_gpu, start = device.type == "cuda", time.perf_counter()
    if on_gpu:
        torch.set_float32_matmul_precision("high")
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with patch("seedrace.trainers.fb_cpr.learner.FlatAdam", TorchAdam if "torch-adam" in mode else FlatAdam):
        learner, update = build(settings, device)
    first = (update() for _ in range(COMPARED_UPDATES))
    losses = np.array([[scalars[name].item() for name in COMPARED] for scalars in first])
    with no_waits(device):
        update()
    print(f"{mode}: ready in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    duration = statistics.median(milliseconds(update, updates, device) for _ in range(3))
    if profile:
        with torch.profiler.profile(acc_events=True) as profiler:
            milliseconds(update, 4, device)
        order = "self_device_time_total" if on_gpu else "self_cpu_time_total"
        print(profiler.key_averages().table(sort_by=order, row_limit=30))
    learner.close()
    return Result(mode, duration, losses, torch.cuda.max_memory_allocated() / 2**30 if on_gpu else 0.0)


def hardware(device: torch.device) -> str:
    name = (
        torch.cuda.get_device_name() if device.type == "cuda" else f"CPU, {torch.get_num_threads()} thread(s)"
    )
    return f"{name}, torch {torch.__version__}"


def table(results: Sequence[Result]) -> str:
    """In Markdown, against the first result."""
    first = results[0]
    lines = [
        f"| FB-CPR update | ms | speed against {first.mode} | losses differ by | peak GiB |",
        "|---" * 5 + "|",
    ]
    for one in results:
        difference = f"{one.difference(first):.1e}{'' if one.agrees(first) else ' (TOO MUCH)'}"
        peak = f"{one.peak_gib:.1f}" if one.peak_gib else ""
        speed = first.milliseconds / one.milliseconds
        lines.append(f"| {one.mode} | {one.milliseconds:.1f} | {speed:.2f} | {difference} | {peak} |")
    return "\n".join(lines)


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
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--updates", type=int, default=32, help="in each of 3 timed runs")
    parser.add_argument("--profile", action="store_true", help="list each mode's slowest kernels")
    options = parser.parse_args()
    if options.count:
        count(options.small)
        return 0
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cpu" and not options.small:
        parser.error("there is no GPU, and a full-size update takes minutes on a CPU. Add --small.")
    results = [
        measure(mode, settings_for(mode, options.small, device), device, options.updates, options.profile)
        for mode in options.modes
    ]
    print(f"{hardware(device)}\n\n{table(results)}")
    return 0 if all(result.agrees(results[0]) for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
