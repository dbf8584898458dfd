"""The `params` of a GRPO sweep. `make reference` publishes the help below each."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from seedrace.config.keys import leaves
from seedrace.config.units import Size
from seedrace.trainers.grpo.seeding import EVALUATION_SET_SIZE

Share = Annotated[float, Field(ge=0, le=1)]
Advantage = Literal["group_std", "group_mean", "batch_std"]
NOISE_FROM_SCRATCH = 0.2
RATE_FROM_SCRATCH = 1e-3


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Network(_Closed):
    width: PositiveInt = 64
    """Units in a hidden layer of the MLP, or the size of a token in ACT."""
    depth: PositiveInt = 2
    """Hidden layers of the MLP, or layers in ACT's encoder."""
    heads: PositiveInt = 4
    """ACT's attention heads."""
    latent: PositiveInt = 8
    """The size of ACT's style variable."""
    channels: PositiveInt = 16
    """Of the image encoder. Each gives one keypoint."""


class Cloning(_Closed):
    demonstrations: str | None = None
    """`expert` (StackTwoBlocks has one), an .npz file or a LeRobot dataset. Unset: no cloning."""
    episodes: PositiveInt | None = None
    """How many demonstrations to use. Unset: 100 of the expert's, or all in the file."""
    control_rate: PositiveFloat | None = None
    """The environment's steps a second, which a dataset's `fps` must match. Unset: as it states them."""
    updates: PositiveInt = 3000
    """Gradient steps."""
    batch_size: PositiveInt = 128
    """Chunks in a gradient step."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's, falling to 0 along a cosine."""


class Bank(_Closed):
    share: Share = 0.0
    """The share of groups that start in the middle of an earlier failed episode."""
    size: PositiveInt = 64
    """How many such starts are kept. The oldest go first."""
    latest: Annotated[float, Field(gt=0, le=1)] = 0.5
    """How far into a failed episode a start may lie, as a share of its length."""


class Evaluation(_Closed):
    episodes: Annotated[int, Field(gt=0, le=EVALUATION_SET_SIZE)] = 32
    """Noise-free episodes on held-out reset seeds."""
    every: PositiveInt = 1
    """Iterations between evaluations. The last iteration always has one."""


class Rollouts(_Closed):
    keep: Literal["none", "failures", "successes", "all"] = "none"
    """Which training episodes to store."""
    max_size: Annotated[Size, Field(gt=0)] = 100 * 2**20
    """Disk space for one run, such as `20MiB`. The oldest iterations go first."""


class GrpoParams(_Closed):
    env: str
    """`StackTwoBlocks`, a Gymnasium id, or `module:factory`."""
    env_kwargs: dict[str, Any] = {}
    """Passed to `gymnasium.make` or to the factory."""
    max_steps: PositiveInt | None = None
    """An episode's step budget. Unset: the environment's own, or 1000."""
    num_envs: PositiveInt = 128
    """The most episodes that run side by side. Lower it if an environment is costly to build."""
    observations: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """For each input of the policy, the part or parts of the environment's observation that make it."""
    success: Literal["last", "any"] | None = None
    """The step at which success counts. Unset: the last, with a warning if a success was lost."""
    reward: Literal["env", "progress"] = "env"
    """An episode's return: the sum of the environment's rewards, or a grade of its success and progress."""

    policy: str = "mlp"
    """`mlp`, `act`, or `module:MyPolicy`."""
    network: Network = Network()
    """The size of `mlp` and `act`."""
    policy_kwargs: dict[str, Any] = {}
    """Passed to your own policy."""
    chunk: PositiveInt = 1
    """Actions that the policy predicts at once."""
    execute: PositiveInt | None = None
    """How many of them are executed before it looks again. Unset: half, rounded up."""
    checkpoint: str | None = None
    """Start from the policy in this checkpoint or export, or from a LeRobot ACT."""
    freeze_encoder: bool | None = None
    """Whether GRPO leaves the image encoder as it is. Unset: yes if it was loaded or cloned."""
    action_scale: Literal["range", "spread"] = "range"
    """The unit of actions and noise: half of each action's range, or its deviation in the demonstrations."""
    cloning: Cloning = Cloning()
    """Behaviour cloning before the first iteration."""

    groups: PositiveInt = 8
    """Start states in an iteration, on each worker."""
    group_size: Annotated[int, Field(ge=2)] = 8
    """Episodes from each start state."""
    noise: PositiveFloat | list[PositiveFloat] | None = None
    """Exploration's deviation in scaled actions, for all or each. Unset: 0.2, or measured to fine-tune."""
    dynamic_sampling: bool = False
    """Train only on groups with both successes and failures."""
    oversample: Annotated[float, Field(ge=1)] = 1.5
    """With `dynamic_sampling`: start states drawn for each one wanted."""
    bank: Bank = Bank()
    """Branching from earlier failures."""

    learning_rate: PositiveFloat | None = None
    """Adam's. Unset: 0.001, or adaptive to fine-tune."""
    schedule: Literal["constant", "linear"] | None = None
    """`linear` lowers the learning rate to 0 over the run. Unset: `constant`, unless the rate adapts."""
    epochs: PositiveInt = 2
    """Passes over an iteration's episodes."""
    minibatches: PositiveInt = 4
    """Gradient steps in a pass."""
    minibatch_size: PositiveInt | None = None
    """Decisions in a gradient step, in place of `minibatches`."""
    advantage: Advantage = "group_std"
    """Reward less its group's mean, over the group's deviation, over nothing, or over the batch's."""
    clip_low: Share = 0.2
    """The probability ratio is clipped below at 1 - clip_low."""
    clip_high: NonNegativeFloat = 0.28
    """The probability ratio is clipped above at 1 + clip_high."""
    kl_coef: NonNegativeFloat = 0.001
    """The weight of the KL divergence from the starting policy."""
    target_kl: PositiveFloat | None = None
    """An update ends once a minibatch is this far from the policy that played it. Unset: never early."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are scaled down to this norm."""

    eval: Evaluation = Evaluation()
    """What runs are ranked on."""
    rollouts: Rollouts = Rollouts()
    """Training episodes as files."""

    @field_validator("observations", mode="before")
    @classmethod
    def _dotted(cls, value: Any) -> Any:
        """A sweep file nests a name such as observation.state, and may give one part without a list."""
        if not isinstance(value, dict):
            return value
        listed = {name: parts if isinstance(parts, list) else [parts] for name, parts in leaves(value)}
        return {name: [str(part) for part in listed[name]] for name in sorted(listed)}

    @field_validator("noise", mode="wrap")
    @classmethod
    def _one_error(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        """In place of one for each side of the union."""
        try:
            return validate(value)
        except ValidationError:
            raise ValueError("must be a number greater than 0, or a list with one for each action") from None

    @property
    def executed(self) -> int:
        return self.execute or math.ceil(self.chunk / 2)

    @property
    def fine_tunes(self) -> bool:
        return bool(self.checkpoint or self.cloning.demonstrations)

    @property
    def fixed_noise(self) -> float | list[float] | None:
        """None where the run measures its own."""
        return self.noise or (None if self.fine_tunes else NOISE_FROM_SCRATCH)

    @property
    def fixed_rate(self) -> float | None:
        """None where the run adapts its own."""
        return self.learning_rate or (None if self.fine_tunes else RATE_FROM_SCRATCH)

    @property
    def lowers_rate(self) -> bool:
        return self.schedule == "linear" if self.schedule else self.fixed_rate is None

    @property
    def starts(self) -> int:
        """Start states drawn in an iteration."""
        return math.ceil(round(self.groups * self.oversample, 9)) if self.dynamic_sampling else self.groups
