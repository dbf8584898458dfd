"""The branch bank: starts in the middle of failed episodes, where the policy has most to learn."""

from collections.abc import Mapping, Sequence

import numpy as np

from seedrace.trainers.grpo.collector import Episode, Start
from seedrace.trainers.grpo.groups import is_mixed, rewards_of
from seedrace.trainers.grpo.params import Bank


class BranchBank:
    def __init__(self, params: Bank) -> None:
        self.params = params
        self.starts: dict[int, Start] = {}
        """By index, oldest first."""
        self.added = 0

    def draw(self, groups: int, rng: np.random.Generator) -> list[Start]:
        """The bank's share of `groups` starts, or as many as it holds."""
        held = list(self.starts.values())
        count = min(round(self.params.share * groups), len(held))
        return [held[index] for index in rng.choice(len(held), count, replace=False)]

    def refresh(
        self, groups: Sequence[Sequence[Episode]], by_success: bool, rng: np.random.Generator
    ) -> None:
        """Each fresh group adds a start from one of its failures. A branch stays while it is in doubt.

        Where the environment reports no success, a failure is an episode below its group's mean.
        """
        for group in groups:
            outcomes = [episode.outcome for episode in group]
            rewards = rewards_of(outcomes)
            failed = [not outcome.success for outcome in outcomes] if by_success else rewards < rewards.mean()
            if (index := group[0].start.bank_index) is None:
                failures = [
                    group[i] for i in np.flatnonzero(failed).tolist() if outcomes[i].end != "unhealthy"
                ]
                if failures:
                    self._add(failures[rng.integers(len(failures))], rng)
            elif not (is_mixed(outcomes) if by_success else any(failed)):
                del self.starts[index]
        self.starts = dict(list(self.starts.items())[-self.params.size :])

    def _add(self, episode: Episode, rng: np.random.Generator) -> None:
        decisions, execute = episode.decisions.mask.shape
        latest = min(int(self.params.latest * decisions), decisions - 1)
        if latest < 1:
            return
        at = int(rng.integers(1, latest + 1))
        snapshot = episode.snapshots[at].copy() if episode.snapshots else None
        self.starts[self.added] = Start(
            episode.start.seed, episode.actions[: at * execute], snapshot, self.added
        )
        self.added += 1

    def state_dict(self) -> dict[str, np.ndarray]:
        listed = [(index, start.seed) for index, start in self.starts.items()]
        state = {"added": np.array([self.added]), "starts": np.array(listed, np.int64)}
        for index, start in self.starts.items():
            state[f"prefix.{index}"] = start.prefix
            if start.snapshot is not None:
                state[f"snapshot.{index}"] = start.snapshot
        return state

    def load_state_dict(self, state: Mapping[str, np.ndarray], max_steps: int) -> None:
        """Leaves out the starts that lie beyond `max_steps`, which a clone may have lowered."""
        self.added = int(state["added"][0])
        self.starts = {
            index: Start(seed, state[f"prefix.{index}"], state.get(f"snapshot.{index}"), index)
            for index, seed in state["starts"].tolist()
            if len(state[f"prefix.{index}"]) < max_steps
        }
