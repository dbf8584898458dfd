"""The sweep files of `tune_configs/`, which a wheel carries inside the package, and the sbatch file."""

import re
from pathlib import Path

from seedrace.errors import InputError, suggest
from seedrace.sweeps import editors

_PACKAGE = Path(__file__).parents[1]
SLURM = _PACKAGE / "cluster" / "seedrace.sbatch"


def examples() -> dict[str, Path]:
    installed = _PACKAGE / "tune_configs"
    folder = installed if installed.is_dir() else _PACKAGE.parents[1] / "tune_configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))} | {"slurm": SLURM}


def description(example: Path) -> str:
    """Its opening comment's first line."""
    return example.read_text().removeprefix("#!/bin/bash\n").partition("\n")[0].lstrip("# ")


def write_example(name: str, folder: Path) -> Path:
    known = examples()
    if (source := known.get(Path(name).stem)) is None:
        raise InputError(f"There is no example '{name}'. {suggest(name, known)}")
    copies = {folder / file.relative_to(source.parent): file.read_bytes() for file in _files(source)}
    written = folder / source.name
    if source != SLURM:
        copies[written] = editors.SCHEMA_LINE.encode() + copies[written]
    for target, content in copies.items():
        if target.exists() and (target.is_dir() or target.read_bytes() != content):
            raise InputError(f"{target} exists, and differs from the example. Move it away first.")
    for target, content in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
    if source != SLURM:
        editors.write_schema(folder)
    return written


def _files(example: Path) -> list[Path]:
    """With the scripts and folders beside it that it names."""
    if example == SLURM:
        return [example]
    words = set(re.findall(r"\w+", example.read_text()))
    named = [path for path in example.parent.iterdir() if path.suffix in (".py", "") and path.stem in words]
    return [example, *(file for path in named for file in (path, *path.rglob("*")) if file.is_file())]
