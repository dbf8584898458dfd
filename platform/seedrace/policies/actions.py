"""Using what a sweep trained: evaluating, filming and exporting a checkpoint. None of it needs Ray."""

import inspect
import json
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from seedrace.config.writing import to_yaml
from seedrace.errors import InputError
from seedrace.fingerprint import copies
from seedrace.fingerprint.code import Code, Fingerprint
from seedrace.policies.choice import Choice, files_path
from seedrace.policies.export_folder import DESCRIPTIONS, check_folder, move_in
from seedrace.policies.refining import refined
from seedrace.race.scores import mean
from seedrace.race.verdict import interval
from seedrace.results.formatting import listing, params_text
from seedrace.results.model import RunResult
from seedrace.scratch import scratch_folder
from seedrace.storage import checkpoints
from seedrace.storage.runfiles import FILES
from seedrace.storage.secret_files import find_secrets, remove_secrets, take_note
from seedrace.trainers.command.copies import remove_unchanged_copies
from seedrace.trainers.command.logs import OURS
from seedrace.trainers.command.template import with_stated_switches
from seedrace.trainers.function import MARK_FILE
from seedrace.trainers.interface import Notice
from seedrace.trainers.run import clean_metrics

EXPORT_FORMAT = 1


def refuse_edited_code(choice: Choice) -> None:
    """A checkpoint in other code is another policy, so its figures would not be the sweep's."""
    record, stored = choice.record, Fingerprint.read(choice.store)
    if stored is None or record.sweep.command or not choice.has_checkpoints:
        return  # No trainer is built.
    code = Code.of(record.sweep, record.header.configs, Path(record.header.base))
    # Data that only training reads may be missing on this machine.
    edited = [name for name in code.edited_since(stored) if name in code.digests or name.endswith(".py")]
    if edited:
        raise InputError(
            f"{listing(edited)} changed since the sweep trained, so its checkpoints may now act differently. "
            f"Undo the edit: the code as it was is in {choice.store.address(copies.FOLDER)}. If the edit "
            "leaves the policy as it was, such as a new export(), add --same-code."
        )


def evaluate(choice: Choice, sets: int, device: str) -> dict[str, Any]:
    """Each run on `sets` sets of episodes that played no part in the race.

    With `across`, each task has figures of its own, named as in `return (env=Hopper-v5)`.
    """
    by_task: dict[str, list[list[dict[str, float]]]] = {}
    runs = []
    for run in choice.runs:
        with choice.trainer(run, "evaluate", device) as trainer:
            seeded = "seed" in inspect.signature(trainer.evaluate).parameters
            calls = [trainer.evaluate(seed=k) for k in range(1, sets + 1)] if seeded else [trainer.evaluate()]
        results = [clean_metrics(call).values for call in calls]
        by_task.setdefault(f" ({params_text(run.task)})" if run.task else "", []).append(results)
        runs.append({"id": run.id, "task": run.task, "metrics": _means(results)})
    # Seeds differ more than episodes do, so the interval is over seeds wherever there are several.
    several = len(runs) > len(by_task)
    metrics = {}
    for task, per_run in by_task.items():
        samples = list(map(_means, per_run)) if several else per_run[0]
        for name, value in _means(samples).items():
            values = [each[name] for each in samples]
            # One result that repeats, as on a fixed set of clips, says nothing of the spread.
            bounds = interval(values) if len(set(values)) > 1 else None
            metrics[name + task] = {"mean": value, "interval": bounds}
    metric = choice.record.metric + next(iter(by_task))
    return {
        "config": choice.config.id,
        "params": choice.config.params,
        "overrides": choice.shown_overrides,
        "metric": metric if metric in metrics else next(iter(metrics), None),
        "metrics": metrics,
        "interval_over": "training seeds" if several else "evaluation seeds",
        "evaluation_seeds": list(range(1, sets + 1)) if seeded else [],
        "runs": runs,
        "warnings": [] if seeded else ["evaluate() takes no seed, so these episodes may not be fresh."],
    }


def _means(samples: list[dict[str, float]]) -> dict[str, float]:
    usable = [name for name in samples[0] if all(math.isfinite(each.get(name, math.nan)) for each in samples)]
    return {name: mean([sample[name] for sample in samples]) for name in usable}


def play(choice: Choice, seed: int, video: Path, device: str = "cpu") -> None:
    from seedrace.envs.video import check_format, write_video

    check_format(video)
    with choice.trainer(choice.runs[0], "play", device) as trainer:
        clip = trainer.play(seed=seed)
        write_video(_counted(clip.frames, clip.fps, choice.listener), clip.fps, video)


def _counted(frames: Iterable[Any], fps: float, listener: Callable[[Notice], None]) -> Iterator[Any]:
    for count, frame in enumerate(frames, start=1):
        listener(Notice("status", f"drawing the video: {count / fps:.1f} s done"))
        yield frame


def play_rollout(file: Path, episode: int, video: Path) -> None:
    from seedrace.envs.video import write_video
    from seedrace.trainers.subcommands import clip_of_file

    clip = clip_of_file(file, episode)
    write_video(clip.frames, clip.fps, video)


def export(choice: Choice, folder: Path, device: str = "cpu", *, replace: bool = False) -> dict[str, Any]:
    """Write the best run's policy, with `policy.json` to describe it and `sweep.yaml` to train it again."""
    run = choice.runs[0]
    check_folder(folder, replace=replace, sweep=choice.store.local, base=Path(choice.record.header.base))
    # A policy that fails its trainer's check must not replace an earlier export.
    with scratch_folder() as staged:
        written, layout = staged / "export", None
        written.mkdir()
        if choice.has_checkpoints:
            with choice.trainer(run, "export", device) as trainer:
                layout = trainer.export(written)
            places = find_secrets(written, choice.secrets.telltales({"params": choice.params(run)}))
            warnings = remove_secrets(written, places, str(run.checkpoint))
        else:
            warnings = _copy_own_files(choice, run.id, written)
        description = _description(choice, run, layout)
        (written / "policy.json").write_text(json.dumps(description, indent=1))
        (written / "sweep.yaml").write_text(to_yaml(choice.long_run(run=run), brief=True), encoding="utf-8")
        move_in(written, folder)
    return description | {"warnings": warnings}


def _description(choice: Choice, run: RunResult, layout: Any) -> dict[str, Any]:
    record = choice.record
    return {
        "format": EXPORT_FORMAT,
        "sweep": record.sweep.name,
        "trainer": record.sweep.trainer,
        "run": run.id,
        "iterations": run.iterations,
        "metric": record.metric,
        "score": run.score,
        "params": choice.params(run),
        "layout": choice.secrets.conceal(layout) if isinstance(layout, dict) else None,
        "versions": record.header.versions,
    }


def next_search(choice: Choice) -> str:
    """The text of a sweep file that searches where the params did best, headed by what has changed."""
    sweep, changes = refined(choice.record, choice.result)
    comments = "".join(f"# {line}\n" for change in changes for line in change.splitlines())
    return comments + to_yaml(with_stated_switches(sweep), brief=True)


def _copy_own_files(choice: Choice, run_id: str, folder: Path) -> list[str]:
    """They go under `files/` if one has a name that the export needs for itself. Returns warnings."""
    if choice.overrides:
        raise InputError(f"{run_id} has no checkpoint, so its files are exported as they are. Remove --set.")
    path = files_path(run_id)
    own = folder.with_name("own")
    own.mkdir()
    for name in set(choice.store.names(path)) - set(OURS):
        choice.store.download(f"{path}/{name}", own / name)
    remove_unchanged_copies(own)
    if not choice.record.sweep.command:
        _copy_function_checkpoint(choice, run_id, own / "checkpoint")
    warnings = remove_secrets(own, take_note(own), choice.store.address(path))
    names = {file.name for file in own.iterdir()}
    if not names:
        raise InputError(
            f"{run_id} wrote no files. Have it save its model in the folder that it starts in, "
            "which for a function is run.folder."
        )
    own.replace(folder / FILES if names & DESCRIPTIONS else folder)
    return warnings


def _copy_function_checkpoint(choice: Choice, run_id: str, target: Path) -> None:
    run = next(each for each in choice.record.started_runs if each.id == run_id)
    if not run.checkpoints or target.exists():
        return
    with checkpoints.opened(choice.store, run.checkpoints[-1].path) as folder:
        if folder:
            shutil.copytree(folder, target, ignore=shutil.ignore_patterns(MARK_FILE, checkpoints.MANIFEST))
