"""The sweep files of `tune_configs/`, which a wheel carries inside the package."""

from pathlib import Path

from seedrace.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[1]


def examples() -> dict[str, Path]:
    installed = _PACKAGE / "tune_configs"
    folder = installed if installed.is_dir() else _PACKAGE.parents[1] / "tune_configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def description(example: Path) -> str:
    """Its opening comment's first line."""
    return example.read_text().partition("\n")[0].lstrip("# ")


def write_example(name: str, folder: Path) -> Path:
    known = examples()
    if (source := known.get(Path(name).stem)) is None:
        raise InputError(f"There is no example '{name}'. {suggest(name, known)}")
    target = folder / source.name
    if target.exists() and target.read_bytes() != source.read_bytes():
        raise InputError(f"{target} exists, and differs from the example. Move it away first.")
    target.write_bytes(source.read_bytes())
    return target
