"""When things happen. Time is t, the environment steps of one worker: 0, E, 2E, ... up to `num_env_steps`."""

from seedrace.trainers.fb_cpr.params import Params


class Schedule:
    def __init__(self, config: Params, iterations: int) -> None:
        self._config, self._iterations = config, iterations
        self._envs = config.online_parallel_envs
        self.last = config.num_env_steps // self._envs * self._envs
        """The t at which the last step starts."""

    def steps_after(self, iteration: int) -> int:
        """The t at which an iteration, counted from 1, ends."""
        steps = self.last // self._envs * iteration // self._iterations + (iteration >= self._iterations)
        return steps * self._envs

    @property
    def updates(self) -> int:
        period = -(-self._config.update_agent_every // self._envs) * self._envs
        first = max(period, (self._config.num_seed_steps // self._envs + 1) * self._envs)
        return ((self.last - first) // period + 1) * self._config.num_agent_updates
