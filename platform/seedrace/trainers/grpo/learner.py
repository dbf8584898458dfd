"""The update: a clipped surrogate on per-step ratios, with a KL penalty towards the starting policy.

It imports only torch and numpy, so that it can be benchmarked on a machine that has nothing else.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from seedrace.envs.batch import Parts
from seedrace.trainers.grpo import samples
from seedrace.trainers.grpo.collector import Decisions
from seedrace.trainers.grpo.policy import Policy
from seedrace.trainers.parallel import average

if TYPE_CHECKING:
    from seedrace.trainers.grpo.params import GrpoParams

STATISTICS = ("train/policy_loss", "train/kl", "train/clip_fraction", "train/ratio", "train/update_kl")
UPDATE_KL = STATISTICS.index("train/update_kl")
IMAGE_ROWS = 128
MOVED_ROWS = 256
"""Enough decisions to measure how far an update went."""


def rows_at_once(policy: Policy, params: "GrpoParams") -> int | None:
    """The most decisions in one pass through the policy. Gradients add up over a larger minibatch."""
    return params.minibatch_size or (IMAGE_ROWS if policy.inputs.images else None)


def objective(
    mean: Tensor,
    old_mean: Tensor,
    reference_mean: Tensor,
    sampled: Tensor,
    advantage: Tensor,
    noise: Tensor,
    params: "GrpoParams",
) -> Tensor:
    """`STATISTICS` for each step [decision, step, 5], from actions [decision, step, action].

    The policies are Gaussians of one fixed deviation, so log-probabilities and KL are squared distances.
    """

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return ((a - b) / noise).square().sum(dim=-1) / 2

    # The cap only keeps exp finite: an infinite ratio has a NaN gradient even where it is clipped.
    ratio = (distance(sampled, old_mean) - distance(sampled, mean)).clamp(max=20).exp()
    clipped = ratio.clamp(1 - params.clip_low, 1 + params.clip_high)
    loss = -torch.minimum(ratio * advantage[:, None], clipped * advantage[:, None])
    kl, update_kl = distance(mean, reference_mean), distance(mean, old_mean)
    return torch.stack([loss, kl, (ratio != clipped).float(), ratio, update_kl], dim=-1)


class Learner:
    """Every rank makes the same collective calls, whether or not it has anything to learn from.

    Decisions stay in main memory, and go to the device a minibatch at a time.
    """

    def __init__(self, policy: Policy, params: "GrpoParams") -> None:
        self.policy, self.params = policy, params
        self.weights = [parameter for parameter in policy.parameters() if parameter.requires_grad]
        frozen: list[Tensor] = [parameter for parameter in policy.parameters() if not parameter.requires_grad]
        frozen += [buffer for module in policy.frozen_modules() for buffer in module.buffers()]
        self._shared = {id(tensor): tensor for tensor in frozen}
        self.reference = copy.deepcopy(policy, dict(self._shared)).requires_grad_(False)
        self.optimiser = torch.optim.Adam(self.weights, fused=True)
        self._rows = rows_at_once(policy, params)

    def reference_state(self) -> dict[str, Tensor]:
        """Without the frozen weights, which it shares with the policy."""
        state = self.reference.state_dict(keep_vars=True)
        return {name: tensor for name, tensor in state.items() if id(tensor) not in self._shared}

    def set_reference(self, stored: Mapping[str, Tensor]) -> None:
        """To `stored`, and to the policy where that has nothing."""
        state = {**self.policy.state_dict(), **stored}
        self.reference.load_state_dict({name: state[name] for name in self.reference_state()}, strict=False)

    def update(
        self,
        episodes: Sequence[Decisions],
        advantages: np.ndarray,
        noise: np.ndarray,
        rate: float,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Means over the executed steps of all ranks. Empty if no rank had any.

        `noise` [action] is what the episodes were played with.
        """
        params, lengths = self.params, [len(episode.mask) for episode in episodes]
        if not (minibatches := self._minibatches(sum(lengths))):
            return {}
        self.optimiser.param_groups[0]["lr"] = rate
        deviation = samples.upload(noise, self.policy.device)
        observations, columns = (
            self._samples(episodes, np.repeat(advantages, lengths)) if episodes else ({}, [])
        )
        totals = torch.zeros(len(STATISTICS) + 1, device=self.policy.device)
        orders = (rng.permutation(sum(lengths)) for _ in range(params.epochs))
        gradient_steps = 0
        for chosen in (part for order in orders for part in np.array_split(order, minibatches)):
            measured = self._find_gradients(observations, columns, chosen, deviation)
            totals += measured
            # All ranks see the same mean, so they stop together. Reading it waits for the GPU.
            if params.target_kl and gradient_steps and measured[UPDATE_KL] / measured[-1] > params.target_kl:
                break
            self.optimiser.step()
            gradient_steps += 1
        *sums, steps = totals.tolist()
        means = {name: total / steps for name, total in zip(STATISTICS, sums, strict=True)}
        if params.fixed_rate is None:
            means["train/moved_kl"] = self._moved(observations, columns, sum(lengths), deviation)
        return means | {"train/gradient_steps": gradient_steps}

    @torch.no_grad()
    def _moved(self, observations: Parts, columns: list[np.ndarray], count: int, noise: Tensor) -> float:
        """The KL divergence of the updated policy from the one that played, on evenly spaced decisions."""
        totals = torch.zeros(2, device=self.policy.device)
        chosen = np.arange(0, count, max(count // MOVED_ROWS, 1))
        for mask, steps in self._objectives(observations, columns, chosen, noise):
            totals += torch.stack([steps[..., UPDATE_KL].where(mask, 0).sum(), mask.sum()])
        average([totals])
        return (totals[0] / totals[1]).item()

    def _minibatches(self, decisions: int) -> int:
        """The same on every rank, and few enough that each has a decision on some rank."""
        mean = torch.full((), decisions, dtype=torch.float64, device=self.policy.device)
        average([mean])
        count, size = math.ceil(mean.item()), self.params.minibatch_size
        return math.ceil(count / size) if size else min(self.params.minibatches, count)

    @torch.no_grad()
    def _samples(
        self, episodes: Sequence[Decisions], advantages: np.ndarray
    ) -> tuple[Parts, list[np.ndarray]]:
        observations, old_means, sampled, mask = Decisions.join(episodes)
        pieces = (samples.take(observations, rows) for rows in samples.slices(len(mask), self._rows))
        reference_means = torch.cat([self._means(self.reference, piece) for piece in pieces]).cpu().numpy()
        return observations, [mask, old_means, reference_means, sampled, advantages.astype("f")]

    def _means(self, policy: Policy, observations: Parts) -> Tensor:
        return policy.mean(samples.upload_parts(observations, policy.device))[:, : policy.execute]

    def _objectives(
        self, observations: Parts, columns: list[np.ndarray], chosen: np.ndarray, noise: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The mask and the `objective` of the `chosen` decisions, one pass through the policy at a time."""
        for rows in (chosen[piece] for piece in samples.slices(len(chosen), self._rows)):
            mask, *targets = (samples.upload(column[rows], self.policy.device) for column in columns)
            old_mean, reference_mean, sampled, advantage = targets
            mean = self._means(self.policy, samples.take(observations, rows))
            yield mask, objective(mean, old_mean, reference_mean, sampled, advantage, noise, self.params)

    def _find_gradients(
        self, observations: Parts, columns: list[np.ndarray], chosen: np.ndarray, noise: Tensor
    ) -> Tensor:
        """For one minibatch. Returns the sums of `STATISTICS` and the step count, averaged over ranks."""
        policy = self.policy
        # Zeros, not None: ranks must agree on which gradients exist.
        gradients = [torch.zeros_like(weight) for weight in self.weights]
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        totals = torch.zeros(len(STATISTICS) + 1, device=policy.device)
        for mask, steps in self._objectives(observations, columns, chosen, noise):
            # Indexing by the mask would wait for the GPU.
            sums = steps.where(mask[..., None], 0).sum(dim=(0, 1))
            (sums[0] + self.params.kl_coef * sums[1]).backward()
            totals += torch.cat([sums.detach(), mask.sum()[None]])
        average([totals, *gradients])
        # From a sum over steps to a mean, and down to the largest norm, in one pass.
        norm = torch.nn.utils.get_total_norm(gradients) / totals[-1]
        torch._foreach_mul_(gradients, (self.params.max_grad_norm / (norm + 1e-6)).clamp(max=1) / totals[-1])
        return totals
