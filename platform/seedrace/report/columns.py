"""A table that leaves out columns where the terminal is too narrow, so that it never breaks a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rich import box
from rich.console import Console, ConsoleOptions
from rich.table import Table
from rich.text import Text

from seedrace.results.formatting import listing, plural

FOLD_AT = 16
"""The least width of a heading or a text that has to be folded."""
_GAP = 2


@dataclass(frozen=True)
class Column:
    heading: Text
    cells: list[Text]
    justify: Literal["left", "right"] = "left"
    kind: str | None = None
    """Such as `param`, if the column may be left out."""
    folds: bool = False
    """Whether its cells may take several lines."""

    @property
    def full_width(self) -> int:
        return max(text.cell_len for text in (self.heading, *self.cells))

    @property
    def least_width(self) -> int:
        cells = max((text.cell_len for text in self.cells), default=0)
        return min(self.full_width, FOLD_AT if self.folds else max(cells, FOLD_AT))


@dataclass(frozen=True)
class FittedTable:
    columns: Sequence[Column]
    row_styles: Sequence[str | None]
    hidden_rows: int = 0

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table | Text]:
        widths = self._widths(options.max_width)
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
        for index, width in widths.items():
            column = self.columns[index]
            table.add_column(column.heading, justify=column.justify, overflow="fold", max_width=width)
        for row, style in enumerate(self.row_styles):
            table.add_row(*(self.columns[index].cells[row] for index in widths), style=style)
        yield table
        if self.hidden_rows:
            yield Text(f"and {self.hidden_rows:,} more", "italic")
        kinds = [str(column.kind) for index, column in enumerate(self.columns) if index not in widths]
        if kinds:
            counts = listing([plural(kinds.count(kind), kind) for kind in dict.fromkeys(kinds)])
            yield Text(f"There is no room for {counts}. Widen the terminal, or use --json.", "italic")

    def _widths(self, available: int) -> dict[int, int]:
        """By the index of each column that is shown. Of those that may be left out, the earlier stay."""
        widths = {index: each.least_width for index, each in enumerate(self.columns) if not each.kind}
        room = available + _GAP - sum(width + _GAP for width in widths.values())
        for index, column in enumerate(self.columns):
            if column.kind and column.least_width + _GAP <= room:
                widths[index] = column.least_width
                room -= column.least_width + _GAP
        for index in widths:
            more = max(0, min(room, self.columns[index].full_width - widths[index]))
            widths[index] += more
            room -= more
        return dict(sorted(widths.items()))
