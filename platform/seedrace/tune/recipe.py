"""From a Ray config to a trainer, and its state to and from one of Ray's own checkpoints."""

import json
import logging
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seedrace.config.keys import leaves, nest, overlap
from seedrace.config.validation_errors import first_problem
from seedrace.errors import InputError, ParamError, refuse_newer_format
from seedrace.storage.checkpoints import rank_path
from seedrace.trainers.info import describe
from seedrace.trainers.interface import Checkpoint, Notice, RunContext, SweepInfo
from seedrace.trainers.registry import find_trainer, typed_params
from seedrace.trainers.run import TrainerRun

FORMAT = 1
PROGRESS_FILE = "seedrace-run.json"

_log = logging.getLogger("seedrace")


@dataclass(frozen=True)
class Recipe:
    """The arguments of `trainable` and `train_loop`."""

    trainer: Any
    iterations: int
    params: dict[str, Any]
    """By dotted key."""
    base: Path

    @classmethod
    def of(cls, trainer: Any, iterations: int, params: Mapping[str, Any] | None) -> "Recipe":
        if isinstance(iterations, bool) or not hasattr(iterations, "__index__") or iterations < 1:
            raise InputError(f"iterations is the length of a run: a whole number from 1, not {iterations!r}.")
        find_trainer(trainer, Path.cwd())
        return cls(trainer, int(iterations), dict(leaves(params or {})), Path.cwd())

    def build(
        self, config: Mapping[str, Any], owner: str, checkpoint: Path | None = None, **place: Any
    ) -> TrainerRun:
        """`place` has fields of RunContext. A checkpoint of another `owner` makes this run its clone."""
        trainer_class, given = find_trainer(self.trainer, self.base), dict(config)
        seed = int(given.pop("seed", 0))
        context = RunContext(seed=seed, iterations=self.iterations, base=self.base, listener=_say, **place)
        params = self._planned(trainer_class, dict(leaves(given)), context.world_size)
        progress = _read_progress(checkpoint) if checkpoint else None
        if not checkpoint or not progress or not progress["iteration"]:
            return TrainerRun(trainer_class, params, context)

        # PBT copies the parent's config, and with it the seed.
        clone = progress["owner"] != owner
        seed = (
            zlib.crc32(f"{seed} {owner} {progress['iteration']}".encode()) >> 2 if clone else progress["seed"]
        )
        own = Path(rank_path(str(checkpoint), context.rank))
        saved = Checkpoint(own if own.is_dir() else checkpoint, progress["iteration"])
        run = TrainerRun(trainer_class, params, replace(context, seed=seed, resume_from=saved))
        run.load(saved.folder, saved.iteration, clone=clone)
        return run

    def _planned(self, trainer_class: Any, config: dict[str, Any], workers: int) -> dict[str, Any]:
        """The nested params, with what the trainer's `plan` adds for keys that a config sets."""
        params = _merged(self.params, config)
        try:
            typed = typed_params(trainer_class, nest(params))
        except ValidationError as error:
            raise ParamError(*first_problem(error, trainer_class.Params)) from None
        info = SweepInfo(
            configs=[typed],
            iterations=self.iterations,
            searched=frozenset(config),
            workers=workers,
            starting=True,
            base=self.base,
        )
        plan = describe(trainer_class).plan(info)
        for text in plan.warnings:
            _log.warning(text)
        return nest(_merged(plan.params, params))


def save(run: TrainerRun, owner: str, checkpoint: Path) -> None:
    """A trainer that saves nothing starts again when it is restored."""
    folder = Path(rank_path(str(checkpoint), run.context.rank))
    folder.mkdir(parents=True, exist_ok=True)
    run.save(folder)
    if run.context.rank == 0:
        iteration = run.iteration if any(folder.iterdir()) else 0
        progress = {"format": FORMAT, "iteration": iteration, "seed": run.context.seed, "owner": owner}
        (folder / PROGRESS_FILE).write_text(json.dumps(progress))


def _read_progress(checkpoint: Path) -> dict[str, Any]:
    progress: dict[str, Any] = json.loads((checkpoint / PROGRESS_FILE).read_text())
    refuse_newer_format(checkpoint, progress["format"], FORMAT)
    if not progress["iteration"]:
        _log.warning("The trainer saved nothing in %s, so its run starts again.", checkpoint)
    return progress


def _merged(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in defaults.items() if not any(overlap(key, other) for other in given)}
    return kept | dict(given)


def _say(notice: Notice) -> None:
    _log.log(logging.WARNING if notice.kind == "warning" else logging.INFO, notice.text)
