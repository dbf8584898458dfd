"""Secrets that the user's code wrote into its own files, as in a dump of its config.

A run's files stay as they are, since it may read them again. An export is made to be handed on, so it holds
no secret. Only a worker knows the values, so it notes where they stand, and `export` goes by that note.
"""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from seedrace.errors import InputError

NOTE_FILE = ".seedrace-secrets.json"
CHUNK_BYTES = 16 << 20
REPLACEMENT = b"REDACTED"
"""A plain word, since *** would make a YAML file unreadable."""

Places = Mapping[str, list[tuple[int, int]]]
"""By a file's path in its folder, the first byte of each secret and the byte after it, in order."""


def find_secrets(folder: Path, telltales: Collection[bytes]) -> Places:
    files = (file for file in folder.rglob("*") if file.is_file()) if telltales else ()
    places = {str(file.relative_to(folder)): _spans(file, telltales) for file in files}
    return {name: spans for name, spans in places.items() if spans}


def _spans(file: Path, telltales: Collection[bytes]) -> list[tuple[int, int]]:
    spans, overlap = set(), max(map(len, telltales))
    # A file that is gone or cannot be read cannot be exported either.
    with suppress(FileNotFoundError, PermissionError), file.open("rb") as stream:
        for offset in range(0, file.stat().st_size, CHUNK_BYTES):
            stream.seek(offset)
            chunk = stream.read(CHUNK_BYTES + overlap)
            for telltale in telltales:
                for found in re.finditer(re.escape(telltale), chunk):
                    spans.add((offset + found.start(), offset + found.end()))
    return sorted(spans)


def note_secrets(folder: Path, telltales: Collection[bytes]) -> None:
    """Call once the run that writes to `folder` has finished."""
    if places := find_secrets(folder, telltales):
        (folder / NOTE_FILE).write_text(json.dumps(places))


def take_note(folder: Path) -> Places:
    """Reads and removes the note in a copy of a run's folder."""
    note = folder / NOTE_FILE
    places = json.loads(note.read_text()) if note.exists() else {}
    note.unlink(missing_ok=True)
    return places


def remove_secrets(folder: Path, places: Places, original: str) -> list[str]:
    """Masks text files and deletes TensorBoard's. Returns a warning for each file.

    Any other file may be the model, which can be neither changed nor left out, so it raises InputError.
    `original` is where the user finds the files as they were written.
    """
    warnings = []
    for name, spans in places.items():
        file = folder / name
        if not file.is_file():
            continue
        if "tfevents" in file.name:
            file.unlink()
            warnings.append(f"{name} holds a secret, so it is left out.")
            continue
        data = file.read_bytes()
        if b"\0" in data:
            raise InputError(
                f"{name} holds a password or token, and is not text in which that could be masked. Have your "
                f"code leave secrets out of what it saves. What this run saved is in {original}."
            )
        file.unlink()  # It may be read-only, or a link to a file of the user's.
        file.write_bytes(_masked(data, spans))
        warnings.append(f"{name} held a secret, which is replaced by {REPLACEMENT.decode()}.")
    return warnings


def _masked(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    pieces, done = [], 0
    for start, end in spans:
        if start >= done:  # Spans overlap where a password is found both alone and with its user.
            pieces += [data[done:start], REPLACEMENT]
        done = max(done, end)
    return b"".join([*pieces, data[done:]])
