"""Opening a folder for a sweep: a new one, or the same sweep again."""

import json
import os
import re
import shlex
import subprocess
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from seedrace.config.axis import identity
from seedrace.config.keys import leaves
from seedrace.config.loading import SweepFile
from seedrace.config.secrets import only_secrets_differ
from seedrace.config.sweep import MAY_CHANGE, Sweep
from seedrace.config.writing import inline
from seedrace.errors import InputError
from seedrace.race.state import SweepState
from seedrace.redaction import redact
from seedrace.storage.folder import start_folder
from seedrace.storage.header import Header, find_header, write_header
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store
from seedrace.sweeps import edits
from seedrace.sweeps.planning import Planned
from seedrace.sweeps.secrets import renewed_keys

PACKAGES = ("seedrace", "ray", "mlflow", "torch", "numpy", "mujoco", "gymnasium", "isaaclab", "rsl-rl-lib")
_OWN_NAMES = (
    *("journal", "runs", "status.json", "mlflow.json", "mlflow", "report.html", "ray.log", "stop"),
    *("fingerprint.json", "code-copy", "requests"),
)
_NOT_SET = object()


def store_for(out: str | os.PathLike[str] | None, sweep: Sweep) -> Store:
    """The folder `out`, or else sweeps/NAME. Refuses one in which the sweep would lose or destroy files."""
    name = re.sub(r"[^\w.-]+", "-", sweep.name).strip(".-") or "sweep"
    store = Store(out or Path("sweeps", name))
    if store.local and {"runtime_resources", "working_dir_files"} <= set(store.local.parts):
        raise InputError(
            f"{store} is in the Ray job's temporary directory, and would vanish with it. "
            "Give --out an absolute path that every node mounts, or s3://bucket/folder."
        )
    taken = [] if find_header(store) else [name for name in store.names() if name in _OWN_NAMES]
    if taken:
        raise InputError(
            f"{store} is not a sweep, and its '{taken[0]}' would be overwritten. Choose another --out."
        )
    return store


def as_it_began(file: SweepFile, store: Store) -> SweepFile:
    """A sweep that an earlier release began in `store` is read as that release read it."""
    header = find_header(store)
    if header and header.kept_defaults and header.sweep.trainer == file.sweep.trainer:
        file = replace(file, sweep=file.sweep.with_defaults(header.kept_defaults))
    if header and header.sweep.guesses and only_secrets_differ(header.sweep.command, file.sweep.command):
        return replace(file, sweep=file.sweep.guessing())
    return file


def masked_as_in(planned: Planned, *stores: Store | None) -> Planned:
    """With the masks of the first of `stores` that holds a sweep. A grown sweep so shares its source's."""
    for store in filter(None, stores):
        if header := find_header(store):
            return planned.salted(header.salt)
    return planned


def open_record(store: Store, planned: Planned, *, same_code: bool = False) -> SweepState:
    """Resume the sweep in `store`, or start it there. The caller holds the lease."""
    if not find_header(store):
        return _start(store, planned)
    state = read_state(store)  # Read first, so that a damaged folder is refused unchanged.
    sweep = sweep_to_train(state, planned)
    changes = _changes(state, sweep, named="name" in planned.file.document.data)
    edited = [] if same_code else edits.edited_files(store, planned.code)
    if (changes or edited) and edits.is_being_mended(state):
        notes = [edits.set_aside(store, [*changes, *edited])] if state.metrics else []
        return _start(store, planned, notes)
    if changes.keys() == {"budget"} and state.budget and sweep.budget:
        raise InputError(
            f"{store} has a budget of {state.budget}, and a resume cannot change it. To raise it: "
            f"seedrace extend {shlex.quote(str(store))} --budget {sweep.budget}"
        )
    if changes:
        raise InputError(
            f"{store} holds a different sweep:\n"
            + "".join(f"  {key}: {change}\n" for key, change in changes.items())
            + f"Choose another --out, or undo the change. Only {', '.join(MAY_CHANGE)} may change. "
            + f"To start a new sweep that reuses its runs, give --from {shlex.quote(str(store))}"
        )
    edits.check_code(store, state, planned.code, same_code=same_code)
    header = state.header
    header.sweep = sweep.model_copy(update={"name": state.sweep.name})
    header.base = str(planned.file.base)
    header.arguments = planned.file.arguments
    write_header(store, header)
    return read_state(store)


def _start(store: Store, planned: Planned, notes: Sequence[str] = ()) -> SweepState:
    header = _new_header(planned.learnt())
    header.notes = [*header.notes, *notes]
    start_folder(store, header)
    edits.record_code(store, planned.code)
    return read_state(store)


def sweep_to_train(state: SweepState, planned: Planned) -> Sweep:
    """The planned sweep. If its file names no metric, the stored one wins over the trainer's default."""
    written, sweep = planned.file.sweep, planned.sweep
    if sweep.budget in state.raised_budgets:
        # The journal has the raise, so the header keeps the first total.
        sweep = sweep.model_copy(update={"budget": state.sweep.budget})
    if written.metric or state.metric == sweep.metric or state.metric not in state.metrics:
        return sweep
    return sweep.model_copy(update={"metric": state.metric, "mode": written.mode or state.sweep.mode})


def _changes(state: SweepState, sweep: Sweep, *, named: bool) -> dict[str, str]:
    """The differences from the stored sweep that a resume does not allow."""
    changes = differences(state.sweep, sweep, ignored=() if named else ("name",))
    for key in renewed_keys(state.sweep, sweep):
        changes.pop(key, None)
    is_metric_unused = state.metrics and state.metric not in state.metrics  # So nothing was decided on it.
    return {} if is_metric_unused and changes.keys() <= {"metric", "mode"} else changes


def differences(stored: Sweep, given: Sweep, ignored: tuple[str, ...]) -> dict[str, str]:
    """By dotted key, a phrase that says how it changed. The keys that a resume may change are left out."""

    def stored_form(sweep: Sweep) -> dict[str, Any]:
        written = json.loads(redact(json.dumps(sweep.model_dump(exclude={*MAY_CHANGE, *ignored}))))
        return {key: value for key, value in leaves(written) if value != {}}

    old, new = stored_form(stored), stored_form(given)
    pairs = {key: (old.get(key, _NOT_SET), new.get(key, _NOT_SET)) for key in old | new}
    return {
        key: f"was {_shown(was)}, now {_shown(now)}"
        for key, (was, now) in pairs.items()
        if identity(was) != identity(now)
    }


def _shown(value: Any) -> str:
    """The value as a sweep file would have to write it."""
    return "not set" if value is _NOT_SET else inline([value])[1:-1]


def _new_header(planned: Planned) -> Header:
    versions = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Header(
        id=uuid.uuid4().hex[:16],
        created=time.time(),
        sweep=planned.sweep,
        configs=planned.configs,
        order=list(planned.sweep.rules_for(len(planned.configs)).order),
        priors=planned.priors or [],
        base=str(planned.file.base),
        arguments=planned.file.arguments,
        states_words=not planned.sweep.guesses,
        salt=planned.salt,
        warnings=planned.warnings,
        notes=planned.notes,
        versions=versions,
        commit=_git_commit(planned.file.base) or _git_commit(Path.cwd()),
    )


def _git_commit(folder: Path) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    return None
