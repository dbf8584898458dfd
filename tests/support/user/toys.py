"""Trainers that cost nothing and misbehave on request. Workers import this module by name."""

import json
import os
import random
import signal
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel


class Toy:
    """Its score climbs to `quality`, plus noise that depends only on the seed and the iteration."""

    metric, mode = "score", "max"

    class Params(BaseModel):
        quality: float = 1
        noise: float = 0.01
        sleep: float = 0
        fault: (
            Literal["raise", "raise_once", "oom", "nan", "hang", "die", "die_once", "sigterm_once"] | None
        ) = None
        fault_at: int = 2
        fault_seeds: list[int] | None = None
        trace: Path | None = None
        """A file that gets a JSON line for every iteration."""
        gate: Path | None = None
        """Iterations past `gate_at` crawl until this file exists."""
        gate_at: int = 3
        ballast: int = 0
        note: str = ""

    def __init__(self, params, run):
        self.params, self.run, self.iteration = params, run, 0

    def step(self):
        self.iteration += 1
        params, began = self.params, time.time()
        gated = params.gate and self.iteration > params.gate_at and not params.gate.exists()
        time.sleep(0.3 if gated else params.sleep)
        if params.trace:
            line = {
                "quality": params.quality,
                "seed": self.run.seed,
                "iteration": self.iteration,
                "pid": os.getpid(),
            }
            line |= {"began": began, "ended": time.time(), "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}
            with params.trace.open("a") as file:
                print(json.dumps(line | {"rank": self.run.rank}), file=file)
        score = self._score()
        if self.iteration == params.fault_at and self.run.seed in (params.fault_seeds or [self.run.seed]):
            score = self._misbehave(score)
        return {"score": score, "iteration": self.iteration}

    def _score(self):
        noise = random.Random(f"{self.params.quality} {self.run.seed} {self.iteration}").gauss(
            0, self.params.noise
        )
        return self.params.quality * self.iteration / self.run.iterations + noise

    def _misbehave(self, score):
        died, raised = self.run.folder / "died", Path(f"{self.params.trace}-raised-{self.run.rank}")
        match self.params.fault:
            case "raise" | "raise_once" if self.params.fault == "raise" or not raised.exists():
                if self.params.fault == "raise_once":
                    raised.touch()
                raise ValueError("the robot fell over")
            case "oom":
                return bytearray(1 << 50)
            case "nan":
                return float("nan")
            case "hang":
                self._fork()
                return sum(range(1 << 60))  # In C, holding the GIL.
            case "die" | "die_once" if self.params.fault == "die" or not died.exists():
                died.touch()
                self._fork()
                os.kill(os.getpid(), signal.SIGKILL)
            case "sigterm_once" if not died.exists():
                died.touch()
                signal.raise_signal(signal.SIGTERM)
        return score

    def _fork(self):
        """As a process pool does. The child holds the worker's sockets, and its id is noted in a file."""
        if child := os.fork():
            (self.run.folder / f"child-{child}").touch()
        else:
            time.sleep(3600)

    def save(self, folder):
        (folder / "state.json").write_text(json.dumps(self.iteration))
        (folder / "ballast").write_bytes(bytes(self.params.ballast))

    def load(self, folder):
        self.iteration = json.loads((folder / "state.json").read_text())

    def evaluate(self, seed=0):
        return {"score": self._score() + seed}

    def export(self, folder):
        (folder / "policy.txt").write_text(str(self.iteration))
        return {"inputs": {"observation": ["batch", 3]}}


class OnDeclaredGpu(Toy):
    """It computes nothing on its device, so it can take a GPU that Ray only declares."""

    own_process = True


class Recorded(Toy):
    """Plays back `returns[config][seed][report]` from a JSON file."""

    class Params(BaseModel):
        returns: Path
        config: int

    def step(self):
        self.iteration += 1
        return {"score": self._score()}

    def _score(self):
        return json.loads(self.params.returns.read_text())[self.params.config][self.run.seed][
            self.iteration - 1
        ]

    def save(self, folder):
        (folder / "state.json").write_text(json.dumps(self.iteration))


class Untidy(Toy):
    """Reports what MLflow would refuse, and what it sees of its surroundings."""

    def step(self):
        import numpy as np

        self.run.status("thinking")
        print("noise from the trainer")
        (self.run.folder / "seen.json").write_text(
            json.dumps({"cwd": str(Path.cwd()), "environment": dict(os.environ)})
        )
        odd = {"r[0]": np.float32(0.5), "/a//b": 1, "text": "hello", "loss": float("nan")}
        return super().step() | odd


class Parallel(OnDeclaredGpu):
    """Each rank pulls one shared weight towards its own rank. Their mean is what both must hold."""

    def __init__(self, params, run):
        import torch

        super().__init__(params, run)
        self.weight = torch.zeros(1)

    def step(self):
        from seedrace.trainers.parallel import average

        metrics = super().step()
        self.weight += self.run.rank
        average([self.weight])
        return metrics | {"weight": self.weight}

    def save(self, folder):
        from seedrace.trainers.parallel import gather

        assert len(gather(None)) == self.run.world_size  # A collective, as FSDP needs in a save.
        super().save(folder)
        (folder / "weight.json").write_text(json.dumps(self.weight.item()))

    def load(self, folder):
        super().load(folder)
        self.weight += json.loads((folder / "weight.json").read_text())


class Greedy(Toy):
    """With a `ballast`, it takes up to that many bytes of memory."""

    def step(self):
        held = []
        while len(held) << 28 < self.params.ballast:
            held.append(b"x" * (1 << 28))
            time.sleep(0.05)
        return super().step()
