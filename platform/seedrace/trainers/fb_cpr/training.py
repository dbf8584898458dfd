"""The loop of acting and updating, and all the state that only training needs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from seedrace.envs.motion.interface import MOTION_GROUPS
from seedrace.errors import Diverged, InputError, ParamError
from seedrace.trainers import parallel
from seedrace.trainers.compiler import compiler_problem
from seedrace.trainers.fb_cpr.checks import check_clip_lengths
from seedrace.trainers.fb_cpr.collector import Collector, replay_widths
from seedrace.trainers.fb_cpr.environment import Environment
from seedrace.trainers.fb_cpr.experts import Experts
from seedrace.trainers.fb_cpr.layers import initialise
from seedrace.trainers.fb_cpr.learner import Learner
from seedrace.trainers.fb_cpr.networks import training_networks
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.prompting import OTHER_NETWORKS, shapes
from seedrace.trainers.fb_cpr.replay import Replay, sample_batch
from seedrace.trainers.fb_cpr.seeding import Stream, numpy_rng, torch_rng
from seedrace.trainers.fb_cpr.settings import AgentSettings
from seedrace.trainers.interface import RunContext


class Training:
    """`saved` is what `state_dict` gave, on any rank."""

    def __init__(
        self,
        config: Params,
        environment: Environment,
        policy: Policy,
        run: RunContext,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self._config, self._policy, self._run = config, policy, run
        agent, robot, device = _for_device(config.agent, policy.device, run), environment.robot, policy.device
        check_clip_lengths(config, map(len, environment.training_motions))
        weights = agent.penalty_weights(robot.penalty_scales)
        with device:
            networks = training_networks(agent.model.archi, policy.spaces, aux_critic=bool(weights))
        if saved is None:
            initialise(networks, torch_rng(numpy_rng(run.seed, Stream.CRITICS), device))
            parallel.broadcast(networks)
            parallel.broadcast(policy)
        self.learner = Learner(agent, policy, networks, weights, run.world_size)

        storage = torch.device("cpu") if config.buffer_device == "cpu" else device
        envs = config.online_parallel_envs
        self.experts = Experts(environment.training_motions, policy.spaces, storage)
        self.replay = Replay(
            *replay_widths(robot, agent),
            rows=config.buffer_size // envs,
            columns=envs,
            trajectories=config.use_trajectory_buffer,
            device=storage,
        )
        self._simulator_rng = numpy_rng(run.seed, Stream.SIMULATOR, run.rank)
        self._simulator = robot.simulator(envs, self._simulator_rng, run.cpus, str(device))
        self.collector = Collector(agent, policy, robot, self._simulator, self.experts, self.replay)
        self.steps = self.updates = self._last_update = self._replay_start = 0
        if saved is not None:
            self._restore(saved)
        self._totals: dict[str, Tensor] = {}
        self._totalled = self._blow_ups = 0

    def advance(self, until: int) -> None:
        """Step and update until `steps` reaches `until`."""
        config = self._config
        # Each stretch has its own streams, so that a checkpoint's step count is its random state.
        rng = numpy_rng(self._run.seed, Stream.TRAINING, self._run.rank, self.steps)
        generator = torch_rng(rng, self._policy.device)
        while self.steps < until:
            actions, z = self.collector.act(rng, generator, at_random=self.steps < config.num_seed_steps)
            filled = self.steps - self._replay_start > config.num_seed_steps
            if filled and self.steps - self._last_update >= config.update_agent_every:
                self._last_update = self.steps
                for _ in range(config.num_agent_updates):
                    self._update(rng, generator)
            # With MuJoCo, a GPU is still working through those updates while the CPU simulates.
            self._blow_ups += self.collector.step(actions, z)
            self.steps += config.online_parallel_envs

    def _update(self, rng: np.random.Generator, generator: torch.Generator) -> None:
        agent = self._config.agent
        count, length = agent.train.batch_size, agent.model.seq_length
        windows = self.experts.windows(count // length, length, rng)
        batch = sample_batch(self.replay, windows, rng, self._policy.device)
        z, scalars = self.learner.update(batch, self.learner.draw(generator))
        self.collector.schedule.buffer.add(z)
        self._totals = self._totals or {name: torch.zeros_like(value) for name, value in scalars.items()}
        torch._foreach_add_(list(self._totals.values()), list(scalars.values()))
        self._totalled += 1
        self.updates += 1

    def take_metrics(self) -> dict[str, float]:
        """Means over the updates, and over the ranks, since the last call."""
        metrics: dict[str, float] = {
            "progress/env_steps": self.steps,
            "progress/updates": self.updates,
            "simulator/blow_ups": int(self._blow_ups),
            **{f"lr/{name}": network.hyper.learning_rate for name, network in self.learner.networks.items()},
        }
        if self._totals:
            means = torch.stack(list(self._totals.values())) / self._totalled
            parallel.average([means])
            metrics |= zip(self._totals, means.tolist(), strict=True)
        self._totals, self._totalled, self._blow_ups = {}, 0, 0
        return metrics

    def require_finite(self, metrics: Mapping[str, float]) -> None:
        """Raises on every rank if any has a weight or one of its `metrics` that is not finite."""
        broken = [name for name, value in metrics.items() if not math.isfinite(value)]
        share = (~self.learner.is_finite()).float() + len(broken)
        parallel.average([share])
        if share.item():
            raise Diverged(
                f"{broken[0] if broken else 'A weight'} is not finite after {self.updates:,} updates."
            )

    def reseed(self, seed: int) -> None:
        self._run = replace(self._run, seed=seed)
        fresh = numpy_rng(seed, Stream.SIMULATOR, self._run.rank, self.steps)
        self._simulator_rng.bit_generator.state = fresh.bit_generator.state

    def reward_sample(self) -> dict[str, np.ndarray]:
        """States to compute a reward prompt on. Drawing them does not disturb training."""
        count = min(self._config.reward_samples, len(self.replay))
        rng = numpy_rng(self._run.seed, Stream.SAMPLE, self.steps)
        fields = self.replay.sample(("next_observation", "next_qpos", "next_qvel"), count, rng)
        observation, qpos, qvel = (field.cpu().numpy() for field in fields)
        groups = {name: observation[:, self._policy.spaces.slices[name]] for name in MOTION_GROUPS}
        return {"qpos": qpos, "qvel": qvel, **groups}

    def state_dict(self) -> dict[str, Any]:
        state = {
            "rank": self._run.rank,
            "counters": [self.steps, self.updates, self._last_update, self._replay_start],
            "learner": self.learner.state_dict(),
            "priorities": self.experts.priorities,
            "z_buffer": self.collector.schedule.buffer.state_dict(),
            "collector": self.collector.state_dict(),
        }
        return state | ({"replay": self.replay.state_dict()} if self._config.checkpoint_buffer else {})

    def _restore(self, saved: Mapping[str, Any]) -> None:
        self.steps, self.updates, self._last_update, self._replay_start = saved["counters"]
        if shapes(saved["learner"]) != shapes(self.learner.state_dict()):
            raise InputError(OTHER_NETWORKS)
        self.learner.load_state_dict(saved["learner"])
        self.collector.schedule.buffer.load_state_dict(saved["z_buffer"])
        if len(saved["priorities"]) == len(self.experts.priorities):
            self.experts.priorities = saved["priorities"].numpy().copy()
        else:
            self._run.warn(
                "The motion files changed since a checkpoint, so the clips' priorities start afresh."
            )
        if "replay" in saved and self.replay.fits(saved["replay"]):
            self.replay.load_state_dict(saved["replay"])
        else:
            self._replay_start = self.steps
            if "replay" in saved:
                self._run.warn(
                    "The params give replay another shape than a checkpoint's, so it starts empty."
                )
        same_count = len(saved["collector"]["simulator"]["qpos"]) == self._config.online_parallel_envs
        # Another rank's environments would give this one the same data: it starts episodes of its own.
        if saved["rank"] == self._run.rank and same_count:
            self.collector.load_state_dict(saved["collector"])

    def close(self) -> None:
        self.learner.close()
        self._simulator.close()


def _for_device(agent: AgentSettings, device: torch.device, run: RunContext) -> AgentSettings:
    """Without the tuning that this device cannot do. A missing compiler is found before anything is built."""
    if device.type != "cuda":
        return replace(agent, compile=False, cudagraphs=False)
    if agent.compile and (problem := compiler_problem()):
        raise ParamError("agent.compile", f"{problem} Or set it to false, for a slower update.")
    if agent.model.amp and not torch.cuda.is_bf16_supported(including_emulation=False):
        run.warn("This GPU has no bfloat16, so agent.model.amp slows the update down. Set it to false.")
    capturable = run.world_size == 1 or "nccl" in dist.get_backend()
    return replace(agent, cudagraphs=agent.cudagraphs and capturable)
