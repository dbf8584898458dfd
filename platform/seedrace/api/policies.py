"""Using what a sweep trained: evaluating, filming and exporting a checkpoint. None of it needs Ray."""

import inspect
import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seedrace.errors import InputError, SeedraceError, suggest
from seedrace.race.scores import mean
from seedrace.race.verdict import interval
from seedrace.record import checkpoints
from seedrace.record.state import SweepRecord, key_of
from seedrace.record.store import Store
from seedrace.results.model import ConfigResult, RunResult
from seedrace.results.summary import summarise
from seedrace.spec.sweep import Sweep
from seedrace.spec.writing import to_yaml
from seedrace.trainers.interface import RunContext
from seedrace.trainers.registry import find_trainer, typed_params
from seedrace.trainers.run import clean_metrics

EXPORT_FORMAT = 1


class Choice:
    """A config of a sweep and some of its runs: those that `wanted` names, or else the leader's."""

    def __init__(self, store: Store, wanted: str | None) -> None:
        self.store, self.record = store, SweepRecord.read(store)
        result = summarise(self.record, store)
        if (wanted := wanted or result.leader) is None:
            raise InputError(f"No run of {store} has finished, so it has no leader. Name a run with --run.")
        choices: dict[str, tuple[ConfigResult, list[RunResult]]] = {}
        for config in result.configs:
            choices[config.id] = config, result.best_runs(config.id) if config.id == wanted else []
            choices |= {run.id: (config, [run] if run.checkpoint else []) for run in config.runs}
        if wanted not in choices:
            raise InputError(f"There is no run or config '{wanted}' in {store}. {suggest(wanted, choices)}")
        self.config, self.runs = choices[wanted]
        """Best first."""
        if not self.runs:
            raise InputError(f"{wanted} has no checkpoint. Choose another with --run.")

    @property
    def trainer_class(self) -> Any:
        return find_trainer(self.record.sweep.trainer, Path(self.record.header.base))

    def long_run(self, iterations: int | None = None) -> Sweep:
        """The config alone, on one seed that the sweep has not used."""
        sweep = self.record.sweep
        kept = sweep.model_dump(
            include={"trainer", "metric", "mode", "resources", "checkpoint_every", "retries"}
        )
        return Sweep(
            **kept,
            name=f"{sweep.name[:190]}-{self.config.id}",
            iterations=iterations or sweep.iterations,
            params=sweep.params | self.config.params,
            seeds=[1 + max(run.seed for config in self.record.race.configs for run in config.all_runs)],
            asha=False,
        )

    @contextmanager
    def trainer(self, run: RunResult, method: str, device: str) -> Iterator[Any]:
        """With `run`'s checkpoint loaded, for a call to `method`."""
        record, trainer_class = self.record, self.trainer_class
        if not hasattr(trainer_class, method):
            raise InputError(
                f"The trainer {record.sweep.trainer} has no {method}(), which this command calls."
            )
        raced = next(each for key in record.logs if record.run_id(each := record.race.run(*key)) == run.id)
        saved = record.logs[key_of(raced)].checkpoints[-1]
        with checkpoints.opened(self.store, saved.path) as folder, tempfile.TemporaryDirectory() as scratch:
            if folder is None:
                raise SeedraceError(f"The checkpoint {run.checkpoint} is damaged. Choose another with --run.")
            context = RunContext(
                seed=raced.seed,
                iterations=record.sweep.iterations,
                folder=Path(scratch),
                device=device,
                base=Path(record.header.base),
            )
            trainer = trainer_class(
                typed_params(trainer_class, record.sweep.params_at(self.config.params)), context
            )
            try:
                trainer.load(folder)
                yield trainer
            finally:
                if hasattr(trainer, "close"):
                    trainer.close()


def evaluate(choice: Choice, sets: int, device: str) -> dict[str, Any]:
    """Each run on `sets` sets of episodes that played no part in the race."""
    per_run = {}
    for run in choice.runs:
        with choice.trainer(run, "evaluate", device) as trainer:
            seeded = "seed" in inspect.signature(trainer.evaluate).parameters
            calls = [trainer.evaluate(seed=k) for k in range(1, sets + 1)] if seeded else [trainer.evaluate()]
        per_run[run.id] = [clean_metrics(call).values for call in calls]
    means = {run_id: _means(results) for run_id, results in per_run.items()}
    # Seeds differ more than episodes do, so the interval is over seeds wherever there are several.
    samples = list(means.values()) if len(means) > 1 else next(iter(per_run.values()))
    metrics = {
        name: {"mean": value, "interval": interval([sample[name] for sample in samples])}
        for name, value in _means(samples).items()
    }
    metric = choice.record.metric
    return {
        "config": choice.config.id,
        "params": choice.config.params,
        "metric": metric if metric in metrics else next(iter(metrics), None),
        "metrics": metrics,
        "interval_over": "training seeds" if len(means) > 1 else "evaluation seeds",
        "evaluation_seeds": list(range(1, sets + 1)) if seeded else [],
        "runs": [{"id": run_id, "metrics": values} for run_id, values in means.items()],
        "warnings": [] if seeded else ["evaluate() takes no seed, so these episodes may not be fresh."],
    }


def _means(samples: list[dict[str, float]]) -> dict[str, float]:
    usable = [name for name in samples[0] if all(math.isfinite(each.get(name, math.nan)) for each in samples)]
    return {name: mean([sample[name] for sample in samples]) for name in usable}


def play(choice: Choice, seed: int, video: Path) -> None:
    from seedrace.envs.video import write_video

    with choice.trainer(choice.runs[0], "play", "cpu") as trainer:
        clip = trainer.play(seed=seed)
        write_video(clip.frames, clip.fps, video)


def play_rollout(file: Path, episode: int, video: Path) -> None:
    from seedrace.envs.video import write_video
    from seedrace.trainers.grpo.resimulate import clip_of_rollout

    clip = clip_of_rollout(file, episode)
    write_video(clip.frames, clip.fps, video)


def export(choice: Choice, folder: Path) -> dict[str, Any]:
    """Write the best run's policy, with `policy.json` to describe it and `sweep.yaml` to train it again."""
    run, record = choice.runs[0], choice.record
    present = {file.name for file in folder.iterdir()} if folder.exists() else set()
    if present and not present >= {"policy.json", "sweep.yaml"}:
        raise InputError(f"{folder} holds other files. Give --to a new folder.")
    # A policy that fails its trainer's check must not replace an earlier export.
    with choice.trainer(run, "export", "cpu") as trainer, tempfile.TemporaryDirectory() as staged:
        written = Path(staged, "export")
        written.mkdir()
        layout = trainer.export(written)
        shutil.copytree(written, folder, dirs_exist_ok=True)
    (folder / "sweep.yaml").write_text(to_yaml(choice.long_run(), brief=True), encoding="utf-8")
    description = {
        "format": EXPORT_FORMAT,
        "sweep": record.sweep.name,
        "trainer": record.sweep.trainer,
        "run": run.id,
        "iterations": run.iterations,
        "metric": record.metric,
        "score": run.score,
        "params": record.sweep.params | choice.config.params,
        "layout": layout if isinstance(layout, dict) else None,
        "versions": record.header.versions,
    }
    (folder / "policy.json").write_text(json.dumps(description, indent=1))
    return description
