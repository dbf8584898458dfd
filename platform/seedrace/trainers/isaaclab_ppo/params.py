"""What a sweep file may say under `params` and `search`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator


class IsaacLabPpoParams(BaseModel):
    """A setting that is left out keeps the task's own value."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    task: str
    """A registered task with an rsl_rl agent config, such as Isaac-Reach-Franka."""
    imports: list[str] = []
    """Modules that register your own tasks: installed, or beside the sweep file."""
    num_envs: PositiveInt | None = None
    """Parallel environments on each worker."""
    learning_rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Short for agent.algorithm.learning_rate."""
    physics: str | None = None
    """The physics preset, such as newton_mjwarp or isaacsim_physx."""
    presets: list[str] = []
    """The task's other presets, as in Isaac Lab's `presets=`."""
    agent_config: str = "rsl_rl_cfg_entry_point"
    """Which of the task's agent configs to start from, as in Isaac Lab's `--agent`."""
    agent: dict[str, Any] = {}
    """Overrides of the agent config, such as agent.algorithm.entropy_coef."""
    env: dict[str, Any] = {}
    """Overrides of the environment config, such as env.rewards.action_rate.weight."""
    checkpoint: str | None = Field(default=None, min_length=1)
    """A policy to start from, or to distil: a model.pt of ours, a model_N.pt of rsl_rl, or its folder."""
    assets: str = Field(default="default", min_length=1)
    """`default` (ISAACSIM_ASSET_ROOT, else NVIDIA's servers), `menagerie` (the real Panda and H1, with no
    download), `offline` (stand-ins), a folder or a URL."""
    eval_episodes: PositiveInt = 256
    """Episodes per evaluation seed."""
    reuse_worker: bool = True
    """False: every run gets a fresh process."""

    @field_validator("imports", "presets", mode="before")
    @classmethod
    def _split_names(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value
