"""rsl_rl's own statistics as one dict per iteration, with the start-up artefacts flagged."""

import io
from contextlib import redirect_stdout
from typing import Any

import torch
from rsl_rl.utils.logger import Logger

from seedrace.trainers.interface import Provisional

_NOT_FROM_EPISODES = ("Loss/", "Policy/", "Perf/", "Curriculum/", "Rnd/weight")
_EPISODE_BUFFERS = ("ep_extras", "rewbuffer", "lenbuffer", "erewbuffer", "irewbuffer")


class Reporter:
    """Stands where the runner's logger does, from the moment at which every environment starts an episode.

    To spread the resets, those first episodes have their clocks set forward. They are short, so a negative
    reward looks good, and survival looks easy. Whatever comes from episodes is therefore `Provisional` until
    all of them have ended, and then they are dropped from rsl_rl's average over the last 100 episodes.
    """

    writer = None
    """Tells the runner to write no checkpoints of its own."""

    def __init__(self, cfg: dict[str, Any], num_envs: int, world_size: int, device: str) -> None:
        self._logger = Logger(None, cfg, {}, num_envs, world_size > 1, world_size, 0, device)
        self._logger.writer = self
        self._ended = torch.zeros(num_envs, dtype=torch.long, device=device)
        self._fewest_ended = 0
        self._warming_up = True
        self.metrics: dict[str, float] = {}
        """Of the latest iteration."""

    def init_logging_writer(self) -> None:
        self.metrics = {}

    def process_env_step(self, rewards: torch.Tensor, dones: torch.Tensor, *more: Any) -> None:
        if self._fewest_ended < 2 and dones.any():
            if self._warming_up and self._fewest_ended == 1:
                self._warming_up = False
                for name in _EPISODE_BUFFERS:
                    getattr(self._logger, name, []).clear()
            self._ended += dones
            self._fewest_ended = int(self._ended.min())
        self._logger.process_env_step(rewards, dones, *more)

    def log(self, **iteration: Any) -> None:
        with redirect_stdout(io.StringIO()):
            self._logger.log(**iteration)

    def add_scalar(self, name: str, value: Any, step: int) -> None:
        if not (name.startswith("Train/") and name.endswith("/time")):  # The same curves, against seconds.
            self.metrics[name] = Provisional(value) if self._is_provisional(name) else float(value)

    def _is_provisional(self, name: str) -> bool:
        if name.startswith("Episode_Termination/"):  # An average over each environment's latest episode.
            return self._fewest_ended < 2
        return self._warming_up and not name.startswith(_NOT_FROM_EPISODES)
