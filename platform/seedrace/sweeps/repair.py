"""Repairing a damaged sweep folder."""

from seedrace.results.stored import read_link, write_link
from seedrace.storage import folder
from seedrace.storage.header import BACKUP_FILE, read_header
from seedrace.storage.lease import Lease
from seedrace.storage.store import Store


def repair(store: Store) -> folder.Repair:
    if not store.is_file(BACKUP_FILE):
        read_header(store)  # Taking the lease would make a folder that is not there.
    with Lease(store):
        done = folder.repair(store)
        if done.set_aside:
            write_link(store, read_link(store).model_copy(update={"complete": False}))
    return done
