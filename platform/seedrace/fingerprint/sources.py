"""Finds the user's own files that a sweep's runs use, starting from its command or trainer and its params."""

import hashlib
import os
import re
import shutil
import stat
import sys
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from seedrace.config.keys import leaves, texts_in
from seedrace.config.sweep import Sweep
from seedrace.fingerprint.imports import Modules, imports_in, is_installed, strings_in
from seedrace.trainers.command.template import Template

MAX_BYTES = 64 << 20
"""A larger file is taken for a data set, and is not fingerprinted."""
MAX_TEXT_BYTES = 1 << 20
SCRIPTS = (".py", ".sh", ".bash")
CONFIGS = (".yaml", ".yml", ".json", ".toml", ".gin", ".ini", ".cfg", ".xml", ".env")

_IMPORTS_BY_NAME = ("import_module", "__import__", "run_module")
_NAMES_CODE = (*_IMPORTS_BY_NAME, "entry_point", "make(", "subprocess", "os.system", "run_path", "from_file")
_EXTENDS_PATH = ("sys.path", "addsitedir")
_IMPORTS_ITS_PACKAGE = ("walk_packages", "iter_modules", "import_packages")
_WORD = re.compile(r"[\w./~:@+-]+")
_SHELL_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_HYDRA_FOLDER = re.compile(r"""config_path\s*=\s*["']([^"']+)""")

Folders = tuple[Path, ...]
Stamp = tuple[int, ...] | None


@dataclass(frozen=True)
class Source:
    path: Path
    digest: str
    size: int
    stamp: Stamp
    text: str | None
    """None for a binary or a long file."""
    read_at_start: bool
    """True if a run has read it by its first report, so that a later edit cannot reach that run."""


def read_small(path: Path) -> bytes | None:
    """None unless `path` is a readable regular file of at most MAX_BYTES."""
    try:
        status = path.stat()
        return path.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES else None
    except (OSError, ValueError):  # The latter for a name with a null byte.
        return None


def stamp_of(path: Path) -> Stamp:
    """It changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_of(data: bytes) -> str:
    """A checkout with Windows line ends has the same digest."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n") if b"\r" in data else data).hexdigest()


def find_sources(
    sweep: Sweep, points: list[dict[str, Any]], base: Path, modules: Iterable[str]
) -> dict[Path, Source]:
    """`points` are the configs' searched keys, and `modules` are those that the trainer is known to need."""
    values = set(texts_in([sweep.params, sweep.search, sweep.across, points]))
    start = [base / Path(sweep.cwd).expanduser()] if sweep.cwd else []
    folders = (*start, base, Path.cwd())
    inherited = [Path(each).absolute() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    # A worker looks for a trainer on PYTHONPATH first, which is where a Ray job's directory is.
    path = [*folders, *inherited] if sweep.command else [*inherited, *folders]
    finder = _Finder(folders, Modules([*path, *(Path(each).absolute() for each in sys.path)]), values)
    if sweep.command:
        finder.add_command(_command_words(sweep, points))
    for module in modules:
        finder.add_module(module, at_start=module == sweep.trainer.partition(":")[0])
    for value in sorted(values):
        finder.add_value(value)
    return finder.follow()


def _command_words(sweep: Sweep, points: list[dict[str, Any]]) -> list[str]:
    """A word such as `configs/{task}.yaml` comes once for each way in which a run fills it."""
    environment = {f"env:{name}": value for name, value in os.environ.items()}
    runs = [dict(leaves(sweep.params_at(point | task))) for point in points for task in sweep.tasks]

    def filled(word: str, params: dict[str, Any]) -> str:
        return _PLACEHOLDER.sub(lambda at: str(params.get(at[1], environment.get(at[1], at[0]))), word)

    words: list[str] = []
    template = Template.of(sweep)
    for word in (*template.words, *template.resume_words):
        words += dict.fromkeys(filled(word, params) for params in runs) if "{" in word else [word]
    return words


class _Finder:
    """Each `add_` method queues files. `follow` reads them, and queues the files that they name in turn."""

    def __init__(self, folders: Folders, modules: Modules, values: set[str]) -> None:
        """Relative paths start in one of `folders`. `values` are the texts among the params."""
        self._folders, self._values = folders, set(values)
        self._modules = modules
        self._queue: deque[tuple[Path, bool]] = deque()
        self._queued: set[tuple[Path, bool]] = set()

    def follow(self) -> dict[Path, Source]:
        sources: dict[Path, Source] = {}
        while self._queue:
            file, at_start = self._queue.popleft()
            if file in sources:
                continue
            stamp = stamp_of(file)  # Taken first, so that an edit during the read is noticed later.
            data = read_small(file)
            if data is None or (not data and file.suffix not in (*SCRIPTS, *CONFIGS)):
                continue  # An empty file of another kind is waiting for the runs' output.
            is_text = len(data) <= MAX_TEXT_BYTES and b"\0" not in data
            text = data.decode(errors="surrogateescape") if is_text else None
            is_read_at_start = at_start and not _is_shell(file, text)
            sources[file] = Source(file, digest_of(data), len(data), stamp, text, is_read_at_start)
            if text:
                self._scan(file, text, at_start)
        return {file: source for file, source in sources.items() if not is_installed(file.parent)}

    def add_command(self, words: list[str]) -> None:
        values = [word.partition("=")[2] or word for word in words]
        self._values.update(values)
        for word, value in zip(words, values, strict=True):
            if word.startswith("PYTHONPATH="):
                self._modules.extend_path(
                    _named_folders(value.split(os.pathsep), self._folders), certain=True
                )
        self._add_program(next(word for word in words if "=" not in word))
        for before, value in pairwise(["", *values]):
            if before in ("-m", "--module"):
                self.add_module(f"{value}.__main__", at_start=True)
            elif before in ("-c", "-lc", "-ec"):  # As in `bash -c` and `python -c`.
                self._scan_shell(self._folders[0], value, at_start=False)
                self._scan_python(self._folders[0] / "-c", value, at_start=False)
            is_copied = not value.startswith(("./", "../", "~/", "/"))  # Into the run's folder, as it starts.
            self.add_value(value, at_start=is_copied or value.endswith(".py"))

    def add_value(self, value: str, *, at_start: bool = False) -> None:
        """A param or a word: a file, files with commas between them, `module:name` or `module.Class`."""
        for name in dict.fromkeys([value, *value.strip("[]").split(",")]):
            if not self._add_file(name, self._folders, at_start):
                self._add_object(name)

    def add_module(self, name: str, *, at_start: bool = False) -> None:
        self._add(self._modules.absolute(name), at_start)

    def _add_program(self, name: str) -> None:
        """One on PATH counts if it is a script, such as the console script of the user's own package."""
        program = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
        if program and not name.startswith("python"):
            first_line = (read_small(Path(program)) or b"")[:200].partition(b"\n")[0]
            if name.endswith(SCRIPTS) or (first_line.startswith(b"#!") and b"python" in first_line):
                self._add_file(program, self._folders, at_start=True)

    def _add_object(self, name: str) -> None:
        """For `module:name` and `module.Name`. A word such as `model.pt` does not name model.py."""
        if ":" in name:
            self.add_module(name.partition(":")[0].removesuffix(".py"))
        elif "." in name and all(part.isidentifier() for part in name.split(".")):
            last = name.rpartition(".")[2]
            for module in self._modules.absolute(name)[-1:]:
                mention = re.search(rf"(?m)(^|\s){last}\b".encode(), read_small(module) or b"")
                if mention or last in (module.stem, module.parent.name):
                    self.add_module(name)

    def _add_file(self, name: str, folders: Folders, at_start: bool) -> bool:
        """From the first of `folders` that has it. Returns whether one has."""
        # os.path answers False, where Path raises, for a word that is too long to be a name.
        candidates = (os.path.normpath(folder / os.path.expanduser(name)) for folder in folders)  # noqa: PTH111
        file = next(map(Path, filter(os.path.isfile, candidates)), None)
        if file and file.suffix in (".py", ""):  # Python puts a script's folder on its path.
            self._modules.extend_path(
                [file.resolve().parent if file.is_symlink() else file.parent], certain=True
            )
        self._add([file] if file else [], at_start)
        return file is not None

    def _add(self, files: Iterable[Path], at_start: bool) -> None:
        """A file is read once. One that is imported both at the start and later counts as the former."""
        for file in files:
            if (file, at_start) in self._queued:
                continue
            self._queued.add((file, at_start))
            if at_start:
                self._queue.appendleft((file, True))
            else:
                self._queue.append((file, False))

    def _scan(self, file: Path, text: str, at_start: bool) -> None:
        if file.suffix == ".py" or "python" in _shebang(text):
            self._scan_python(file, text, at_start)
        elif _is_shell(file, text) and not is_installed(file.parent):
            self._scan_shell(file.parent, text, at_start)
        elif file.suffix in CONFIGS:
            self._scan_config(file, text)

    def _scan_python(self, file: Path, text: str, at_start: bool) -> None:
        if any(call in text for call in _EXTENDS_PATH):
            near = (*file.parents[:3], *self._folders)
            names = {string for string in strings_in(text) if " " not in string and string.strip("/")}
            self._modules.extend_path([*_named_folders(names, near), *near], certain=False)
        for name, top_level in imports_in(text):
            found = (
                self._modules.relative(name, file) if name.startswith(".") else self._modules.absolute(name)
            )
            self._add(found, at_start and top_level)
        if any(call in text for call in _NAMES_CODE):
            self._scan_strings(file, text)
        if "MjcfRobot" in text:  # A robot for FB-CPR names its model.
            for name in (string for string in strings_in(text) if string.endswith(".xml")):
                self._add_file(name, (file.parent,), at_start=False)
        if file.name == "__init__.py" and any(call in text for call in _IMPORTS_ITS_PACKAGE):
            self._add(file.parent.rglob("*.py"), at_start=False)
        for folder in _HYDRA_FOLDER.findall(text) if "hydra" in text else ():
            home = Path(os.path.normpath(file.parent / folder))
            if home == file.parent:  # It holds the sweep's file and its folder too.
                self._add([home / f"{name}.yaml" for name in strings_in(text)], at_start)
            else:
                self._add(home.rglob("*.yaml"), at_start)

    def _scan_strings(self, file: Path, text: str) -> None:
        """For source that starts scripts, or imports modules by their names."""
        strings = strings_in(text)
        for word in {word for string in strings for word in string.split() if word.endswith(SCRIPTS)}:
            self._add_file(word, (file.parent, *self._folders), at_start=False)
        words = {string for string in strings if " " not in string}
        names = {word.partition(":")[0] for word in words if ":" in word}
        if any(call in text for call in _IMPORTS_BY_NAME):
            # The name may come from a param, alone or after a prefix, as in f"algos.{name}".
            names |= words | self._values
            prefixes = [word.replace("{__name__}", "").partition("{")[0] for word in words]
            names |= {prefix + name for prefix in prefixes if prefix.endswith(".") for name in names}
        for name in names:
            # f"{__name__}.config" and f"{agents.__name__}.config" are relative to this package.
            relative = name.replace("{__name__}", "").replace(".__name__}", "").replace("{", ".")
            if relative.startswith(".") and relative.strip("."):
                self._add(self._modules.relative(relative, file), at_start=False)
            else:
                self.add_module(name)

    def _scan_shell(self, home: Path, text: str, at_start: bool) -> None:
        """Variables are not expanded: "$DIR/train.py" is looked for in each folder that the script names."""
        words = _WORD.findall(_SHELL_COMMENT.sub("", text))
        tails = [word.partition("/")[2] for word in words]
        near = (home, *self._folders)
        folders = (*near, *_named_folders([*words, *tails], near))
        self._modules.extend_path(folders, certain=False)
        scripts = [word for word in words if word.endswith(".py")]
        for before, word in pairwise(["", *words]):
            if before == "-m":
                self.add_module(f"{word}.__main__")
            elif word.endswith((*SCRIPTS, *CONFIGS)):
                is_first = at_start and scripts == [word]
                if not self._add_file(word, folders, is_first):
                    self._add_file(word.partition("/")[2], folders, is_first)

    def _scan_config(self, file: Path, text: str) -> None:
        """It may include other configs, and name classes, as Hydra's `_target_` does."""
        for word in set(_WORD.findall(_SHELL_COMMENT.sub("", text))):
            if word.endswith((file.suffix, ".py")):
                self._add_file(word, (file.parent, *self._folders), at_start=False)
            else:
                self._add_object(word.rstrip(":"))


def _named_folders(names: Collection[str], inside: Folders) -> list[Path]:
    candidates = (os.path.normpath(f"{folder}/{name}") for name in sorted(names) for folder in inside if name)
    absolute = (name for name in names if name.startswith("/"))
    return [Path(each) for each in filter(os.path.isdir, [*candidates, *absolute])]


def _shebang(text: str | None) -> str:
    return text.partition("\n")[0] if text and text.startswith("#!") else ""


def _is_shell(file: Path, text: str | None) -> bool:
    """A shell reads its script as it goes, so an edit reaches a run that has started."""
    return file.suffix in (".sh", ".bash") or (bool(_shebang(text)) and "python" not in _shebang(text))
