"""The update: a clipped surrogate on per-step ratios, with a KL penalty towards the starting policy."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from seedrace.trainers.grpo.collector import Decisions, Episode
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy
from seedrace.trainers.parallel import average

STATISTICS = ("train/policy_loss", "train/kl", "train/clip_fraction", "train/ratio")


def objective(
    mean: Tensor,
    old_mean: Tensor,
    reference_mean: Tensor,
    sampled: Tensor,
    advantage: Tensor,
    params: GrpoParams,
) -> Tensor:
    """`STATISTICS` for each step [decision, step, 4], from actions [decision, step, action].

    The policies are Gaussians of one fixed deviation, so log-probabilities and KL are squared distances.
    """

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return (a - b).square().sum(dim=-1) / (2 * params.noise**2)

    # The cap only keeps exp finite: an infinite ratio has a NaN gradient even where it is clipped.
    ratio = (distance(sampled, old_mean) - distance(sampled, mean)).clamp(max=20).exp()
    clipped = ratio.clamp(1 - params.clip_low, 1 + params.clip_high)
    loss = -torch.minimum(ratio * advantage[:, None], clipped * advantage[:, None])
    return torch.stack([loss, distance(mean, reference_mean), (ratio != clipped).float(), ratio], dim=-1)


class Learner:
    """Every rank makes the same collective calls, whether or not it has anything to learn from."""

    def __init__(self, policy: Policy, params: GrpoParams) -> None:
        self.policy, self.params = policy, params
        self.reference = copy.deepcopy(policy).requires_grad_(False)
        self.weights = [parameter for parameter in policy.parameters() if parameter.requires_grad]
        self.optimiser = torch.optim.Adam(self.weights, params.learning_rate, fused=True)

    def update(
        self, episodes: Sequence[Episode], advantages: np.ndarray, rate: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Means over the executed steps of all ranks. Empty if no rank had any."""
        params = self.params
        self.optimiser.param_groups[0]["lr"] = rate
        samples = self._samples(episodes, advantages) if episodes else []
        count = len(samples[0]) if samples else 0
        totals = torch.zeros(len(STATISTICS) + 1, device=self.policy.device)
        for _ in range(params.epochs):
            for chosen in np.array_split(rng.permutation(count), params.minibatches):
                totals += self._descend([column[chosen] for column in samples] if len(chosen) else None)
        *sums, steps = totals.tolist()
        return {name: total / steps for name, total in zip(STATISTICS, sums, strict=True)} if steps else {}

    @torch.no_grad()
    def _samples(self, episodes: Sequence[Episode], advantages: np.ndarray) -> list[Tensor]:
        decisions = Decisions.join([episode.decisions for episode in episodes])
        repeated = np.repeat(advantages, [len(episode.decisions.mask) for episode in episodes]).astype("f")
        columns = [torch.from_numpy(column).to(self.policy.device) for column in (*decisions, repeated)]
        return [*columns, self.reference.mean(columns[0])[:, : self.params.executed]]

    def _descend(self, minibatch: list[Tensor] | None) -> Tensor:
        """One gradient step. Returns the sums of `STATISTICS` and the step count, averaged over ranks."""
        # Zeros, not None: ranks must agree on which gradients exist.
        gradients = [torch.zeros_like(weight) for weight in self.weights]
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        totals = torch.zeros(len(STATISTICS) + 1, device=self.policy.device)
        if minibatch:
            observations, old_mean, sampled, mask, advantage, reference_mean = minibatch
            mean = self.policy.mean(observations)[:, : self.params.executed]
            sums = objective(mean, old_mean, reference_mean, sampled, advantage, self.params)[mask].sum(dim=0)
            (sums[0] + self.params.kl_coef * sums[1]).backward()
            totals = torch.cat([sums.detach(), mask.sum()[None]])
        average([totals, *gradients])
        if steps := totals[-1].item():
            for gradient in gradients:
                gradient /= steps
            torch.nn.utils.clip_grad_norm_(self.weights, self.params.max_grad_norm)
            self.optimiser.step()
        return totals
