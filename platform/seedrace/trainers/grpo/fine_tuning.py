"""The noise and the learning rate of a run that fine-tunes, where its params leave them unset.

No constant suits every start: a small MLP learns at a hundred times the rate that a LeRobot ACT survives,
and a unit of action may be a metre or a millimetre. So both are measured on the policy itself.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from seedrace.trainers import parallel
from seedrace.trainers.grpo.collector import Collector, Episode, Start, outcomes_of
from seedrace.trainers.grpo.groups import rewards_of
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.seeding import training_seeds

NOISE_SHARE = 0.4
"""Of an action's spread."""
MOST_TRIES = 6
"""Of a noise, each a third lower than the last. One costs as many episodes as an iteration."""
MIN_SPREAD = 1e-3
"""In scaled actions. A policy that does the same everywhere must still explore."""

UPDATE_KL = 0.1
"""How far an update should move the policy, for each executed step."""
ENOUGH_EPISODES = 64
"""An update from fewer is more of a guess, so it moves the policy less, in proportion."""
LOWEST_RATE = 1e-7
HIGHEST_RATE = 1e-3
MOST_GROWTH = 10.0


def find_noise(collector: Collector, episodes: int, seed: int) -> np.ndarray:
    """A share of each action's spread, lowered until the policy can bear it. The same on every rank."""
    rng = np.random.default_rng(seed)
    starts = [Start(each) for each in training_seeds(rng, episodes)]
    plain = collector.play(starts)
    noise = NOISE_SHARE * spread_of(plain)
    for _ in range(MOST_TRIES):
        if is_bearable(_returns(plain), _returns(collector.play(starts, noise, rng))):
            break
        noise = noise * 2 / 3
    return parallel.gather(noise)[0]


def spread_of(episodes: Sequence[Episode]) -> np.ndarray:
    """The deviation of each scaled action over all executed steps, and at least half of their median.

    The KL divergence is measured in units of noise. With no floor, an action that the policy holds still
    would make up nearly all of it, and so keep the others from learning.
    """
    actions = np.concatenate([episode.decisions.means[episode.decisions.mask] for episode in episodes])
    spread = actions.std(axis=0)
    return spread.clip(max(np.median(spread) / 2, MIN_SPREAD))


def is_bearable(plain: np.ndarray, noisy: np.ndarray) -> bool:
    """Whether the best noisy episodes still reach the mean return of those without noise."""
    return bool(noisy.mean() + 2 * noisy.std() >= plain.mean())


def _returns(episodes: Sequence[Episode]) -> np.ndarray:
    return rewards_of(outcomes_of(episodes))


def wanted_kl(params: GrpoParams) -> float:
    return UPDATE_KL * min(params.groups * params.group_size / ENOUGH_EPISODES, 1)


def next_rate(rate: float, moved: float, wanted: float) -> float:
    """From the KL divergence by which an update `moved` the policy, which grows as the rate squared."""
    factor = math.sqrt(wanted / moved) if moved else MOST_GROWTH
    return min(max(rate * min(factor, MOST_GROWTH), LOWEST_RATE), HIGHEST_RATE)


def notes(params: GrpoParams) -> Iterator[str]:
    if params.fixed_noise is None:
        yield (
            f"`noise` is unset, so each action gets {NOISE_SHARE} of its spread under the starting policy. "
            "That is lowered by a third while it lowers the mean return by more than two deviations."
        )
    if params.fixed_rate is None:
        yield (
            f"`learning_rate` is unset, so it starts at {LOWEST_RATE:g} and adapts, up to {HIGHEST_RATE:g}, "
            f"so that an update moves the policy by a KL divergence of {wanted_kl(params):.2g}."
            + (" It falls to 0 over the run." if params.lowers_rate else "")
        )
