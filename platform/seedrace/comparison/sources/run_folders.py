"""Which folders below a root are runs, and which only hold a part of a run's logs."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seedrace.loggers import tune
from seedrace.loggers.formats import OWN_NAMES, READERS, Reader
from seedrace.loggers.log import Log, Request

_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|eval(uation)?|test)([-_](env|logs?|monitor))?")
_HPARAMS = re.compile(r"\d{10}\.\d+")
"""PyTorch's `add_hparams` writes to a folder that is named after the time."""

Tree = dict[Path, list[Path]]
"""Every folder, with its files."""


@dataclass
class Found:
    log: Log
    reader: Reader | None = None
    """None for Tune, and for a CSV file of any other name."""


def walk(roots: Sequence[Path]) -> Tree:
    tree: Tree = {}
    for root in roots:
        for name, children, files in os.walk(root):
            folder = Path(name)
            children[:] = sorted(child for child in children if not child.startswith((".", "wandb")))
            if tune.is_trial(files):  # It holds only checkpoints.
                children.clear()
            tree[folder] = [folder / file for file in sorted(files) if not file.startswith((".", "~"))]
    return tree


def find_logs(tree: Tree, request: Request) -> list[Found]:
    """A folder is left alone once a reader has found the metric there under its very name."""
    trials = [folder for folder, files in tree.items() if tune.is_trial([file.name for file in files])]
    found = [Found(log) for log in tune.read_trials(trials, request)]
    settled = set(trials)
    for reader in READERS:
        for folder in [folder for folder in tree if folder not in settled]:
            for log in reader(tree[folder], request):
                found.append(Found(log, reader))
                if request.metric in log.curves:
                    settled.add(folder)
        if reader in OWN_NAMES and len(settled) > len(trials):
            break
    return list(_with_parts_joined(found, tree))


def _with_parts_joined(found: Sequence[Found], tree: Tree) -> Iterator[Found]:
    """A writer in a folder of its own gives its run metrics such as `validation/loss` or `return/test`."""
    writers = {(each.log.path, each.reader): each for each in found}
    parts = []
    for each in found:
        if owner := _owner(each, writers, tree):
            parts.append((each.log, *owner, each.reader))
        else:
            yield each
    for part, path, spelling, reader in parts:
        if (path, reader) not in writers:
            writers[path, reader] = Found(Log(path, part.file), reader)
            yield writers[path, reader]
        whole = writers[path, reader].log
        whole.params |= part.params
        whole.names |= {spelling.format(name) for name in part.names}
        renamed = {spelling.format(name): curve for name, curve in part.curves.items()}
        # The hparams plugin repeats a final value under the name of its curve.
        whole.curves = renamed | whole.curves if spelling == "{}" else whole.curves | renamed


def _owner(
    found: Found, writers: dict[tuple[Path, Reader | None], Found], tree: Tree
) -> tuple[Path, str] | None:
    """(the run's folder, the format of its names for this log's metrics), if the log is only a part."""
    path, names = found.log.path, found.log.names
    if found.reader is None or path.parent not in tree:
        return None
    above = [folder for folder in path.parents if (folder, found.reader) in writers]
    if _HPARAMS.fullmatch(path.name) and path.parent in above:
        return path.parent, "{}"
    if above and len(names) == 1:
        # `add_scalars` writes to RUN/TAG/KEY in tensorboardX, and to RUN/TAG_KEY in PyTorch.
        (tag,), below = names, path.relative_to(above[0]).as_posix()
        for start in (f"{tag}/", f"{tag.replace('/', '_')}_"):
            if below.startswith(start):
                return above[0], "{}/" + _literal(below.removeprefix(start))
    if _SPLIT.fullmatch(path.name):
        return path.parent, path.name + "/{}"
    return None


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def runs_among(found: Sequence[Found], metric: str) -> tuple[list[Log], list[Log]]:
    """(the logs that hold the metric, those of runs that ended before they logged it)

    A log without the metric is a run's only if it is of the same format, and lies apart from the others.
    """
    scored = [each for each in found if metric in each.log.curves]
    first_reader: dict[Path, Reader | None] = {}
    for each in scored:
        first_reader.setdefault(each.log.path, each.reader)
    # A run may log the metric twice, as with progress.csv in its folder and TensorBoard files below that.
    repeated = {
        folder
        for path, reader in first_reader.items()
        for folder in path.parents
        if first_reader.get(folder, reader) is not reader
    }
    runs = [each.log for each in scored if each.reader is first_reader[each.log.path]]
    runs = [log for log in runs if log.path not in repeated]
    by_path = {log.path: log for log in runs}
    above = {folder for path in by_path for folder in path.parents}
    readers = set(first_reader.values())
    silent: dict[Path, Log] = {}
    for each in sorted(found, key=lambda each: each.log.path):
        path = each.log.path
        if owner := next((by_path[folder] for folder in (path, *path.parents) if folder in by_path), None):
            if metric not in each.log.curves:
                owner.params = each.log.params | owner.params
        elif each.reader in readers and path not in above and silent.keys().isdisjoint(path.parents):
            silent.setdefault(path, replace(each.log, curves={}))
    return runs, list(silent.values())
