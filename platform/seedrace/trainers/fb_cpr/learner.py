"""One FB-CPR update, from top to bottom. It needs only torch.

The plain and the tuned update are this same code. `amp` changes the precision of the large networks,
`compile` fuses the losses and the optimiser, and `cudagraphs` replays all of `_update` as one graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seedrace.trainers.fb_cpr import losses
from seedrace.trainers.fb_cpr.graphs import Graphed
from seedrace.trainers.fb_cpr.losses import Transitions
from seedrace.trainers.fb_cpr.normalisers import RewardNormaliser
from seedrace.trainers.fb_cpr.optimiser import FlatAdam, Hyperparameters, adam_step
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.settings import AgentSettings, TrainSettings

BF16_NETWORKS = ("f", "critic", "aux_critic", "actor")
"""The networks that `amp` runs in bfloat16. The other two are under 1% of the work, and more sensitive."""


class Batch(NamedTuple):
    """N raw replay transitions, and N pairs of motion frames in windows of `seq_length`."""

    observation: Tensor
    action: Tensor
    next_observation: Tensor
    z: Tensor
    terminated: Tensor  # [N, 1], 0 or 1
    penalties: Tensor  # [N, penalties]
    expert: Tensor
    next_expert: Tensor


class Draws(NamedTuple):
    """All the randomness of an update. Drawn beforehand, it is the same on every path."""

    blend: Tensor  # [N, 1], uniform: where the gradient penalty is taken
    kind: Tensor  # [N, 1], uniform: goal, motion or random z
    relabel: Tensor  # [N, 1], uniform
    shuffles: Tensor  # [2, N]: of the goals, and of the motions
    z: Tensor  # [N, d], normal
    noise: Tensor  # [4, N, actions], normal: for the maps, the two critics and the actor


def hyperparameters(train: TrainSettings) -> dict[str, Hyperparameters]:
    decay, clip = train.weight_decay, train.clip_grad_norm
    return {
        "discriminator": Hyperparameters(train.lr_discriminator, train.weight_decay_discriminator),
        "f": Hyperparameters(train.lr_f, decay, clip, train.fb_target_tau),
        "b": Hyperparameters(train.lr_b, decay, clip, train.fb_target_tau),
        "critic": Hyperparameters(train.lr_critic, decay, target_rate=train.critic_target_tau),
        "aux_critic": Hyperparameters(train.lr_aux_critic, decay, target_rate=train.critic_target_tau),
        "actor": Hyperparameters(train.lr_actor, decay, clip),
    }


class Learner:
    """Trains `policy` and `networks` (see `training_networks`) in place.

    `penalty_weights` has one entry for each column of a batch's penalties.
    """

    def __init__(
        self,
        settings: AgentSettings,
        policy: Policy,
        networks: nn.ModuleDict,
        penalty_weights: dict[str, float],
        world_size: int = 1,
    ) -> None:
        self._settings, self._policy, self._world_size = settings, policy, world_size
        self._penalty_names = list(penalty_weights)
        self._penalty_weights = torch.tensor(list(penalty_weights.values()), device=policy.device)
        self._reward_normaliser = RewardNormaliser(settings.model.norm_aux_reward, policy.device)
        self._compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.networks = {
            name: FlatAdam(
                network,
                hyperparameters(settings.train)[name],
                torch.bfloat16 if settings.model.amp and name in BF16_NETWORKS else torch.float32,
                self._fused(adam_step),
            )
            for name, network in {**networks, "b": policy.b, "actor": policy.actor}.items()
        }
        self._run = Graphed(self._update, policy.device) if settings.cudagraphs else self._update

    def _fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self._settings.compile and function not in self._compiled:
            self._compiled[function] = torch.compile(function, fullgraph=True, dynamic=False)
        return self._compiled.get(function, function)

    def draw(self, generator: torch.Generator) -> Draws:
        count, device = self._settings.train.batch_size, self._policy.device
        uniform = torch.rand(5, count, generator=generator, device=device)
        return Draws(
            blend=uniform[0, :, None],
            kind=uniform[1, :, None],
            relabel=uniform[2, :, None],
            shuffles=uniform[3:].argsort(dim=1),
            z=torch.randn(count, self._settings.model.archi.z_dim, generator=generator, device=device),
            noise=torch.randn(4, count, self._policy.spaces.actions, generator=generator, device=device),
        )

    def update(self, batch: Batch, draws: Draws) -> tuple[Tensor, dict[str, Tensor]]:
        """The mixed z [N, d] and scalars to log, both on the device and good until the next update."""
        return self._run(batch, draws)

    def _update(self, raw: Batch, draws: Draws) -> tuple[Tensor, dict[str, Tensor]]:
        model, train, normalise = self._settings.model, self._settings.train, self._policy.normaliser
        f, b, actor, discriminator = (self.networks[name] for name in ("f", "b", "actor", "discriminator"))
        critic, aux_critic = self.networks["critic"], self.networks.get("aux_critic")
        logged: dict[str, Tensor] = {}

        def minimise(label: str, trained: list[FlatAdam], loss: Callable[..., Any], *inputs: Any) -> None:
            value, scalars = self._fused(loss)(*inputs)
            gradients = iter(torch.autograd.grad(value, [p for one in trained for p in one.parameters]))
            for one in trained:
                # No later loss reads this network's target, so it can move now, in the same kernel.
                one.step([next(gradients) for _ in one.parameters])
            logged.update({f"{label}/{name}": scalar for name, scalar in scalars.items()})

        normalise.update(raw.observation, self._world_size)
        normalise.update(raw.next_observation, self._world_size)
        observation, next_observation = normalise(raw.observation), normalise(raw.next_observation)

        windows = b.frozen(normalise(raw.next_expert)).unflatten(0, (-1, model.seq_length))
        expert_z = self._policy.project(windows.mean(dim=1, keepdim=True)).expand_as(windows).flatten(0, 1)
        # Negatives carry the z that collected them: that is the behaviour to be judged.
        real = discriminator.frozen.inputs(normalise(raw.expert), expert_z)
        fake = discriminator.frozen.inputs(observation, raw.z)
        inputs = (discriminator.online, real, fake, draws.blend, train.grad_penalty_discriminator)
        minimise("discriminator", [discriminator], losses.discriminator_loss, *inputs)

        mixed_z = self._mix(self._policy.project(b.frozen(next_observation)), expert_z, draws)
        z = torch.where(draws.relabel < (train.relabel_ratio or 0), mixed_z, raw.z)
        discount = train.discount * (1 - raw.terminated[:, 0])
        batch = Transitions(observation, raw.action, next_observation, z, discount)
        noise = (model.actor_std * draws.noise).clamp(-train.stddev_clip, train.stddev_clip)
        next_actions = self._fused(_next_actions)(actor.frozen, batch, noise[:3])

        maps = (f.online, b.online, f.target, b.target)
        minimise("fb", [f, b], losses.forward_backward_loss, *maps, batch, next_actions[0], train)

        reward = self._fused(losses.imitation_reward)(discriminator.frozen, observation, z)
        given = (batch, reward, next_actions[1], train.critic_pessimism_penalty)
        minimise("critic", [critic], losses.critic_loss, critic.online, critic.target, *given)

        if aux_critic:
            reward = self._reward_normaliser.update_and_normalise(
                (raw.penalties * self._penalty_weights).sum(1)
            )
            given = (batch, reward, next_actions[2], train.aux_critic_pessimism_penalty)
            minimise(
                "aux_critic", [aux_critic], losses.critic_loss, aux_critic.online, aux_critic.target, *given
            )
            means = zip(self._penalty_names, raw.penalties.mean(dim=0), strict=True)
            logged.update({f"penalty/{name}": mean for name, mean in means})

        critics = (f.frozen, critic.frozen, aux_critic.frozen if aux_critic else None)
        minimise("actor", [actor], losses.actor_loss, actor.online, *critics, batch, noise[3], train)
        return mixed_z, logged

    def _mix(self, goal_z: Tensor, expert_z: Tensor, draws: Draws) -> Tensor:
        goals, experts = self._settings.train.train_goal_ratio, self._settings.train.expert_asm_ratio
        z = torch.where(
            draws.kind < goals + experts, expert_z[draws.shuffles[1]], self._policy.project(draws.z)
        )
        return torch.where(draws.kind < goals, goal_z[draws.shuffles[0]], z)

    def is_finite(self) -> Tensor:
        """Of the weights, Adam's moments and the normalisers. The answer stays on the device."""
        statistics = [*self._policy.normaliser.buffers(), self._reward_normaliser.moments]
        magnitudes = torch.stack([one for network in self.networks.values() for one in network.magnitudes()])
        return torch.cat([magnitudes, *statistics]).isfinite().all()

    def state_dict(self) -> dict[str, Any]:
        networks = {name: network.state_dict() for name, network in self.networks.items()}
        return {**networks, "reward_moments": self._reward_normaliser.moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, network in self.networks.items():
            network.load_state_dict(state[name])
        self._reward_normaliser.moments.copy_(state["reward_moments"])

    def close(self) -> None:
        """Free the graph, and the compiled code: torch keeps only a few variants of a function."""
        del self._run
        if self._compiled:
            torch.compiler.reset()


def _next_actions(actor: nn.Module, batch: Transitions, noise: Tensor) -> list[Tensor]:
    """Three losses each draw their own action around one mean."""
    mean = actor(batch.next_observation, batch.z)
    return [losses.perturb(mean, own) for own in noise]
