"""What a trainer is, and what it is given. docs/your-own-trainer.md is the guide."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from seedrace.errors import SeedraceError

Mode = Literal["max", "min"]


class Trainer(Protocol):
    """One run's learner: `Trainer(params, run)`, then `step()` once per iteration.

    `params` is a nested dict, or an instance of the class's pydantic `Params` model if it has one.

    Optional class attributes:
      `metric`, `mode`   what to rank on when the sweep file does not say
      `uses_gpu`         true: take a GPU when the sweep file asks for none and the cluster has one
      `own_process`      true: it trains in a child process or without torch, so the worker starts no CUDA
      `fixed_length`     true: iterations slice a run of fixed length, so `--from` needs the same count
      `plan(sweep)`      a classmethod from `SweepInfo` to `Plan`, called before anything trains

    Optional on an instance:
      `evaluate(seed=0)` noise-free metrics. Each `seed` names its own fixed set of held-out episodes, and
                         0 is the set used while training. It does not disturb training.
      `export(folder)`   writes the policy; may return a JSON-ready description of its inputs and outputs
      `play(seed=0)`     a `Clip` of the policy
      `load_policy(folder)` a cheaper `load`, used before `evaluate`, `play` and `export`
      `reseed(seed)`     called after `load` on a clone, if `load` restores random state
      `close()`          frees what the worker's next run needs
      `reusable`         false: the next run needs a fresh process

    With several workers every rank steps, saves and loads, each in a folder of its own, inside a live
    `torch.distributed` group. Rank 0's metrics are recorded. Its checkpoint loads on any rank at any size.
    """

    def step(self) -> Mapping[str, float]: ...

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


class Provisional(float):
    """A metric value that is an artefact of starting up: logged and plotted, but left out of scores."""


class Interrupted(Exception):
    """Raised by a `step` that gives up its iteration because `run.ending` is set."""


class Killed(SeedraceError):
    """A process that trains for the run was ended from outside, which says nothing about its config."""


class CannotResume(SeedraceError):
    """No run of the sweep can go on from a checkpoint until the user mends something."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    iteration: int
    """How many had been done when it was saved."""


@dataclass(frozen=True)
class Notice:
    """Something a run says besides its metrics."""

    kind: Literal["status", "warning", "mark"]
    text: str
    metrics: tuple[str, ...] = ()


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seedrace"


def _locate(path: str | Path, base: Path) -> Path:
    given = Path(path).expanduser()
    return (base / given if (base / given).exists() else given).absolute()


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """The `run` argument of a trainer."""

    seed: int
    """The same on every rank: derive a rank's own data from `(seed, rank)`."""
    iterations: int
    """The length of a full run."""
    folder: Path
    """A local folder for the run's own files, such as rollouts. They are kept with the sweep."""
    until: int | None = None
    """The iteration at which the run first stops after it is built: a rung where it waits, or the end."""
    resume_from: Checkpoint | None = None
    """None at a run's beginning. A class is also given the folder by a call to `load`."""
    device: str = "cpu"
    """`cpu` or `cuda:N`."""
    rank: int = 0
    """This worker's index, from 0."""
    world_size: int = 1
    """How many workers train the run."""
    cpus: int = 1
    """How many threads the run may keep busy."""
    cache: Path = field(default_factory=default_cache)
    """Shared by every run on this machine, for work worth doing once. It may not exist yet."""
    base: Path = Path()
    """The sweep file's folder."""
    purpose: Literal["train", "evaluate", "play", "export"] = "train"
    """What the trainer is built for. Unless it is "train", `step` is never called."""
    ending: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set when the run is dropped or the sweep stops. A run that cannot pause may raise `Interrupted`."""
    listener: Callable[[Notice], None] = field(default=lambda notice: None, repr=False)

    def locate(self, path: str | Path) -> Path:
        """A path from the params: beside the sweep file if it is there, else in the working directory."""
        return _locate(path, self.base)

    def status(self, text: str) -> None:
        """Say what a long wait is for. It shows until the next iteration ends."""
        self.listener(Notice("status", text))

    def warn(self, text: str) -> None:
        """Add to the sweep's warnings. The same text from many runs shows once."""
        self.listener(Notice("warning", text))

    def mark(self, text: str, metrics: Iterable[str] = ()) -> None:
        """Mark the current iteration on the curves, as the one where `metrics` (globs) change scale."""
        self.listener(Notice("mark", text, tuple(metrics)))


@dataclass(frozen=True, kw_only=True)
class SweepInfo:
    """The argument of a trainer's `plan`."""

    configs: Sequence[Any]
    """Every config's params, each as the constructor would get them."""
    iterations: int
    """The length of a full run."""
    searched: frozenset[str] = frozenset()
    """The dotted keys under `search`."""
    metric: str | None = None
    """As the sweep file gives it."""
    rungs: tuple[int, ...] = ()
    """In iterations."""
    workers: int = 1
    """For each run."""
    starting: bool = False
    """True in `run`, where a missing input is an error; false in `check`, where it is a warning."""
    base: Path = Path()
    """The sweep file's folder."""

    def locate(self, path: str | Path) -> Path:
        """As `RunContext.locate`."""
        return _locate(path, self.base)


@dataclass(kw_only=True)
class Plan:
    """What a trainer has to say about a sweep. To refuse one, `plan` raises `ParamError`."""

    metric: str | None = None
    """With `mode`: the default for these params, where the class attributes cannot know it."""
    mode: Mode | None = None
    """Whether a higher or a lower `metric` is better."""
    params: dict[str, Any] = field(default_factory=dict)
    """Dotted keys to add to the fixed params. A key that the sweep file sets is left as it is."""
    warnings: list[str] = field(default_factory=list)
    """What the user should look into. The sweep still starts."""
    notes: list[str] = field(default_factory=list)
    """Choices made for the user, which need no action."""
    estimate: dict[str, Any] = field(default_factory=dict)
    """JSON-ready sizes for `check`. A key that ends in `_bytes` is printed in GiB or MiB."""
    may_need_gpu: bool = False
    """Where the cluster has a GPU, a new sweep must then say whether its runs take one."""


@dataclass(frozen=True)
class Clip:
    frames: Iterable[Any]
    """uint8 arrays [height, width, 3]."""
    fps: float
    """Frames a second."""
