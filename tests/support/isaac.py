"""Small runs on the stand-in robots. Nothing here can fetch an asset."""

import gc
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.inspection import Facts
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.isaaclab_ppo.success import Success
from seedrace.trainers.isaaclab_ppo.trainer import IsaacLabPpoTrainer

NEEDS_ISAAC = [
    pytest.mark.skipif(not find_spec("isaaclab"), reason="the isaac extra is not installed"),
    pytest.mark.xdist_group("isaac"),
    pytest.mark.slow,
]
HERE = Path(__file__).parent / "user"

# An iteration is 4 steps, and an episode is 6.
TINY = {
    "task": "Isaac-Cartpole",
    "assets": "offline",
    "num_envs": 8,
    "eval_episodes": 8,
    "env": {"episode_length_s": 0.1},
    "agent": {"num_steps_per_env": 4, "algorithm": {"num_learning_epochs": 2, "num_mini_batches": 2}},
}
REACH_FACTS = Facts(
    task="Isaac-Reach-Franka",
    adaptive=True,
    num_envs=4096,
    iteration_steps=24,
    episode_steps=360,
    success=Success("Metrics/success_rate"),
    weight_changes=(("action_rate", 4500), ("joint_vel", 4500)),
)
NORMALISED = {"agent.actor.obs_normalization": True, "agent.critic.obs_normalization": True}
OWN_TASK = {"task": "Own-Cartpole", "imports": "own_isaac_tasks"}


@pytest.fixture(autouse=True)
def quick_collections():
    """Isaac Lab collects garbage whenever it closes a simulation. This hides all older objects from it."""
    gc.freeze()
    yield
    gc.unfreeze()


def params_of(dotted, start=None):
    """`start` with dotted keys set, as the sweep file's parser does it."""
    tree = IsaacLabPpoParams.model_validate(
        start or {"task": "Isaac-Cartpole", "assets": "offline"}
    ).model_dump()
    for key, value in dotted.items():
        *sections, name = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = value
    return IsaacLabPpoParams.model_validate(tree)


def tiny_trainer(folder, dotted=None, start=TINY, **run):
    context = RunContext(**{"seed": 0, "iterations": 10, "folder": folder, "base": HERE} | run)
    return closing(IsaacLabPpoTrainer(params_of(dotted or {}, start), context))


def train(trainer, iterations):
    """The reports, without those that measure the machine."""
    reports = [trainer.step() for _ in range(iterations)]
    return [{name: value for name, value in report.items() if "Perf/" not in name} for report in reports]


def saved(trainer, folder):
    folder.mkdir(exist_ok=True)
    trainer.save(folder)
    return torch.load(folder / "model.pt", weights_only=True)


def assert_same_networks(one, other):
    for network in ("actor_state_dict", "critic_state_dict"):
        torch.testing.assert_close(one[network], other[network], rtol=0, atol=0)
    states = (checkpoint["optimizer_state_dict"]["state"] for checkpoint in (one, other))
    torch.testing.assert_close(*states, rtol=0, atol=0)
