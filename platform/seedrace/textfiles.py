"""Reading text and tables as people, Windows and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from seedrace.errors import InputError, suggest

_SAMPLE_CHARACTERS = 1 << 14
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{group}' ]\d{{3}})+|\d*)([{mark}]\d*)?(e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, group in (".,", ",.")
}
"""By decimal mark."""
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_TYPOGRAPHY |= {ord(character) + 0xFEE0: ord(character) for character in "0123456789+-.,%"}  # Full width.
_CELL_START = r"(?:^|(?<=[;\t\n]))"
"""A spreadsheet that expects another delimiter starts a new cell after these."""
_FORMULA = r"(?=[\t\n]|\s*['=+\-@\uff1d\uff0b\uff0d\uff20])"


def read_text(path: Path, *, limit_bytes: int) -> str:
    """The file's text with plain newlines, whatever its encoding."""
    from bs4 import UnicodeDammit  # Slow to import, and `status` reads no text.

    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except FileNotFoundError:
        beside = [other.name for other in path.parent.glob(f"*{path.suffix}") if other.is_file()]
        raise InputError(f"There is no file {path}. {suggest(path.name, beside)}".strip()) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a readable file.") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path} is over the limit of {limit_bytes / 2**20:g} MiB. Is it the right file?")
    # It obeys a byte-order mark, or else tries these in order. Statistical detectors misread short UTF-8.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text; from a spreadsheet, as CSV.")
    return re.sub(r"\r+\n|\r", "\n", text)


def as_text_cell(text: str) -> str:
    """With the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return re.sub(_CELL_START + _FORMULA, "'", text)


def from_text_cell(cell: str) -> str:
    return re.sub(f"{_CELL_START}'{_FORMULA}", "", cell) if "'" in cell else cell


@dataclass(frozen=True)
class Table:
    rows: list[tuple[int, list[str]]]
    """(line number, stripped cells), without empty rows. Titles and headers are still there."""
    decimal_comma: bool
    """How to read a number that can be read both ways, such as 1,234."""
    delimiter: str = ","

    def number(self, cell: str) -> float:
        """A cell's value, which may be NaN or infinite. Raises ValueError if it is not a number."""
        text = cell.translate(_TYPOGRAPHY).strip().removeprefix("'")
        if text.endswith("%"):
            return float(Decimal(repr(self.number(text.rstrip("%")))) / 100)
        if text.startswith("(") and text.endswith(")") and "(" not in text[1:]:
            return -self.number(text[1:-1])
        for mark in ",." if self.decimal_comma else ".,":
            if _NUMBERS[mark].fullmatch(text):
                return float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", "."))
        if text.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            return float(text)
        raise ValueError(f"{cell!r} is not a number")


def decimal_marks(cells: Iterable[str]) -> Counter[str]:
    """How many cells are numbers only with the mark `.`, only with `,`, or differently with each: `.,`."""
    texts = (cell.translate(_TYPOGRAPHY).strip("%() ") for cell in cells if "." in cell or "," in cell)
    return Counter("".join(mark for mark in ".," if _NUMBERS[mark].fullmatch(text)) for text in texts)


def read_table(path: Path, *, limit_bytes: int, sep: str | None = None) -> Table:
    """Without `sep`, the delimiter is the one in Excel's `sep=` line, or else is detected."""
    from clevercsv import Detector  # Slow to import, and most commands read no table.

    text = read_text(path, limit_bytes=limit_bytes)
    if declared := re.match(r'"?sep=(.)"?\n', text):
        sep, text = sep or declared[1], text[declared.end() - 1 :]
    if not sep:
        dialect = Detector().detect(text[:_SAMPLE_CHARACTERS], list(",;\t|"))
        sep = (dialect and dialect.delimiter) or " "  # Last, since many cells hold spaces.
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 2))
    # A quote that is never closed takes in the rest of the file, and with it this last line.
    reader = csv.reader(io.StringIO(f"{text}\n\0"), delimiter=sep, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append((line, stripped))
        line = reader.line_num + 1
    line, last = rows.pop()
    if last != ["\0"]:
        raise InputError(f"{path}, line {line}: a quote is not closed. Close it or remove it.")
    return Table(rows, _has_decimal_commas(rows, sep), sep)


def _has_decimal_commas(rows: list[tuple[int, list[str]]], delimiter: str) -> bool:
    """By the cells that can be read only one way. `1,234` alone is a decimal only beside semicolons."""
    cells = [cell for _, cells in rows[:1000] for cell in cells]
    marks = decimal_marks(cells)
    if marks[","] or marks["."]:
        return marks[","] > marks["."]
    return delimiter == ";" and decimal_marks(cell for cell in cells if "," in cell)[".,"] > 0
