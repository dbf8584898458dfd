"""What all figures share: the column's width, the type, the colours, the legend and the caption."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from seedrace.report.figures.entries import Entry
from seedrace.results.aggregates import Band

WIDTH = 3.25
"""In inches: the narrowest column of the usual two-column templates."""
LARGE, SMALL = 8, 7
"""Type sizes, in points."""
SETTINGS = {
    "font.size": LARGE,
    "axes.titlesize": LARGE,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "legend.fontsize": SMALL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # A dollar sign in a user's text is a dollar sign.
    "pdf.fonttype": 42,  # Embedded TrueType. Many venues refuse the default, Type 3.
    "svg.hashsalt": "seedrace",  # The same result gives the same file.
}

# Okabe and Ito's colours, with grey for their pale yellow. Dashes and markers tell lines apart in grey print.
LINES: list[dict[str, Any]] = [
    {"color": "#0072B2", "marker": "o", "linestyle": "-"},
    {"color": "#E69F00", "marker": "s", "linestyle": (0, (4, 1.5))},
    {"color": "#009E73", "marker": "^", "linestyle": (0, (1, 1))},
    {"color": "#D55E00", "marker": "D", "linestyle": (0, (4, 1, 1, 1))},
    {"color": "#CC79A7", "marker": "v", "linestyle": "-"},
    {"color": "#56B4E9", "marker": "P", "linestyle": (0, (4, 1.5))},
    {"color": "#000000", "marker": "X", "linestyle": (0, (1, 1))},
    {"color": "#777777", "marker": "*", "linestyle": (0, (4, 1, 1, 1))},
]
UNLINED = {"color": "#777777", "marker": ".", "linestyle": "-"}


def look(place: int) -> dict[str, Any]:
    return LINES[place] if place < len(LINES) else UNLINED


def new_figure(height: float, caption: str, legend: Sequence[Entry]) -> Figure:
    """`height` is that of the plots, in inches. The legend and the caption add what they need."""
    figure = Figure((WIDTH, height), layout="constrained")
    FigureCanvasAgg(figure)
    text = wrapped(caption, WIDTH - 0.15)
    around: list[Any] = [figure.supxlabel(text, x=0.015, ha="left", fontsize=SMALL, color="0.25")]
    if legend:
        around.append(_legend(figure, legend))
    figure.set_figheight(height + sum(each.get_window_extent().height / figure.dpi for each in around))
    return figure


def _legend(figure: Figure, entries: Sequence[Entry]) -> Any:
    handle_width = 0.45
    names = [wrapped(entry.name, WIDTH - handle_width - 0.1) for entry in entries]
    columns = int((WIDTH - 0.05) // (max(width_of(name) for name in names) + handle_width))
    legend = figure.legend(
        [Line2D([], [], **look(place)) for place in range(len(entries))],
        ["name"] * len(entries),
        loc="outside upper left",
        ncols=max(1, columns),
        frameon=False,
        borderpad=0,
        borderaxespad=0.5,
        handlelength=2.6,
        handletextpad=0.5,
        columnspacing=1,
        labelspacing=0.3,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # Given to `legend`, a name that starts with an underscore may be left out.
    return legend


def width_of(text: str, size: float = SMALL) -> float:
    """Of its longest line, in inches."""
    font = FontProperties(size=size)
    lines = text.split("\n")
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines) / 72


def wrapped(text: str, inches: float, size: float = SMALL) -> str:
    lines, characters = text, min(len(text), 80)
    while characters > 1 and width_of(lines, size) > inches:
        lines = textwrap.fill(text, characters)
        characters -= 2
    return lines


def draw_band(axes: Axes, x: np.ndarray, band: Band, place: int, *, steps: bool = False) -> None:
    """A line with its interval. Each line's markers are shifted, so that equal lines both show."""
    between = max(1, len(x) // 5)
    marked = (place * 3 + between // 2) % between, between
    axes.plot(
        x,
        band.value,
        **look(place),
        markevery=marked,
        drawstyle="steps-post" if steps else "default",
        zorder=3 + 1 / (place + 1),
    )
    colour = look(place)["color"]
    axes.fill_between(x, band.low, band.high, color=colour, alpha=0.18, lw=0, step="post" if steps else None)
    axes.grid(visible=True)


def set_ticks(axis: Any, most: int) -> None:
    """Round and short numbers, such as 500k, with no offset or power in a corner."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    thousands = EngFormatter(sep="")

    def text(value: float, _: int) -> str:
        if max(map(abs, axis.get_view_interval())) >= 10_000:
            return thousands(value)
        return f"{value:z.6g}".replace("-", "\N{MINUS SIGN}")

    axis.set_major_formatter(FuncFormatter(text))
