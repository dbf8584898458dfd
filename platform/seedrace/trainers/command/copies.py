"""A run's own copies of the user's small files, and the list by which `export` knows them."""

import hashlib
import json
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from seedrace.redaction import hide_secrets

LIST_FILE = ".seedrace-copies.json"
"""In the run's folder: the SHA-256 of each copy as it was made, by its path there."""
TEXT_LIMIT_BYTES = 1 << 20
"""A larger file is taken for data, and is not searched for secrets."""


def make_copies(originals: Mapping[str, Path], folder: Path) -> None:
    """`originals` are by their path in `folder`. A file that the run has there already is kept."""
    if not originals:
        return
    digests = _listed(folder)
    for name, original in originals.items():
        copy = folder / name
        if copy.exists():
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
        copy.chmod(copy.stat().st_mode | stat.S_IWUSR)
        digests[name] = _digest(copy)
    (folder / LIST_FILE).write_text(json.dumps(digests))


def remove_copies_with_secrets(folder: Path) -> None:
    """Once the run has ended, so that a key in the user's config file does not stay in the sweep folder."""
    for name, digest in _listed(folder).items():
        copy = folder / name
        if not copy.is_file() or copy.stat().st_size > TEXT_LIMIT_BYTES or _digest(copy) != digest:
            continue
        text = copy.read_text(errors="replace")
        if "PRIVATE KEY-----" in text or hide_secrets(text) != text:
            copy.unlink()


def remove_unchanged_copies(folder: Path) -> None:
    """Leaves what the run itself wrote. `folder` is a copy of the run's."""
    listed = _listed(folder)
    (folder / LIST_FILE).unlink(missing_ok=True)
    for file in [each for each in folder.rglob("*") if each.is_file()]:
        name = file.relative_to(folder)
        if str(name) in listed and _digest(file) == listed[str(name)]:
            file.unlink()
            for parent in name.parents[:-1]:
                if not any((folder / parent).iterdir()):
                    (folder / parent).rmdir()


def copied_names(folder: Path) -> list[str]:
    return [LIST_FILE, *_listed(folder)]


def _listed(folder: Path) -> dict[str, str]:
    file = folder / LIST_FILE
    return dict(json.loads(file.read_text())) if file.exists() else {}


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
