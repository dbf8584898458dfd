"""The one Isaac Lab environment that a process may hold at a time."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch

from seedrace.trainers.interface import RunContext
from seedrace.trainers.isaaclab_ppo import cpu_graph
from seedrace.trainers.isaaclab_ppo.task import Task

# Stopping Isaac Sim ends the process, so back ends like it are kept until the worker exits.
_left_running = ExitStack()


class Simulation:
    env: Any = None
    """The environment as rsl_rl takes it."""
    core: Any = None
    """Isaac Lab's own, inside the wrappers."""

    def __init__(self, task: Task, run: RunContext) -> None:
        from isaaclab.app import launch_simulation

        self._task = task
        task.env.sim.device = run.device
        self.rebuildable = not task.back_end_packages()
        with ExitStack() as stack:
            stack.enter_context(_compile_status(run))
            launch = launch_simulation(task.env, {"device": run.device})
            (stack if self.rebuildable else _left_running).enter_context(launch)
            self._stack = stack.pop_all()

    def build(self, seed: int, num_envs: int, *, visuals: bool = False) -> None:
        """Replace the environment. A back end that cannot do so keeps the one it has, and only reseeds it."""
        import gymnasium
        from isaaclab.envs import DirectMARLEnvCfg, multi_agent_to_single_agent
        from isaaclab_rl.rsl_rl import RslRlVecEnvWrapper

        if self.core is not None and not self.rebuildable:
            self.core.seed(seed)
            return
        self._close_env()
        config = copy.deepcopy(self._task.env)  # An environment changes its config as it runs.
        config.seed, config.scene.num_envs = seed, num_envs
        if visuals:
            config.sim.physics.load_visual_shapes = True
        env = gymnasium.make(self._task.id, cfg=config)
        self.core = env.unwrapped
        cpu_graph.use_for_current_solver(config.sim)
        if isinstance(config, DirectMARLEnvCfg):
            env = multi_agent_to_single_agent(env)
        self.env = RslRlVecEnvWrapper(env, clip_actions=self._task.agent.clip_actions)

    @torch.inference_mode()  # What a rollout has replaced can be written to in this mode only.
    def reset(self) -> None:
        self.env.reset()

    def close(self) -> None:
        with self._stack:
            self._close_env()

    def _close_env(self) -> None:
        core, self.core, self.env = self.core, None, None
        if core is not None:
            core.close()


@contextmanager
def _compile_status(run: RunContext) -> Iterator[None]:
    import isaaclab.utils.warp  # noqa: F401  (silences Warp, so it has to come first)
    import warp

    with (
        warp.ScopedLogger(_CompileWatch(warp.get_logger(), run)),
        patch.multiple(warp.config, quiet=False, log_level=warp.LOG_INFO),
    ):
        yield


class _CompileWatch:
    """A Warp logger that turns the news of each compiled module into the run's status."""

    def __init__(self, logger: Any, run: RunContext) -> None:
        self.debug, self.warning, self.error = logger.debug, logger.warning, logger.error
        self._run = run
        self._compiled = 0

    def info(self, message: str) -> None:
        if message.endswith("(compiled)"):
            self._compiled += 1
            self._run.status(f"compiling physics kernels, once per machine ({self._compiled} modules done)")
