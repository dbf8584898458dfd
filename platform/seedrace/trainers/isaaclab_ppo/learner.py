"""rsl_rl's runner, one iteration at a time, with PPO or distillation as its algorithm."""

import math
from typing import Any

import torch
from rsl_rl.runners import OnPolicyRunner

from seedrace.errors import Diverged
from seedrace.trainers import parallel
from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.reporting import Reporter


class Learner(OnPolicyRunner):
    def __init__(self, env: Any, cfg: dict[str, Any], run: RunContext) -> None:
        self._run = run
        self.iterations_done = 0
        # A rank that raised alone would leave the others waiting. Its NaN reaches them with the gradients.
        cfg["check_for_nan"] = cfg["check_for_nan"] and run.world_size == 1
        super().__init__(env, cfg, log_dir=None, device=run.device)
        self.configured_rate: float = self.alg.learning_rate
        names = ("actor", "critic", "student", "teacher")
        self.networks = {name: getattr(self.alg, f"_raw_{name}") for name in names if hasattr(self.alg, name)}
        """Without torch.compile's wrappers."""
        self._rnd = getattr(self.alg, "rnd", None)
        if run.world_size > 1:
            self.alg.broadcast_parameters()
        self.attach(env)

    def _configure_multi_gpu(self) -> None:
        """Join the live process group, where the stock runner would start its own over NCCL."""
        self.gpu_global_rank, self.gpu_world_size = self._run.rank, self._run.world_size
        ranks = {"global_rank": self._run.rank, "world_size": self._run.world_size}
        self.cfg["multi_gpu"] = ranks if self._run.world_size > 1 else None
        self.is_distributed = False  # True would only broadcast the weights anew in every iteration.

    def attach(self, env: Any) -> None:
        """Go on in an environment that has just been reset."""
        self.env = env
        self.logger = Reporter(self.cfg, env.num_envs, self._run.world_size, self.device)
        for network in self.networks.values():
            network.reset()
        if "student" in self.networks:
            self.alg.last_hidden_states = (None, None)
        self._episodes_are_new = True

    def restore(self, saved: dict[str, Any], configured_then: float | None, env_steps: int) -> None:
        """Load what rsl_rl saved, but keep the optimisers' settings as the params give them.

        The adaptive schedule goes on from the rate that it had reached, unless the params' rate differs
        from `configured_then`, which is None for a checkpoint that does not record it.
        """
        optimisers = {"optimizer_state_dict": self.alg.optimizer}
        if self._rnd:
            optimisers["rnd_optimizer_state_dict"] = self._rnd.optimizer
            self._rnd.update_counter = env_steps  # Its weight's schedule counts steps, and is not saved.
        states = {key: each.state_dict() | {"state": saved[key]["state"]} for key, each in optimisers.items()}
        self.alg.load(saved | states, load_cfg=None, strict=True)
        self.iterations_done = saved["iter"] + 1

        rate = self.configured_rate
        if getattr(self.alg, "schedule", None) == "adaptive" and self.alg.desired_kl is not None:
            if configured_then in (None, rate):
                rate = saved["optimizer_state_dict"]["param_groups"][0]["lr"]
            else:
                self._run.warn(
                    "The learning rate differs from the checkpoint's, but the adaptive schedule overwrites "
                    "it within one iteration. Set agent.algorithm.schedule to fixed."
                )
        self.alg.learning_rate = rate
        for group in self.alg.optimizer.param_groups:
            group["lr"] = rate

    def iterate(self) -> dict[str, float]:
        """Collect and update once."""
        spread_resets = self._episodes_are_new and self.cfg["init_at_random_ep_len"]
        self._episodes_are_new = False
        self.current_learning_iteration = self.iterations_done
        self.iterations_done += 1
        try:
            self.learn(1, init_at_random_ep_len=spread_resets)
        except (RuntimeError, ValueError) as error:
            # torch raises on sampling from a policy of NaNs, and rsl_rl on a NaN from the environment.
            if not self._weights_are_finite():
                raise Diverged("The networks' weights are no longer finite.") from error
            if "NaN values" in str(error):
                raise Diverged(str(error)) from error
            raise
        metrics = self.logger.metrics
        per_iteration = self.cfg["num_steps_per_env"] * self.env.num_envs * self._run.world_size
        metrics["Perf/env_steps"] = float(self.iterations_done * per_iteration)
        losses = (value for name, value in metrics.items() if name.startswith("Loss/"))
        finite = all(map(math.isfinite, losses)) and self._weights_are_finite()
        diverged = torch.tensor(float(not finite), device=self.device)
        if self._run.world_size > 1:
            parallel.average([diverged])
        if diverged:
            raise Diverged("The networks' weights or losses are no longer finite.")
        return metrics

    def _weights_are_finite(self) -> bool:
        tensors = (tensor for network in self.networks.values() for tensor in network.state_dict().values())
        return bool(torch.cat([tensor.flatten() for tensor in tensors]).isfinite().all())
