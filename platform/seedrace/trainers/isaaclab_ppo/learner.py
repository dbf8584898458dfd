"""rsl_rl's runner, one iteration at a time."""

import math
from typing import Any

import torch
from rsl_rl.runners import OnPolicyRunner

from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo.reporting import Reporter


class Learner(OnPolicyRunner):
    def __init__(self, env: Any, cfg: dict[str, Any], run: RunContext) -> None:
        self._run = run
        self.iterations_done = 0
        self._names = {"Train/mean_reward", "Loss/value"}
        # A rank that raised alone would leave the others waiting. Its NaN reaches them with the gradients.
        cfg["check_for_nan"] = cfg["check_for_nan"] and run.world_size == 1
        super().__init__(env, cfg, log_dir=None, device=run.device)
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
        self.alg.actor.reset()
        self.alg.critic.reset()
        self._episodes_are_new = True

    def iterate(self) -> dict[str, float]:
        """Collect and update once. If that diverged, every metric is NaN."""
        spread_resets = self._episodes_are_new and self.cfg["init_at_random_ep_len"]
        self._episodes_are_new = False
        self.current_learning_iteration = self.iterations_done
        self.iterations_done += 1
        try:
            self.learn(1, init_at_random_ep_len=spread_resets)
        except (RuntimeError, ValueError) as error:
            # rsl_rl raises on a NaN from the environment, and torch on sampling from a policy of NaNs.
            if "NaN values" in str(error):
                self._run.warn(str(error))
            elif self._weights_are_finite():
                raise
        else:
            self._names.update(self.logger.metrics)
            if self._weights_are_finite():
                return self.logger.metrics
        return dict.fromkeys(sorted({*self._names, *self.env.unwrapped.extras.get("log", ())}), math.nan)

    def _weights_are_finite(self) -> bool:
        weights = torch.nn.utils.parameters_to_vector(
            [*self.alg.actor.parameters(), *self.alg.critic.parameters()]
        )
        return bool(weights.isfinite().all())
