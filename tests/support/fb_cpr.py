"""Small learners, batches and params for the FB-CPR tests."""

from pathlib import Path

import torch
from ruamel.yaml import YAML

from seedrace.trainers.fb_cpr.config import merged
from seedrace.trainers.fb_cpr.layers import initialise
from seedrace.trainers.fb_cpr.learner import Batch, Learner
from seedrace.trainers.fb_cpr.networks import Spaces, rescale, training_networks
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.settings import AgentSettings
from seedrace.trainers.fb_cpr.trainer import FbCprTrainer
from seedrace.trainers.interface import RunContext, SweepInfo

ROOT = Path(__file__).parents[2]
SPACES = Spaces({"state": 3, "privileged_state": 2, "last_action": 2}, actions=2)
G1_SPACES = Spaces(
    {"state": 64, "privileged_state": 463, "last_action": 29, "history_actor": 372}, actions=29
)
PENALTIES = {"first": -0.5, "second": -2.0}
Z_DIM = 4


def small_settings(model="residual", width=16, **train):
    settings = AgentSettings(compile=False)
    archi = settings.model.archi
    archi.z_dim, settings.model.seq_length, settings.train.batch_size = Z_DIM, 2, 8
    for shape in (archi.f, archi.critic, archi.aux_critic, archi.actor):
        shape.model, shape.hidden_dim, shape.hidden_layers = model, width, 1
    archi.b.hidden_dim = archi.discriminator.hidden_dim = width
    archi.discriminator.hidden_layers = 2
    vars(settings.train).update(train)
    return settings


def fresh_networks(settings, device="cpu"):
    policy = Policy(settings.model, SPACES)
    networks = training_networks(settings.model.archi, SPACES, aux_critic=True)
    generator = torch.Generator().manual_seed(0)
    initialise(policy, generator)
    initialise(networks, generator)
    return policy.to(device), networks.to(device)


def fresh_learner(settings, device="cpu"):
    policy, networks = fresh_networks(settings, device)
    return Learner(settings, policy, networks, PENALTIES), policy, networks


def random_batch(count, generator):
    def normal(width):
        return torch.randn(count, width, generator=generator, device=generator.device)

    return Batch(
        observation=normal(7),
        action=normal(2).tanh(),
        next_observation=normal(7) + 1,
        z=rescale(normal(Z_DIM)),
        terminated=(normal(1) > 0.5).float(),
        penalties=normal(2).abs(),
        expert=normal(5),
        next_expert=normal(5),
    )


def history(device="cpu", *, amp=False, compile=False, cudagraphs=False, updates=6, **train):
    """The logged scalars of each update."""
    settings = small_settings(width=32, batch_size=32, **train)
    settings.model.amp, settings.compile, settings.cudagraphs = amp, compile, cudagraphs
    learner, _, _ = fresh_learner(settings, device)
    generator, logged = torch.Generator(device).manual_seed(0), []
    for _ in range(updates):
        _, scalars = learner.update(random_batch(32, generator), learner.draw(generator))
        logged.append({name: value.item() for name, value in scalars.items()})
    learner.close()
    return logged


def repeatable(metrics):
    return {name: value for name, value in metrics.items() if not name.startswith("perf/")}


def nested(dotted):
    result = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        result = merged(result, value)
    return result


def example(name):
    """The fixed params of a file in tune_configs/."""
    return nested(YAML(typ="safe").load(ROOT / "tune_configs" / f"{name}.yaml")["params"])


def changed(params, dotted):
    return merged(params, nested(dotted))


TINY_G1 = example("fb_cpr_g1_tiny")
TINY_ARM = changed(
    TINY_G1 | {"env": {"name": "planar_arm", "example_clips": 3, "held_out_clips": 2}},
    {"env.max_episode_length_s": 0.35, "buffer_size": 40, "agent.model.archi.f.hidden_layers": 1},
)


def trainer_for(params, folder, iterations=2, **context):
    run = RunContext(
        iterations=iterations, folder=folder, **{"seed": 0, "cache": folder / "cache", **context}
    )
    return FbCprTrainer(Params.model_validate(params), run)


def plan_for(*configs, iterations=2, **info):
    typed = [Params.model_validate(config) for config in configs]
    return FbCprTrainer.plan(SweepInfo(configs=typed, iterations=iterations, **info))
