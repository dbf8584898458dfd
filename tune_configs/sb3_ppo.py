"""Stable-Baselines3's PPO. The sweep's params are its arguments, and an iteration is a rollout."""

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import safe_mean


def train(params, run):
    class Report(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):
            returns = [episode["r"] for episode in model.ep_info_buffer]
            run.report({"return": safe_mean(returns) if returns else None, **model.logger.name_to_value})

    model = PPO(**params, seed=run.seed, device=run.device)
    model.learn(run.iterations * model.n_steps * model.n_envs, Report())
    model.save(run.folder / "model.zip")
