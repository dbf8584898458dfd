"""The losses, as pure functions: no randomness, no state, nothing that makes a GPU wait for the host.

N is the batch size, K an ensemble's size and d the size of z. Observations are normalised.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from seedrace.trainers.fb_cpr.networks import Discriminator
from seedrace.trainers.fb_cpr.settings import TrainSettings

ACTION_LIMIT = 1 - 1e-6
LOGIT_LIMIT = math.log((1 - 1e-7) / 1e-7)

Loss = tuple[Tensor, dict[str, Tensor]]
"""What to minimise, and scalars to log."""


class Transitions(NamedTuple):
    observation: Tensor
    action: Tensor
    next_observation: Tensor
    z: Tensor
    discount: Tensor  # [N], 0 after a termination


def spread(values: Tensor) -> Tensor:
    """The mean distance between two different members, over the first axis."""
    members = len(values)
    return (values[:, None] - values[None]).abs().sum(dim=(0, 1)) / max(1, members * (members - 1))


def pessimistic(values: Tensor, penalty: float) -> Tensor:
    return values.mean(dim=0) - penalty * spread(values) if penalty else values.mean(dim=0)


def perturb(mean: Tensor, noise: Tensor) -> Tensor:
    """The noisy action. Its gradient passes straight through the clamp."""
    action = mean + noise
    return action.detach().clamp(-ACTION_LIMIT, ACTION_LIMIT) + (action - action.detach())


def _logged(**values: Tensor) -> dict[str, Tensor]:
    return {name: value.detach().mean() for name, value in values.items()}


def _off_diagonal(squares: Tensor) -> Tensor:
    """Half the mean of the entries of [..., N, N] off the diagonal, summed over the leading axes."""
    count = squares.shape[-1]
    diagonal = torch.eye(count, dtype=torch.bool, device=squares.device)
    return squares.masked_fill(diagonal, 0).sum() / (2 * count * (count - 1))


def discriminator_loss(
    discriminator: Discriminator, expert: Tensor, replay: Tensor, blend: Tensor, penalty_weight: float
) -> Loss:
    """`expert` and `replay` are the discriminator's inputs, and `blend` [N, 1] is uniform on [0, 1]."""
    on_expert, on_replay = discriminator(torch.cat([expert, replay])).chunk(2)
    loss = softplus(-on_expert).mean() + softplus(on_replay).mean()
    logged = _logged(classification=loss, expert_logit=on_expert, replay_logit=on_replay)
    if penalty_weight:
        # Unlike autograd.grad, func.grad can be compiled and then differentiated again.
        slope = torch.func.grad(lambda between: discriminator(between).sum())(
            torch.lerp(replay, expert, blend)
        )
        penalty = (slope.norm(dim=-1) - 1).square().mean()
        loss = loss + penalty_weight * penalty
        logged |= _logged(gradient_penalty=penalty)
    return loss, logged


def forward_backward_loss(
    f: nn.Module,
    b: nn.Module,
    f_target: nn.Module,
    b_target: nn.Module,
    batch: Transitions,
    next_action: Tensor,
    train: TrainSettings,
) -> Loss:
    next_forward = f_target(batch.next_observation, batch.z, next_action)  # [K, N, d]
    next_measure = pessimistic(next_forward @ b_target(batch.next_observation).T, train.fb_pessimism_penalty)
    forward = f(batch.observation, batch.z, batch.action)
    backward = b(batch.next_observation)  # [N, d]
    error = forward @ backward.T - batch.discount[:, None] * next_measure  # [K, N, N]
    off_diagonal = _off_diagonal(error.square())
    diagonal = -error.diagonal(dim1=1, dim2=2).mean(dim=1).sum()
    orthonormality = _off_diagonal((backward @ backward.T).square()) - backward.square().sum(dim=1).mean()
    loss = off_diagonal + diagonal + train.ortho_coef * orthonormality
    logged = _logged(
        off_diagonal=off_diagonal,
        diagonal=diagonal,
        orthonormality=orthonormality,
        b_norm=backward.norm(dim=1),
        z_norm=batch.z.norm(dim=1),
    )
    if train.q_loss_coef:
        features = backward.detach()
        covariance = features.T @ features / len(features)
        reward = (features * torch.linalg.solve_ex(covariance, batch.z.T).result.T).sum(dim=1)
        next_value = pessimistic((next_forward * batch.z).sum(dim=-1), train.fb_pessimism_penalty)
        q_loss = _squared_error((forward * batch.z).sum(dim=-1), reward + batch.discount * next_value)
        loss = loss + train.q_loss_coef * q_loss
        logged |= _logged(q_loss=q_loss)
    return loss, logged


def _squared_error(values: Tensor, target: Tensor) -> Tensor:
    return (values - target).square().mean(dim=1).sum() / 2


def imitation_reward(discriminator: Discriminator, observation: Tensor, z: Tensor) -> Tensor:
    """log p - log(1 - p), with p kept 1e-7 from 0 and 1."""
    return discriminator(discriminator.inputs(observation, z)).clamp(-LOGIT_LIMIT, LOGIT_LIMIT)


def critic_loss(
    critic: nn.Module,
    target: nn.Module,
    batch: Transitions,
    reward: Tensor,
    next_action: Tensor,
    penalty: float,
) -> Loss:
    next_values = target(batch.next_observation, batch.z, next_action).squeeze(-1)  # [K, N]
    values = critic(batch.observation, batch.z, batch.action).squeeze(-1)
    loss = _squared_error(values, reward + batch.discount * pessimistic(next_values, penalty))
    return loss, _logged(loss=loss, reward=reward, spread=spread(next_values))


def actor_loss(
    actor: nn.Module,
    f: nn.Module,
    critic: nn.Module,
    aux_critic: nn.Module | None,
    batch: Transitions,
    noise: Tensor,
    train: TrainSettings,
) -> Loss:
    observation, z, penalty = batch.observation, batch.z, train.actor_pessimism_penalty
    action = perturb(actor(observation, z), noise)
    task_values = (f(observation, z, action) * z).sum(dim=-1)
    task = pessimistic(task_values, penalty)
    imitation = pessimistic(critic(observation, z, action), penalty)
    regulariser = train.reg_coeff * imitation.mean()
    logged = _logged(f_value=task, f_spread=spread(task_values), critic_value=imitation)
    if aux_critic is not None:
        safety = pessimistic(aux_critic(observation, z, action), penalty)
        regulariser = regulariser + train.reg_coeff_aux * safety.mean()
        logged |= _logged(aux_critic_value=safety)
    if train.action_l2:
        regulariser = regulariser - train.action_l2 * action.square().mean()
    scale = task.detach().abs().mean() if train.scale_reg else 1.0
    loss = -task.mean() - scale * regulariser
    return loss, logged | _logged(loss=loss)
