"""The folder that `export` writes: when it may be used, and replacing what it holds."""

import shutil
import tempfile
from pathlib import Path

from seedrace.errors import InputError

DESCRIPTIONS = {"policy.json", "sweep.yaml"}
"""Every export has these files."""
_JOURNAL = "journal/000001.jsonl"


def check_folder(folder: Path, *, replace: bool, sweep: Path | None, base: Path) -> None:
    """Raises InputError unless `folder` is empty, or may be replaced.

    `sweep` is the sweep's folder if it is local, and `base` is the sweep file's.
    """
    if not folder.exists() or not any(folder.iterdir()):
        return
    precious = _precious_content(folder.resolve(), sweep, base)
    if precious:
        raise InputError(f"{folder} holds {precious}, which no export replaces. Give --to a new folder.")
    if not replace:
        raise InputError(f"{folder} is not empty. Give --to a new folder, or --replace to delete its files.")


def _precious_content(folder: Path, sweep: Path | None, base: Path) -> str | None:
    kept = {
        "the sweep": sweep,
        "the working directory": Path.cwd(),
        "the sweep file's folder": base,
        "your home folder": Path.home(),
    }
    for name, path in kept.items():
        if path and path.resolve().is_relative_to(folder):
            return name
    # An export's sweep.yaml can be run, which may put a new sweep beside it.
    for name, pattern in {"a sweep": _JOURNAL, "a git repository": ".git"}.items():
        if any(folder.rglob(pattern)):
            return name
    is_an_export = all((folder / name).is_file() for name in DESCRIPTIONS)
    for above in folder.parents:
        if (above / _JOURNAL).exists() and (not is_an_export or folder.is_relative_to(above / "runs")):
            return None if folder.is_relative_to(above / "export") else "part of a sweep"
    return "Python code" if not is_an_export and any(folder.rglob("*.py")) else None


def move_in(written: Path, folder: Path) -> None:
    """What `folder` held is deleted only once the new export is whole on the same disk."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = list(folder.iterdir())
    with tempfile.TemporaryDirectory(dir=folder, prefix=".seedrace-") as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        shutil.copytree(written, new)
        old.mkdir()
        for path in earlier:
            path.rename(old / path.name)
        for path in new.iterdir():
            path.rename(folder / path.name)
