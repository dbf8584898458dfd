"""What an edit to the user's code means for a sweep that is opened again. The caller holds the lease."""

from seedrace.errors import InputError
from seedrace.fingerprint import code as fingerprints
from seedrace.fingerprint.code import Code, Fingerprint
from seedrace.fingerprint.copies import write_copy
from seedrace.fingerprint.watch import CodeWatch
from seedrace.race.state import SweepState
from seedrace.results.formatting import listing
from seedrace.storage import header, index
from seedrace.storage.store import Store

SET_ASIDE = "before-edit"


def edited_files(store: Store, code: Code) -> list[str]:
    """Empty for a folder from before fingerprints, which goes on as it did."""
    stored = Fingerprint.read(store)
    return sorted({*code.edited_since(stored), *code.added_since(stored)}) if stored else []


def is_being_mended(state: SweepState) -> bool:
    """Whether the sweep has no result that an edit could spoil: it never trained, or its runs only failed."""
    has_failure = any(run.failure for run in state.started_runs)
    has_score = any(run.state == "finished" for run in state.started_runs)
    return not state.metrics or (state.status == "failed" and has_failure and not has_score)


def set_aside(store: Store, edited: list[str]) -> str:
    """Moves what the sweep trained into a sweep folder inside its own. Returns a note that says so."""
    aside = f"{SET_ASIDE}/{len(store.names(SET_ASIDE)) + 1}"
    journal = [f"journal/{name}" for name in store.names("journal")]
    for path in (*journal, index.FILE, fingerprints.FILE, header.FILE):
        data = store.read(path)
        if data is not None:
            store.write(f"{aside}/{path}", data)
    if store.names("runs"):
        store.move("runs", f"{aside}/runs")
    return (
        f"No run had finished when {listing(edited)} changed, so the sweep started again. "
        f"What it had trained is in {store.address(aside)}."
    )


def check_code(store: Store, state: SweepState, code: Code, *, same_code: bool) -> None:
    """Refuses code that was edited. With `same_code` it is recorded, and the result keeps a note of that."""
    edited = edited_files(store, code)
    if edited and not same_code:
        raise InputError(
            f"{listing(edited)} changed since the sweep in {store} trained, and two versions of the code "
            "cannot be ranked as one. Undo the edit, or start a new sweep with another --out. If the edit "
            "changes no result, such as a comment or the mend of a crash, add --same-code (same_code=True)."
        )
    if edited:
        note = f"{listing(edited)} changed during the sweep, and --same-code said that no result changes."
        state.header.notes = list(dict.fromkeys([*state.header.notes, note]))
        header.write_header(store, state.header)
    was_killed_at_start = not state.started_runs and Fingerprint.read(store) is None
    if edited or was_killed_at_start:
        record_code(store, code)


def record_code(store: Store, code: Code) -> None:
    earlier = Fingerprint.read(store)
    fingerprint = Fingerprint(digests=code.digests, version=earlier.version + 1 if earlier else 1)
    write_copy(store, code, fingerprint.version)
    fingerprint.write(store)


def watch_for_edits(store: Store, code: Code) -> CodeWatch | None:
    stored = Fingerprint.read(store)
    return CodeWatch(store, code, stored) if stored else None
