"""GRPO's learner on a full-size LeRobot ACT with three 256 x 256 cameras, in ms for a gradient step.

The baseline runs the frozen ResNet again for every minibatch, and the learner as shipped keeps its features
from collection. Weights and images are random. Needs only torch, numpy and the checkout.
"""

import argparse
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

from seedrace.trainers.grpo import samples
from seedrace.trainers.grpo.collector import Decisions
from seedrace.trainers.grpo.inputs import IMAGES, STATE, Inputs
from seedrace.trainers.grpo.learner import Learner
from seedrace.trainers.grpo.lerobot.act import ActConfig, Feature
from seedrace.trainers.grpo.lerobot.policy import LeRobotPolicy

ACTIONS, CHUNK, EXECUTE, MINIBATCHES = 16, 16, 8, 4
TINY = {"dim_model": 32, "dim_feedforward": 64, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}


def policy_for(small: bool) -> LeRobotPolicy:
    side = 32 if small else 256
    cameras = {IMAGES + name: Feature("VISUAL", (3, side, side)) for name in ("head", "left", "right")}
    features = {STATE: Feature("STATE", (36,))} | cameras
    sizes: dict[str, Any] = TINY if small else {}
    config = ActConfig(features, {"action": Feature("ACTION", (ACTIONS,))}, CHUNK, EXECUTE, **sizes)
    inputs = Inputs({name: [name] for name in features}, config.shapes)
    torch.manual_seed(0)
    return LeRobotPolicy(config, {}, inputs, (-np.ones(ACTIONS), np.ones(ACTIONS)), EXECUTE, {}).eval()


def milliseconds(device: torch.device, small: bool, frozen: bool, keeps_features: bool) -> float:
    size, rng = 4 if small else 128, np.random.default_rng(0)
    policy = policy_for(small).to(device)
    policy.freeze(frozen)
    clipping = {"clip_low": 0.2, "clip_high": 0.28, "max_grad_norm": 1.0, "target_kl": None}
    params: Any = SimpleNamespace(fixed_rate=2e-6, kl_coef=0.02, epochs=2, minibatch_size=size, **clipping)
    noise = np.full(ACTIONS, 0.2, np.float32)
    learner = Learner(policy, params)
    seen = {
        name: rng.integers(256, size=part.shape).astype(part.dtype)
        for name, part in policy.inputs.blank(size).items()
    }
    with torch.no_grad():
        features = policy.encode(samples.upload_parts(seen, device))
        means, *maps = samples.download([policy.mean(features)[:, :EXECUTE], *features.values()])
    kept = dict(zip(seen, maps, strict=True)) if keeps_features else seen
    sampled = means + noise * rng.standard_normal(means.shape, "f")
    episodes = [
        Decisions(samples.by_reference(kept), means, sampled, np.ones((size, EXECUTE), bool))
    ] * MINIBATCHES
    # The first update warms up. Each ends by reading its statistics, which waits for the GPU.
    for _ in range(2):
        began = time.perf_counter()
        learner.update(episodes, rng.standard_normal(MINIBATCHES), noise, params.fixed_rate, rng)
    return 1000 * (time.perf_counter() - began) / (params.epochs * MINIBATCHES)


def rows(device: torch.device, small: bool) -> list[tuple[str, float]]:
    """Each figure includes its share of the uploads and of the reference policy's pass."""
    return [
        ("frozen ResNet, run for every minibatch", milliseconds(device, small, True, False)),
        ("frozen ResNet, features kept (the default)", milliseconds(device, small, True, True)),
        ("`freeze_encoder: false`", milliseconds(device, small, False, False)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a tiny transformer and 32 x 32 images")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not (small := parser.parse_args().small) and device.type == "cpu":
        parser.error("torch sees no GPU. Add --small to try this script on the CPU.")
    results = rows(device, small)
    for label, cost in results:
        print(f"{label:<45}{cost:>9.1f} ms{results[0][1] / cost:>7.2f} x")


if __name__ == "__main__":
    main()
