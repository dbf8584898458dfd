"""`table.tex`: the aggregates as a tabular that needs no package."""

import math
import unicodedata
from collections.abc import Sequence

from seedrace.report.figures.entries import Entry, best, caption, score_name, statistics
from seedrace.results.model import Ranking

MOST_ROWS = 20

_ESCAPES = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    # Braces end a ligature such as --, and keep `\\` from taking [ or * at a row's start as its own.
    **{char: f"{{{char}}}" for char in "-`'[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "\N{NO-BREAK SPACE}": "~",
    "…": r"\dots{}",
}
# pdfLaTeX stops at a Greek letter in text, and names in this field are full of them.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def escaped(text: str) -> str:
    """Users' text, which a line may break after any of `_/=`."""
    return "".join(_escaped(char) + (r"\allowbreak{}" if char in "_/=" else "") for char in text)


def _escaped(char: str) -> str:
    if char not in _GREEK:
        return _ESCAPES.get(char, char)
    name = unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if char.isupper() else name}$"


def table_tex(ranking: Ranking, entries: Sequence[Entry]) -> str:
    shown, titles = best(entries, MOST_ROWS), statistics(ranking)
    winner = ranking.leader if ranking.verdict == "winner" else None
    decimals = _decimals([entry.estimate(name).value for entry in shown for name in titles])
    rows = []
    for entry in shown:
        estimates = [entry.estimate(name) for name in titles]
        label = escaped(entry.label)
        label = rf"\textbf{{{label}}}" if entry.config.id == winner else label
        cells = [_cell(each.value, each.interval, decimals) for each in estimates]
        rows.append(" & ".join([rf"\raggedright {label}", *cells]) + r" \\")
    remarks = [f"{score_name(ranking)}.", caption(ranking, shown, "In brackets")]
    remarks.append("Bold: the winner by Welch's t-test." if winner else "No config is shown to be the best.")
    key = [escaped(entry.name) for entry in shown if entry.name != entry.label]
    headings = [title.replace("Optimality", "Opt.\\") for title in titles.values()]
    label_share = 0.22 if len(titles) > 2 else 0.45
    columns = rf"@{{\extracolsep{{\fill}}}}p{{{label_share:.2f}\linewidth}}" + "c" * len(titles) + "@{}"
    lines = [
        r"% Written by seedrace. Put \input{table.tex} in a table environment, with your own \caption.",
        r"\begingroup\small\setlength{\tabcolsep}{2pt}%",
        r"\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}"
        r"\providecommand{\bottomrule}{\hline}%",
        r"\noindent\begin{tabular*}{\linewidth}{" + columns + "}",
        r"\toprule",
        " & ".join(["Config", *headings]) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular*}\par\smallskip\scriptsize\raggedright",
        *(rf"\noindent {text}\par" for text in [escaped(" ".join(remarks)), *key]),
        r"\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _decimals(values: Sequence[float]) -> int:
    """The same for every number. The largest has three digits, or two if it is under 1."""
    largest = max(map(abs, values)) or 1
    power = math.floor(math.log10(largest))
    return max(0, 2 - power if power >= 0 else 1 - power)


def _cell(value: float, interval: tuple[float, float] | None, decimals: int) -> str:
    if interval is None:
        return f"${value:z.{decimals}f}$"
    low, high = (f"{end:z.{decimals}f}" for end in interval)
    lines = rf"${value:z.{decimals}f}$ \\[-2pt] \scriptsize$[{low},\!{high}]$"
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{lines}\end{{tabular}}"
