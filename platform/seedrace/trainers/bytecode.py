"""Imports the user's modules without leaving `__pycache__` folders in their project.

`sys.dont_write_bytecode` is not used, since installed packages such as torch would then be compiled anew in
every process.
"""

import sys
from importlib import machinery
from pathlib import Path

_folders: set[Path] = set()


class _Loader(machinery.SourceFileLoader):
    def set_data(self, *arguments: object, **options: object) -> None:
        """Python calls this to write a module's bytecode."""


def keep_clean(folder: Path) -> None:
    """From now on, this process writes no bytecode for the modules under `folder`."""
    if folder in _folders:
        return
    if not _folders:
        sys.path_hooks.insert(0, _finder)
    _folders.add(folder)
    for entry in list(filter(_is_users, sys.path_importer_cache)):
        del sys.path_importer_cache[entry]


def _is_users(entry: str) -> bool:
    path = Path(entry).absolute()
    is_inside = any(path.is_relative_to(folder) for folder in _folders)
    return is_inside and {"site-packages", "dist-packages"}.isdisjoint(path.parts) and path.is_dir()


def _finder(entry: str) -> machinery.FileFinder:
    if not _is_users(entry):
        raise ImportError  # Python then asks the next hook.
    return machinery.FileFinder(
        entry,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
