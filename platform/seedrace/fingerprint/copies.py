"""The copy of the user's code that a sweep folder keeps. It is for people to read, and holds no secret."""

import io
import re
import string
import zipfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from seedrace.fingerprint.code import Code
from seedrace.fingerprint.sources import CONFIGS, SCRIPTS
from seedrace.redaction import MASK, hide_secrets
from seedrace.storage.store import Store

FOLDER = "code-copy"
MOST_LOOSE_FILES = 100

_SECRET_WORDS = ("key", "token", "secret", "pass", "pwd", "auth", "credential", "login", "://")
_RANDOM_LENGTH = 20
_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_ALPHANUMERIC_TO_A = bytes.maketrans(_ALPHANUMERIC, b"a" * len(_ALPHANUMERIC))
_LONG_WORD = re.compile(rf"[\w+/-]*?[A-Za-z0-9]{{{_RANDOM_LENGTH}}}[\w+/-]*", re.ASCII)
_SECRET_STRING = re.compile(
    r"""(?i)((?:key|token|secret|passw(?:or)?d|login)["'\]]*\s*(?::\s*str\s*)?(?:[=:(,]|\bor\b)\s*(?:default=)?["'])"""
    r"""[^"'\s]{8,}"""
)


def write_copy(store: Store, code: Code, version: int) -> None:
    """A remote folder or a large project gets one archive, because each file costs a request or a write."""
    files = {
        name.replace("../", "_up/"): without_secrets(source.text)
        for name, source in code.sources.items()
        if source.text is not None and _may_be_copied(source.path, source.text)
    }
    if code.by_value and code.by_value.sources:
        files["__main__.py"] = without_secrets("\n\n".join(code.by_value.sources))
    if not files:
        return
    folder = f"{FOLDER}/{version}"
    if not store.local or len(files) > MOST_LOOSE_FILES:
        store.write(f"{folder}.zip", _archive(files))
        return
    for inner in {name.rpartition("/")[0] for name in files}:
        store.make_folder(f"{folder}/{inner}")
    try:
        for name, data in files.items():  # Store.write would wait for the disk after each file.
            (store.local / folder / name).write_bytes(data)
    except OSError as error:
        raise store.error("write", folder, error) from error


def _archive(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def _may_be_copied(name: Path, text: str) -> bool:
    """In a script or a config, a secret has a name and can be masked. Another file may be a bare key."""
    if "PRIVATE KEY" in text:
        return False
    if name.suffix in SCRIPTS or text.startswith("#!"):
        return True
    if any(word in name.name.lower() for word in (".env", *_SECRET_WORDS)):
        return False
    return name.suffix in CONFIGS or (len(text.split()) > 2 and not any(_suspect_lines(text)))


def without_secrets(text: str) -> bytes:
    """Masks values that have a secret's name, and strings that look random. It errs toward masking."""
    lines = text.split("\n")
    with_names, with_long_words = _suspect_lines(text)
    for number in with_names | with_long_words:
        lines[number] = _SECRET_STRING.sub(rf"\1{MASK}", hide_secrets(lines[number]))
    for number in with_long_words:
        lines[number] = _LONG_WORD.sub(_masked_if_random, lines[number])
    return "\n".join(lines).encode(errors="surrogateescape")


def _suspect_lines(text: str) -> tuple[set[int], set[int]]:
    """The numbers of the lines with a secret's name, and of those with a long word.

    Plain searches pick these few lines, since patterns would take seconds over a large project.
    """
    data = text.encode(errors="surrogateescape").lower()
    with_names = {number for word in _SECRET_WORDS for number in _lines_with(word.encode(), data)}
    return with_names, set(_lines_with(b"a" * _RANDOM_LENGTH, data.translate(_ALPHANUMERIC_TO_A)))


def _lines_with(word: bytes, data: bytes) -> Iterator[int]:
    return accumulate(before.count(b"\n") for before in data.split(word)[:-1])


def _masked_if_random(word: re.Match[str]) -> str:
    has_digit = any(character.isdigit() for character in word[0])
    has_letter = any(character.isalpha() for character in word[0])
    return MASK if has_digit and has_letter else word[0]
