"""A script's own checkpoints: finding them by a pattern, and telling one version of a file from another."""

import glob
import json
import re
import zipfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from seedrace.trainers.command.logs import OURS

SAMPLE_BYTES = 1 << 20
_WILDCARDS = {"**/": r"(?:.*/)?", "*": r"[^/]*?", "?": r"[^/]", "{step}": r"(?<!\d)(?P<step>\d+)"}
_MODEL_SUFFIXES = (".pt", ".pth", ".ckpt", ".zip", ".safetensors", ".pkl", ".msgpack", ".keras", ".h5")
_MODEL_WORDS = ("checkpoint", "ckpt", "model")

Stamp = tuple[tuple[str, int, int], ...]
"""The name, size and time of change of each file in a checkpoint."""


class Pattern:
    """The `checkpoints` key. It may match files or folders."""

    def __init__(self, text: str | None) -> None:
        pieces = re.split(r"(\*\*/|\*|\?|\{step\})", text or "")
        self.has_step = "{step}" in pieces
        self._regex = re.compile("".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces))
        globbed = (piece if piece in _WILDCARDS else glob.escape(piece) for piece in pieces)
        self._glob = "".join(globbed).replace("{step}", "[0-9]*").replace("]**", "]*")

    def find(self, folder: Path) -> dict[str, int]:
        """The number in each match's name, by its path in `folder`. Without {step} the numbers are 0."""
        found = {}
        for path in sorted(folder.glob(self._glob)) if self._glob else ():
            name = path.relative_to(folder)
            match = self._regex.fullmatch(name.as_posix())
            if match and name.parts[0] not in OURS:
                found[name.as_posix()] = int(match["step"]) if self.has_step else 0
        return found


def stamp_of(checkpoint: Path) -> Stamp:
    stamps = []
    for file in sorted(checkpoint.rglob("*")) if checkpoint.is_dir() else [checkpoint]:
        with suppress(FileNotFoundError):  # The script may remove an old checkpoint at any time.
            if file.is_file():
                stat = file.stat()
                stamps.append((file.relative_to(checkpoint).as_posix(), stat.st_size, stat.st_mtime_ns))
    return tuple(stamps)


def digest_of(checkpoint: Path) -> int:
    """Of each file's size and its two ends. Unlike a stamp, it survives a copy to S3 and back."""
    digest = 0
    for name, size, _ in stamp_of(checkpoint):
        with suppress(FileNotFoundError), (checkpoint / name).open("rb") as stream:
            digest = zlib.crc32(f"{name} {size}".encode() + stream.read(SAMPLE_BYTES), digest)
            stream.seek(max(0, size - SAMPLE_BYTES))
            digest = zlib.crc32(stream.read(SAMPLE_BYTES), digest)
    return digest


def shows_its_end(checkpoint: Path) -> bool:
    """Whether it is a whole zip or JSON file. torch and Stable-Baselines3 write zips, whose index is last."""
    if checkpoint.suffix == ".json":
        with suppress(OSError, ValueError):
            return isinstance(json.loads(checkpoint.read_bytes()), dict | list)
    return zipfile.is_zipfile(checkpoint)


def likely_pattern(folder: Path, ignored: Collection[str]) -> str | None:
    """A pattern for the files that look like checkpoints. It is only ever shown, as advice."""
    patterns = []
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        looks_saved = name.suffix in _MODEL_SUFFIXES or any(word in name.name for word in _MODEL_WORDS)
        if looks_saved and file.is_file() and name.parts[0] not in OURS and str(name) not in ignored:
            patterns.append(_generalised(name))
    patterns.sort(key=lambda pattern: "{step}" not in pattern)
    return next(iter(patterns), None)


def _generalised(name: Path) -> str:
    """The last number of the file's name is taken for its step. A folder with a digit may be a date."""
    folders = ["*" if re.search(r"\d", part) else part for part in name.parts[:-1]]
    stem = re.sub(r"\d+(?=\D*$)", "{step}", name.stem)
    return "/".join([*folders, re.sub(r"\d+", "*", stem) + name.suffix])
