"""An earlier sweep as a source of runs: what each one trained, and copies of its files. It only reads."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from seedrace.config.axis import identity
from seedrace.config.keys import leaves, nest
from seedrace.errors import InputError
from seedrace.race.events import Noted, Reported, Saved
from seedrace.race.runs import Run
from seedrace.redaction import redact
from seedrace.scratch import scratch_folder
from seedrace.storage import checkpoints
from seedrace.storage.journal import read_state
from seedrace.storage.lease import live_holder
from seedrace.storage.store import Store

_RUN_ID = re.compile(r"\bc\d+-s\d")


def _params_identity(dotted: dict[str, Any]) -> str:
    """As stored, so without passwords, and whether a mapping was one searched value or several keys."""
    return identity(json.loads(redact(json.dumps(dict(leaves(nest(dotted)))))))


class EarlierSweep:
    def __init__(self, store: Store) -> None:
        if live_holder(store):
            raise InputError(f"{store} is still running. Wait for its end, or stop it: seedrace stop {store}")
        self.store, self.record = store, read_state(store, with_history=True)
        state = self.record
        runs = sorted(state.started_runs, key=lambda run: run.iteration)
        self._runs = {  # Of runs that repeat one another, the longest stays.
            (_params_identity(state.sweep.params | state.point_of(run)), run.seed): run
            for run in runs
            if run.iteration
        }

    def find(self, params: dict[str, Any], seed: int) -> Run | None:
        return self._runs.get((_params_identity(params), seed))

    def history(self, run: Run, until: int) -> list[Reported | Noted]:
        """The reports that stand, and the notes but for those that name a run, whose id may change."""
        events = (event for event in run.history if event.iteration <= until)
        return [event for event in events if isinstance(event, Reported) or not _RUN_ID.search(event.text)]

    def copy_checkpoint(self, run: Run, limit: int, target: Store, run_id: str) -> Saved | None:
        """The newest that is whole and not past `limit`, with its path in `target`."""
        for saved in reversed(run.checkpoints):
            if saved.iteration > limit:
                continue
            path = checkpoints.checkpoint_path(run_id, saved.iteration, "reused")
            self._copy(saved.path, target, path)
            with checkpoints.opened(target, path) as folder:
                if folder:
                    return Saved(saved.run, saved.iteration, path, saved.seconds)
            target.remove(path)
        return None

    def copy_files(self, run: Run, target: Store, run_id: str) -> None:
        """Its logs, and what it wrote in its own folder."""
        folder = checkpoints.run_path(run.id)
        for name in set(self.store.names(folder)) - {"checkpoints"}:
            self._copy(f"{folder}/{name}", target, f"{checkpoints.run_path(run_id)}/{name}")

    def _copy(self, path: str, target: Store, to: str) -> None:
        """A file or a folder, if it is there. Links to folders, which may lead anywhere, are left out."""
        source = self.store
        if not source.is_file(path):
            for name in () if source.local and (source.local / path).is_symlink() else source.names(path):
                self._copy(f"{path}/{name}", target, f"{to}/{name}")
        elif source.local:
            _put(source.local / path, target, to)
        else:
            with scratch_folder() as staging:
                source.download(path, staging / "file")
                _put(staging / "file", target, to)


def _put(file: Path, store: Store, path: str) -> None:
    if not store.local:
        store.upload(file, path)
        return
    store.make_folder(path.rpartition("/")[0])
    try:
        shutil.copyfile(file, store.local / path)
    except OSError as error:
        raise store.error("write", path, error) from error
