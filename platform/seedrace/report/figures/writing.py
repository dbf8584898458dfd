"""Drawing all the figures, and writing them to a folder without harm to the user's own files."""

import hashlib
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from seedrace.atomic import replacing
from seedrace.errors import InputError
from seedrace.loggers.log import Curve
from seedrace.report.figures import style
from seedrace.report.figures.curves import NoCurves, curves_figure
from seedrace.report.figures.entries import Entry, entries_of
from seedrace.report.figures.intervals import aggregates_figure, improvement_figure
from seedrace.report.figures.latex import table_tex
from seedrace.report.figures.profile import profile_figure
from seedrace.results.formatting import listing
from seedrace.results.model import Ranking

FIGURES = ("curves", "aggregates", "profile", "improvement")
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""By format, the metadata that keeps the time out of a file."""
FILES = (*(f"{name}.{suffix}" for name in FIGURES for suffix in UNDATED), "table.tex")
DIGESTS_FILE = ".seedrace-figures"
"""The SHA-256 of every file that was written here. A file with any other content is the user's."""


def write_figures(ranking: Ranking, curves: Mapping[str, Curve], folder: Path) -> None:
    """`curves` are by run id. The ranking gets the files' names, and a note on each that is left out."""
    entries = entries_of(ranking)
    if not entries:
        raise InputError("There is nothing to draw yet: no config has finished a run on every task.")
    files = {"table.tex": table_tex(ranking, entries).encode()}
    # The user's own matplotlibrc must not change the size or the type.
    with matplotlib.style.context(["default", style.SETTINGS]), warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for name, figure in draw(ranking, entries, curves).items():
            for suffix, metadata in UNDATED.items():
                figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
                files[f"{name}.{suffix}"] = content.getvalue()
                figure.set_layout_engine("none")  # Laying it out is slow, and once is enough.
    if any("missing from font" in str(warning.message) for warning in said):
        ranking.warnings.append(
            "The figures' font lacks some letters of your names, and shows boxes for them."
        )
    replace_own_files(folder, files)
    ranking.figures = [str(folder / name) for name in FILES if name in files]


def draw(ranking: Ranking, entries: Sequence[Entry], curves: Mapping[str, Curve]) -> dict[str, Figure]:
    figures = {"aggregates": aggregates_figure(ranking, entries), "profile": profile_figure(ranking, entries)}
    try:
        figures["curves"] = curves_figure(ranking, entries, curves)
    except NoCurves as reason:
        ranking.notes.append(f"No figure of curves is drawn, since {reason}.")
    if len(entries) > 1:
        figures["improvement"] = improvement_figure(ranking, entries)
    else:
        ranking.notes.append("No figure of improvement is drawn, since only one config has finished.")
    return figures


def replace_own_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """An earlier figure that has no successor is removed, or it would pass for a part of this result."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --figures a folder.")
    record = folder / DIGESTS_FILE
    known = set(record.read_text(errors="replace").split()) if record.is_file() else set()
    new = {_digest(content) for content in files.values()}
    present = [name for name in FILES if (folder / name).exists() or (folder / name).is_symlink()]
    own = [name for name in present if _is_known(folder / name, known | new)]
    if others := [name for name in present if name not in own and name in files]:
        raise InputError(
            f"{folder} has {listing(others)}, which seedrace did not write or which has been edited since. "
            "Nothing was written. Move that away, or give --figures another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(record) as draft:  # First, so that the files of a write that is cut short are known.
        draft.write_text("\n".join(sorted(known | new)) + "\n")
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)
    for name in set(own) - files.keys():
        (folder / name).unlink()


def _is_known(path: Path, digests: set[str]) -> bool:
    return path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) in digests


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
