"""Changes to a sweep folder as a whole. The caller holds the lease.

Each goes in an order in which a kill leaves a folder that opens, or one that the same call completes.
"""

from dataclasses import dataclass

from seedrace.race.events import RunEvent, Session
from seedrace.race.state import SweepState
from seedrace.storage import checkpoints, index
from seedrace.storage.header import FORMAT, Header, read_header, restore_header, write_header
from seedrace.storage.index import DamagedRecord, Entry, segment_path
from seedrace.storage.journal import CODEC, JournalReader
from seedrace.storage.store import Store
from seedrace.storage.unindexed import STATUS_FILE

SET_ASIDE = "damaged"


@dataclass(frozen=True)
class Repair:
    problems: list[str]
    """Empty if the record was whole."""
    set_aside: str | None = None
    """Where the parts that no longer count are kept."""


def start_folder(store: Store, header: Header) -> None:
    """For a new sweep. Whatever an earlier one recorded there is removed."""
    store.create()
    store.remove(STATUS_FILE)
    store.remove("runs")
    index.write_index(store, [])
    _drop_segments_after(store, 0)
    write_header(store, header)


def upgrade(store: Store, header: Header) -> None:
    """To the newest format, so that an older seedrace refuses it. The caller has found the journal sound."""
    if header.format < FORMAT:
        index.write_index(store, index.current_entries(store))
        header.format = FORMAT
        write_header(store, header)


def repair(store: Store) -> Repair:
    """Take the record back to where it is sound. Nothing is deleted: the rest moves to `damaged/N/`."""
    problems = [problem] if (problem := restore_header(store)) else []
    has_index = index.read_index(store) is not None
    if not has_index and read_header(store).format > 1:
        problems.append(f"{index.FILE} is missing or damaged")
    try:
        for _ in JournalReader(store, needs_index=False).read():
            pass
    except DamagedRecord as damage:
        return Repair([*problems, damage.problem], store.address(_roll_back(store, damage)))
    if problems:
        index.write_index(store, index.current_entries(store))
    return Repair(problems)


def _roll_back(store: Store, damage: DamagedRecord) -> str:
    aside = f"{SET_ASIDE}/{len(store.names(SET_ASIDE)) + 1}"
    sound = _sound_files(store, damage)
    changed = range(max(1, len(sound)), index.last_segment(store) + 1)
    for path in (index.FILE, STATUS_FILE, *map(segment_path, changed)):
        if (data := store.read(path)) is not None:
            store.write(f"{aside}/{path}", data)

    header = read_header(store)
    state = SweepState(header)
    for line in (line for data in sound for line in data.splitlines()):
        state.apply(CODEC.validate_json(line))
    named = {saved.path for run in state.started_runs for saved in run.checkpoints}
    for run_id in store.names("runs"):
        for path in set(checkpoints.stored(store, run_id)) - named:  # Or the next driver would prune them.
            store.move(path, f"{aside}/{path}")

    store.write(segment_path(len(sound) + 1), b"")  # Keeps the record damaged until the last step.
    _drop_segments_after(store, len(sound) + 1)
    index.write_index(store, [Entry.of(data) for data in sound])
    if sound:
        store.write(segment_path(len(sound)), sound[-1])
    store.remove(STATUS_FILE)
    header.format = FORMAT
    header.warnings.append(f"The record was taken back to where it was sound: {damage.problem}.")
    write_header(store, header)
    _drop_segments_after(store, len(sound))
    return aside


def _sound_files(store: Store, damage: DamagedRecord) -> list[bytes]:
    """Up to the last event that stands alone. Decisions come in groups, and the next driver makes them."""
    sizes = {number: entry.size for number, entry in enumerate((index.read_index(store) or [])[:-1], 1)}
    stored = (store.read(segment_path(number)) or b"" for number in range(1, damage.segment + 1))
    files = [data[: sizes.get(number)].splitlines(True) for number, data in enumerate(stored, 1)]
    del files[-1][damage.sound_lines :]
    while files and not (files[-1] and _stands_alone(files[-1][-1])):
        (files[-1] or files).pop()
    return [b"".join(lines) for lines in files]


def _stands_alone(line: bytes) -> bool:
    event = CODEC.validate_json(line)
    return isinstance(event, RunEvent) or (isinstance(event, Session) and event.state != "running")


def _drop_segments_after(store: Store, kept: int) -> None:
    for segment in range(index.last_segment(store), kept, -1):
        store.remove(segment_path(segment))
