"""The `agent` block of the params. The defaults are the published full-size G1 model's.

These are plain dataclasses, so that the learner runs where only torch is installed. `Params` validates them.
A `name` is the published config's type tag.
"""

from dataclasses import dataclass, field
from typing import Any, Literal


def _bounded(default: Any, **bounds: float) -> Any:
    return field(default=default, metadata=bounds)


def _count(default: int, least: int = 1, most: int = 2**24) -> Any:
    return _bounded(default, ge=least, le=most)


def _share(default: float) -> Any:
    return _bounded(default, ge=0, le=1)


def _weight(default: float) -> Any:
    return _bounded(default, ge=0)


@dataclass(kw_only=True)
class InputFilter:
    name: Literal["DictInputFilterConfig"] = "DictInputFilterConfig"
    key: list[str] | str | None = None
    """The observation groups that the network sees, in order. Null: its usual ones that the robot has."""

    def groups(self, usual: tuple[str, ...], present: dict[str, int]) -> list[str]:
        if self.key is None:
            return [name for name in usual if name in present]
        return [self.key] if isinstance(self.key, str) else self.key


@dataclass(kw_only=True)
class ActorShape:
    name: str = "actor"
    model: Literal["simple", "residual"] = "residual"
    """ReLU layers, or residual blocks of layer normalisation and Mish."""
    hidden_dim: int = _bounded(2048, ge=2, le=2**16, multiple_of=2)
    """The width. Each of the two embedders ends at half of it."""
    hidden_layers: int = _count(6, most=64)
    """The depth of the trunk."""
    embedding_layers: int = _count(2, least=2, most=64)
    """The depth of each embedder. A residual forward map or critic uses `hidden_layers` instead."""
    input_filter: InputFilter = field(default_factory=InputFilter)


@dataclass(kw_only=True)
class EnsembleShape(ActorShape):
    name: str = "ForwardArchi"
    num_parallel: int = _count(2, most=64)
    """Independent members."""
    ensemble_mode: str = "batch"
    """No effect: members always run as batched products."""


@dataclass(kw_only=True)
class BackwardShape:
    name: str = "BackwardArchi"
    hidden_dim: int = _count(256, most=2**16)
    """The width."""
    hidden_layers: int = _count(1, most=64)
    """The depth."""
    norm: bool = True
    """Rescale the output to length sqrt(z_dim)."""
    first_bias_std: float = _weight(0.0)
    """The deviation of the first layer's initial bias. At 0, as published, B starts blind to scale."""
    input_filter: InputFilter = field(default_factory=InputFilter)


@dataclass(kw_only=True)
class DiscriminatorShape:
    name: str = "DiscriminatorArchi"
    hidden_dim: int = _count(1024, most=2**16)
    """The width."""
    hidden_layers: int = _count(3, most=64)
    """The depth."""
    input_filter: InputFilter = field(default_factory=InputFilter)


@dataclass(kw_only=True)
class Architecture:
    name: str = "FBcprAuxModelArchiConfig"
    z_dim: int = _count(256, most=2**16)
    """The size of a task vector z."""
    norm_z: bool = True
    """Rescale every z to length sqrt(z_dim)."""
    f: EnsembleShape = field(default_factory=EnsembleShape)
    """The forward map."""
    b: BackwardShape = field(default_factory=BackwardShape)
    """The backward map."""
    actor: ActorShape = field(default_factory=ActorShape)
    critic: EnsembleShape = field(default_factory=EnsembleShape)
    """The critic of the discriminator's reward."""
    discriminator: DiscriminatorShape = field(default_factory=DiscriminatorShape)
    aux_critic: EnsembleShape = field(default_factory=EnsembleShape)
    """The critic of the penalties. It has `critic`'s shape, except for what the sweep file sets here."""


@dataclass(kw_only=True)
class GroupNormaliser:
    name: Literal["BatchNormNormalizerConfig"] = "BatchNormNormalizerConfig"
    momentum: float = _share(0.01)
    """How far each batch moves the running mean and variance."""


@dataclass(kw_only=True)
class ObservationNormalisers:
    name: str = "ObsNormalizerConfig"
    normalizers: dict[str, GroupNormaliser] = field(default_factory=dict)
    """By observation group. A group left out has the default momentum."""
    allow_mismatching_keys: bool = True
    """False: refuse a robot with a group that motion data lacks."""


@dataclass(kw_only=True)
class RewardNormalisation:
    name: str = "RewardNormalizer"
    translate: bool = False
    """Subtract the running mean."""
    scale: bool = True
    """Divide by the running deviation."""


@dataclass(kw_only=True)
class ModelSettings:
    name: str = "FBcprAuxModel"
    device: str = "cuda"
    """No effect: the sweep's `resources` decide."""
    archi: Architecture = field(default_factory=Architecture)
    obs_normalizer: ObservationNormalisers = field(default_factory=ObservationNormalisers)
    inference_batch_size: int = _count(500_000, most=2**31)
    """States embedded at a time for a reward prompt."""
    seq_length: int = _count(8)
    """Frames of a motion that share one z."""
    actor_std: float = _weight(0.05)
    """The deviation of the action noise."""
    amp: bool = False
    """Matrix products of the large networks in bfloat16. Weights are kept and updated in float32."""
    norm_aux_reward: RewardNormalisation = field(default_factory=RewardNormalisation)


@dataclass(kw_only=True)
class TrainSettings:
    name: str = "FBcprAuxAgentTrainConfig"
    batch_size: int = _count(1024, least=2)
    """Transitions in an update, on each worker. A multiple of `seq_length`."""
    discount: float = _bounded(0.98, ge=0, lt=1)
    """Per control step."""

    lr_f: float = _weight(3e-4)
    """Adam's rate for the forward map."""
    lr_b: float = _weight(1e-5)
    """For the backward map."""
    lr_actor: float = _weight(3e-4)
    """For the actor."""
    lr_discriminator: float = _weight(1e-5)
    """For the discriminator."""
    lr_critic: float = _weight(3e-4)
    """For the critic."""
    lr_aux_critic: float = _weight(3e-4)
    """For the auxiliary critic."""
    weight_decay: float = _weight(0.0)
    """L2 added to the gradient of every network but the discriminator."""
    weight_decay_discriminator: float = _weight(0.0)
    """L2 added to the discriminator's gradient."""
    clip_grad_norm: float = _weight(0.0)
    """Limits the gradient of each map and of the actor. 0: off."""
    fb_target_tau: float = _share(0.01)
    """How far each update moves the targets of the two maps."""
    critic_target_tau: float = _share(0.005)
    """How far each update moves the targets of the two critics."""

    ortho_coef: float = _weight(100.0)
    """The weight of the backward map's orthonormality loss."""
    q_loss_coef: float = _weight(0.0)
    """The weight of a temporal-difference loss on F·z. 0: not computed."""
    grad_penalty_discriminator: float = _weight(10.0)
    """The weight of the discriminator's gradient penalty. 0: not computed."""
    reg_coeff: float = _weight(0.05)
    """The weight of the critic in the actor's loss."""
    reg_coeff_aux: float = _weight(0.02)
    """The weight of the auxiliary critic in the actor's loss."""
    action_l2: float = _weight(0.0)
    """The weight of the mean squared action in the actor's loss. The published loss has no such term."""
    scale_reg: bool = True
    """Multiply these three weights by the mean size of F·z."""
    fb_pessimism_penalty: float = _weight(0.0)
    """Of the forward map's target. With two members, 0 is their mean and 0.5 their minimum."""
    critic_pessimism_penalty: float = _weight(0.5)
    """Of the critic's target."""
    aux_critic_pessimism_penalty: float = _weight(0.5)
    """Of the auxiliary critic's target."""
    actor_pessimism_penalty: float = _weight(0.5)
    """Of the three values that the actor climbs."""
    stddev_clip: float = _weight(0.3)
    """The limit on action noise within an update."""

    train_goal_ratio: float = _share(0.2)
    """The share of mixed z that encode a replay state."""
    expert_asm_ratio: float = _share(0.6)
    """The share that encode a motion. The rest are random."""
    relabel_ratio: float | None = _share(0.8)
    """The share of transitions trained with a mixed z, not the one that collected them. Null: none."""
    z_buffer_size: int = _count(8192)
    """How many recent mixed z are kept for the environments to run."""
    use_mix_rollout: bool = True
    """Environments draw their z from that buffer. False: at random."""
    update_z_every_step: int = _count(100)
    """Steps of an episode between draws."""
    rollout_expert_trajectories: bool = True
    """Some environments follow the z of a motion instead."""
    rollout_expert_trajectories_length: int = _count(250)
    """For this many steps."""
    rollout_expert_trajectories_percentage: float = _share(0.5)
    """Picks per environment. They are drawn with replacement, so 0.5 reaches about 39% of them."""


@dataclass(kw_only=True)
class AgentSettings:
    name: Literal["FBcprAuxAgent"] = "FBcprAuxAgent"
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    aux_rewards: list[str] | None = None
    """The penalties that the auxiliary critic learns. Null: all of the robot's. Empty: no such critic."""
    aux_rewards_scaling: dict[str, float] = field(default_factory=dict)
    """Their weights. A penalty left out has the robot's usual weight."""
    compile: bool = True
    """On a GPU, compile the losses and the optimiser into fused kernels."""
    cudagraphs: bool = False
    """On a GPU, record the whole update once and replay it as one CUDA graph."""

    def penalty_weights(self, usual: dict[str, float]) -> dict[str, float]:
        names = usual if self.aux_rewards is None else self.aux_rewards
        return {name: self.aux_rewards_scaling.get(name, usual[name]) for name in names}
