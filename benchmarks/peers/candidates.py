"""A table's configs, as a tuner that proposes points needs them."""

import numpy as np
from curves import scores

from seedrace.race.features import features


class Candidates:
    def __init__(self, runs: int, returns: np.ndarray, params: list[dict]) -> None:
        positions = {feature.key: feature.position for feature in features(params)}
        self.keys = sorted(positions)
        self.positions = np.column_stack([positions[key] for key in self.keys])
        self.curves, self.length = returns[:, 0], returns.shape[2]
        self.untried = list(range(len(params)))
        self.trained = np.zeros(len(params), int)
        """Reports, by config. A config that is promoted goes on from there, as from a checkpoint."""
        self._allowed = runs * self.length
        self._taken: dict[tuple, int] = {}

    def point(self, config: int) -> dict[str, float]:
        return dict(zip(self.keys, self.positions[config].tolist(), strict=True))

    def take(self, point: dict) -> int:
        """The nearest config that has not been tried."""
        gaps = np.linalg.norm(self.positions[self.untried] - [point[key] for key in self.keys], axis=1)
        config = self.untried.pop(gaps.argmin())
        self._taken[self._name(point)] = self._taken[self._name(self.point(config))] = config
        return config

    def config_at(self, point: dict) -> int:
        """A point that is proposed again, for a longer run, is the same config."""
        name = self._name(point)
        return self._taken[name] if name in self._taken else self.take(point)

    def affords(self, config: int, reports: int) -> bool:
        return bool(self.untried) and self.trained.sum() + reports - self.trained[config] <= self._allowed

    def train(self, config: int, reports: int) -> float:
        """Its score after that many reports, as the race would give it."""
        self.trained[config] = max(self.trained[config], reports)
        return float(scores(self.curves[config, :reports]))

    def outcome(self) -> tuple[int, float]:
        """(the best of the configs that trained longest, the full runs used)."""
        reports = self.trained.max()
        longest = np.flatnonzero(self.trained == reports)
        pick = longest[scores(self.curves[longest, :reports]).argmax()]
        return int(pick), self.trained.sum() / self.length

    def _name(self, point: dict) -> tuple:
        return tuple(round(float(point[key]), 6) for key in self.keys)
