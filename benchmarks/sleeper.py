"""A trainer whose only work is to sleep, so that all else is overhead."""

import time
from pathlib import Path
from typing import Any

METRICS = 20


class Sleeper:
    metric, mode = "metric0", "max"

    def __init__(self, params: dict[str, Any], run: Any) -> None:
        self.params, self.seed, self.iteration = params, run.seed, 0

    def step(self) -> dict[str, float]:
        time.sleep(self.params.get("sleep", 0.05))
        self.iteration += 1
        value = self.params["quality"] + min(self.iteration, 3) + self.seed / 10
        return {f"metric{index}": value + index for index in range(METRICS)}

    def save(self, folder: Path) -> None:
        (folder / "iteration").write_text(str(self.iteration))

    def load(self, folder: Path) -> None:
        self.iteration = int((folder / "iteration").read_text())
