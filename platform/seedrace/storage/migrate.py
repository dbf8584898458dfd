"""Sweep folders from earlier releases. Readers take them as they are, and only a driver upgrades one.

Format 1 has no journal index, so `unindexed.py` checks it for gaps. Formats 1 and 2 lack some kinds of
event and some fields, whose defaults keep the meaning that those folders had.
"""

from seedrace.config.header import FORMAT, Header
from seedrace.storage import index
from seedrace.storage.header import write_header
from seedrace.storage.store import Store


def upgrade(store: Store, header: Header) -> None:
    """To the newest format, so that an older seedrace refuses it. The caller has found the journal sound."""
    if header.format < FORMAT:
        index.write_index(store, index.current_entries(store))
        header.format = FORMAT
        write_header(store, header)
