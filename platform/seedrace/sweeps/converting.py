"""`init --from`: a sweep file from one that was written for Weights & Biases."""

import os
import textwrap
from pathlib import Path

from seedrace.config import other_formats, wandb
from seedrace.config.document import MAX_BYTES, Document, parse
from seedrace.config.loading import load_sweep
from seedrace.config.tuples import tuples_as_lists
from seedrace.config.writing import sweep_text
from seedrace.errors import InputError
from seedrace.sweeps import editors
from seedrace.textfiles import read_text


def convert_sweep(source: Path, name: str | None, folder: Path) -> tuple[Path, list[str]]:
    """(the file that was written in `folder`, what to check in it)."""
    source = source.expanduser()
    written = read_text(source, limit_bytes=MAX_BYTES)
    document = parse(written, str(source), yes_and_no=True)
    if isinstance(document.data, dict) and "parameters" not in document.data:
        _, document.data = next(other_formats.blocks_with("parameters", document), ("", document.data))
    _locate_program(document, source.parent, folder)
    converted = wandb.convert(document)
    if tuples_as_lists(written) != written:
        converted.to_check.append(
            "parameters: (a, b) became a list, where W&B passed text. Quotes keep it text."
        )
    try:
        load_sweep(converted.sweep)
    except InputError as error:
        converted.to_check.append(str(error).removeprefix("sweep: "))
    comments = ["Converted from a W&B sweep. To check:"]
    for item in converted.to_check:
        comments += textwrap.wrap(item, 100, initial_indent="- ", subsequent_indent="  ")
    text = editors.SCHEMA_LINE + "".join(f"# {line}\n" for line in comments) + sweep_text(converted.sweep)
    target = folder / f"{name.removesuffix('.yaml') if name else f'{source.stem}-seedrace'}.yaml"
    if target.exists() and target.read_bytes() != text.encode():
        raise InputError(
            f"{target} exists. Move it away, or name another: seedrace init NAME --from {source}"
        )
    target.write_bytes(text.encode())
    editors.write_schema(folder)
    return target, converted.to_check


def _locate_program(document: Document, beside: Path, folder: Path) -> None:
    """A command finds its script from the sweep file's folder, which may not be the W&B file's."""
    program = document.data.get("program") if isinstance(document.data, dict) else None
    if isinstance(program, str) and (beside / program).is_file() and not (folder / program).exists():
        document.data["program"] = os.path.relpath(beside / program, folder)
