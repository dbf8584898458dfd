"""`sweep.json`: what a sweep is, as against how far it has come."""

import json
import shlex

from seedrace.config.header import FORMAT, Header
from seedrace.errors import InputError, refuse_newer_format
from seedrace.redaction import redact
from seedrace.storage import migrate
from seedrace.storage.store import HEADER_FILE, Store

FILE = HEADER_FILE
BACKUP_FILE = "sweep-backup.json"


def write_header(store: Store, header: Header) -> None:
    data = redact(header.model_dump_json(indent=1)).encode()
    store.write(FILE, data)
    store.write(BACKUP_FILE, data)


def find_header(store: Store) -> Header | None:
    """None if the folder holds no sweep."""
    has_backup = store.is_file(BACKUP_FILE)  # Asked first, since it is written second.
    data = store.read(FILE)
    if (header := _parsed(store, data)) or (data is None and not has_backup):
        return header
    if has_backup:
        raise InputError(
            f"{store.address(_problem(data))}. Restore it: seedrace repair {shlex.quote(str(store))}"
        )
    if store.names("journal"):
        raise InputError(f"{store.address(_problem(data))}. Copy it again from where the sweep ran.")
    raise InputError(
        f"{store.address(FILE)} is damaged, or was not written by seedrace. Choose another folder."
    )


def read_header(store: Store) -> Header:
    if header := find_header(store):
        return header
    if store.is_file("journal/000001.jsonl"):
        raise InputError(f"{store.address(_problem(None))}. Copy it again from where the sweep ran.")
    raise InputError(f"There is no sweep in {store}. Give the folder that `seedrace run --out` wrote.")


def restore_header(store: Store) -> str | None:
    """From its backup, if it needs that. Returns what was wrong."""
    data = store.read(FILE)
    if _parsed(store, data):
        return None
    if (backup := _parsed(store, store.read(BACKUP_FILE))) is None:
        raise InputError(
            f"{store.address(_problem(data))}, and has no backup. Copy it from where the sweep ran."
        )
    if data:
        store.write(f"{FILE}.damaged", data)
    write_header(store, backup)
    return _problem(data)


def _parsed(store: Store, data: bytes | None) -> Header | None:
    try:
        stored = json.loads(data or b"")
        refuse_newer_format(store, stored["format"], FORMAT)
        return migrate.header(stored)
    except (ValueError, KeyError, TypeError):
        return None


def _problem(data: bytes | None) -> str:
    return f"{FILE} is {'missing' if data is None else 'damaged'}"
