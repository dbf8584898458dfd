"""Reads the import statements and the strings of Python source, and resolves module names to files.

Nothing is run, since a script may start to train as it is imported. The text is searched and not parsed,
because `ast.parse` takes several seconds on a project of 2,000 files.
"""

import importlib.util
import os
import re
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

_IMPORT = re.compile(r"import[ \t]*(\([^)]*\)|(?<=[ \t])[\w., \t*]+|\*)")
_BEFORE_IMPORT = re.compile(r"\ufeff?([^#]*[:;\"'])?([ \t]*)(?:from[ \t]*([\w.]+)[ \t]*)?")
_STRING = re.compile(r""""([^"\n]*)"|'([^'\n]*)'""")
_SYSTEM_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), "/bin", "/usr/bin", "/proc")
_SEEDRACE = Path(__file__).parents[1]


def imports_in(source: str) -> Iterator[tuple[str, bool]]:
    """Yields each module that may be imported, and whether its statement is at the top level.

    A relative name keeps its leading dots. `from a import b` yields both `a` and `a.b`.
    """
    source = source.replace("\r\n", "\n").replace("\\\n", " ")
    for match in _IMPORT.finditer(source):
        line_start = source.rfind("\n", 0, match.start()) + 1
        yield from _statement(source[line_start : match.start()], match[1])


@lru_cache(maxsize=4096)
def _statement(before: str, after: str) -> list[tuple[str, bool]]:
    """`before` and `after` are the text on each side of the word `import`."""
    start = _BEFORE_IMPORT.fullmatch(before)
    if start is None:
        return []
    earlier_statement, indent, package = start.groups()
    uncommented = " ".join(line.partition("#")[0] for line in after.strip("()").splitlines())
    names = [item.split()[0] for item in uncommented.split(",") if item.strip()]
    if package:
        separator = "" if package.endswith(".") else "."
        names = [package, *(f"{package}{separator}{name}" for name in names)]
    return [(name, not earlier_statement and not indent) for name in names]


def strings_in(source: str) -> set[str]:
    return {double_quoted or single_quoted for double_quoted, single_quoted in _STRING.findall(source)}


@lru_cache(maxsize=4096)
def is_installed(folder: Path) -> bool:
    """Whether a folder belongs to Python, the system, an installed package or seedrace."""
    if {"site-packages", "dist-packages"} & set(folder.parts):
        return True
    if folder.name == "bin" and any((folder.parent / name).exists() for name in ("pyvenv.cfg", "conda-meta")):
        return True
    return any(folder.is_relative_to(other) for other in (*_SYSTEM_FOLDERS, _SEEDRACE))


def _editable_folder(package: str) -> list[str]:
    """The folder, if any, that holds a package which `pip install -e` serves by an import hook."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and spec.has_location and not is_installed(Path(spec.origin).parent):
            return [str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])]
    return []


class Modules:
    """Finds the files of the user's modules. Each folder is listed once, since most names are not in it."""

    def __init__(self, fallbacks: Iterable[Path]) -> None:
        """`fallbacks` are the folders that may be on a run's `sys.path`, in order."""
        self._certain: dict[str, None] = {}
        self._fallbacks = dict.fromkeys(map(str, fallbacks))
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._found: dict[str, list[Path]] = {}
        self._homes: dict[str, list[str]] = {}
        self._editable_folder = cache(_editable_folder)
        self._path = cache(
            Path
        )  # A new Path is slow to make and to hash, and most imports name a known file.

    def extend_path(self, folders: Iterable[Path], *, certain: bool) -> None:
        """A script's own folder is certain to be on the path, and so is one that it names."""
        path = self._certain if certain else self._fallbacks
        for folder in map(str, folders):
            if folder not in path:
                path[folder] = None
                self._found.clear()
                self._homes.clear()

    def absolute(self, name: str) -> list[Path]:
        """The files that `import name` runs, leaving out installed packages."""
        if name not in self._found:
            self._found[name] = self._search(name) if name.partition(".")[0].isidentifier() else []
        return self._found[name]

    def relative(self, name: str, importer: Path) -> list[Path]:
        """As `absolute`, for a name with leading dots."""
        rest = name.lstrip(".")
        package = importer
        for _ in range(len(name) - len(rest)):
            package = package.parent
        return self._in_folder(rest or "__init__", str(package))

    def _search(self, name: str) -> list[Path]:
        package = name.partition(".")[0]
        # Two scripts may each have a module of this name beside them.
        files = [file for folder in self._certain for file in self._in_folder(name, folder)]
        if package not in self._homes:
            homes = [folder for folder in self._fallbacks if package in self._listing(folder)]
            self._homes[package] = [*homes, *self._editable_folder(package)]
        for folder in self._homes[package]:
            files = files or self._in_folder(name, folder)
        return files

    def _in_folder(self, name: str, folder: str) -> list[Path]:
        """The module's own file, after the `__init__.py` of each package above it."""
        files = []
        for part in name.split("."):
            entries = self._listing(folder).get(part, [])
            if part in entries and "__init__" in self._listing(f"{folder}/{part}"):
                files.append(self._path(f"{folder}/{part}/__init__.py"))
            elif modules := [entry for entry in entries if entry != part]:
                return [*files, self._path(f"{folder}/{modules[0]}")]
            elif not entries:
                break
            folder = f"{folder}/{part}"
        return files

    def _listing(self, folder: str) -> dict[str, list[str]]:
        """By module name, the entries that may be that module: `a`, `a.py` and a compiled `a.*.so`."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            with suppress(OSError):
                for entry in () if is_installed(Path(folder)) else sorted(os.listdir(folder)):  # noqa: PTH208
                    module, _, suffix = entry.partition(".")
                    if suffix in ("", "py") or suffix.endswith("so"):
                        listing.setdefault(module, []).append(entry)
        return self._listings[folder]
