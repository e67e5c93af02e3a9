"""A report as a LaTeX tabular, which needs only booktabs and fits the line that it is put on.

Only TeX knows that line's width, so the file has it try ever tighter layouts until one fits.
"""

import itertools
import math
import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...planning.sweep import FULL
from ...text import printable
from ..sheets import NO_NUMBER, Entry, Line, Sheet, sheet_of
from ..table import Table, Tables
from .latex_text import character_points, escape

_NARROWEST_LINE = 225  # points, which is about the column of any two-column paper
_MOST_FOOTNOTES = 5
_CHARACTERS_IN_A_LINE = 12

_MACROS = r"""\def\stacked#1#2#3{#3}\def\split{ }\def\cut{}\def\snap{ }%
\def\stack{\def\split{\\}\def\cut{\\}\def\arraystretch{1.3}\def\stacked##1##2##3{%
  {\def\arraystretch{.9}\begin{tabular}[##1]{@{}##2@{}}##3\end{tabular}}}}%
\def\fitted#1{\sbox0{#1}%  Tighten the table step by step, until it fits the line.
  \def\tighter##1{\ifdim\wd0>\linewidth##1\sbox0{#1}\fi}%
  \tighter{\small\tabcolsep=4pt}\tighter{\footnotesize\tabcolsep=3pt}%
  \tighter{\stack}\tighter{\scriptsize\tabcolsep=2pt}\tighter{\def\snap{\\}}}%
\def\placed#1{\ifdim\wd0>\linewidth\ifdefined\resizebox
  \sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
  \parbox{\wd0}{\raggedright\usebox0\par\smallskip\scriptsize#1}}%"""


class _Style(NamedTuple):
    """How a sheet's cells are written."""

    may_break: bool
    """Whether cells mark the places at which a tight layout can break them into lines."""
    marks: Mapping[str, str]
    """This has the footnote's letter for each remark that is taken out of the cells."""


def as_latex(tables: Tables) -> str:
    """Return a tabular for each table. If there are several, each names its metric."""
    return "\n".join(_one_table(table, names_metric=len(tables) > 1) for table in tables)


def _one_table(table: Table, names_metric: bool) -> str:
    """Return a table as a tabular, with its caption and notes as comments above it."""
    sheet = sheet_of(table)
    legend = _legend(table, sheet)
    if table.minimize:
        legend.insert(0, "Lower is better.")
    if names_metric:
        legend.insert(0, printable(f"The metric is {table.name}."))
    lines = [f"% {note}" for note in (table.caption, *table.notes())]
    lines += [r"% Needs \usepackage{booktabs}.", *_fitted(sheet, legend)]
    return "\n".join([*lines, ""])


def _legend(table: Table, sheet: Sheet) -> list[str]:
    """Return what a reader of the printed table must be told of its bold and its signed numbers."""
    if table.layout.difference:
        reference = table.baseline or table.layout.labels.of(FULL)
        intervals = ", with 95% intervals" if table.has_marks else ""
        return [f"Signed numbers with no ± are differences from {reference}{intervals}."]
    if not any(entry.is_best for line in sheet.body for entry in line.entries):
        return []
    among = ""
    if any(cell.group.code for cell in table.cells):
        among = " among runs of the same code"
    return [f"Bold: best{among}, or within the noise of that."]


def _fitted(sheet: Sheet, legend: Sequence[str]) -> list[str]:
    """Return the lines that set a sheet within the width of the text around it.

    If even the tightest layout may be too wide, the sheet also comes in blocks of fewer columns.
    """
    style = _Style(may_break=False, marks={})
    if _points(sheet, style) > _NARROWEST_LINE:
        style = _Style(may_break=True, marks=_footnote_marks(sheet))
    notes = " ".join([_footnotes(style.marks), *map(escape, legend)]).strip()
    placed = rf"\placed{{{notes}}}"
    lines = [r"\noindent\begingroup", _MACROS, r"\fitted{%", *_tabular(sheet, style), "}%"]
    *earlier, last = _blocks(sheet, style)
    if not earlier:
        return [*lines, rf"{placed}\endgroup"]
    lines.append(r"\ifdim\wd0>\linewidth\def\next{%  It is still too wide, so it is set in blocks.")
    for block in earlier:
        lines += [r"\sbox0{%", *_tabular(block, style), r"}\placed{}\par\medskip\noindent"]
    lines += [r"\sbox0{%", *_tabular(last, style), r"}}\else\let\next\relax\fi\next"]
    return [*lines, rf"{placed}\endgroup"]


def _footnote_marks(sheet: Sheet) -> dict[str, str]:
    """Return a letter for each remark on the seeds. The usual count needs none."""
    entries = [entry for line in sheet.body for entry in line.entries if entry.seeds]
    if any(entry.cell and entry.cell.comparison for entry in entries):  # a verdict is the result
        return {}
    remarks = Counter(entry.seeds for entry in entries)
    counts = [remark for remark, _ in remarks.most_common() if remark.isdecimal()]
    marks = dict.fromkeys(counts[:1], "")
    others = [remark for remark in remarks if remark not in marks]
    if len(others) > _MOST_FOOTNOTES:  # so many are easier to read in their cells
        return marks
    return marks | dict(zip(others, string.ascii_lowercase, strict=False))


def _footnotes(marks: Mapping[str, str]) -> str:
    notes = []
    for remark, letter in marks.items():
        text = escape(re.sub(r"^([\d/]+)", r"\1 seeds", remark))
        text = re.sub(r"^1 seeds", "1 seed", text)
        if letter:
            text = rf"$^\mathrm{{{letter}}}${text}"
        notes.append(f"{text}.")
    return " ".join(notes)


def _tabular(sheet: Sheet, style: _Style) -> list[str]:
    def name(text: str, alignment: str) -> str:
        if not style.may_break:
            return escape(text)
        return _stacked(_wrapped(text), alignment, escape)

    def row(line: Line) -> str:
        return _row([name(line.name, "tl"), *(_entry(entry, style) for entry in line.entries)])

    lines = [
        rf"\begin{{tabular}}{{l{'r' * len(sheet.headers)}}}",
        r"\toprule",
        _row([name(sheet.corner, "bl"), *(name(header, "br") for header in sheet.headers)]),
        r"\midrule",
        *map(row, sheet.body),
    ]
    if sheet.footer:
        lines += [r"\midrule", *map(row, sheet.footer)]
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _row(cells: Iterable[str]) -> str:
    line = " & ".join(cells)
    if line.startswith("("):  # a booktabs rule just above would take (...) as its option
        line = "{}" + line
    return rf"{line} \\"


def _stacked(pieces: Sequence[str], alignment: str, write: Callable[[str], str] = str) -> str:
    """Return a cell whose pieces are on one line, or in a tight layout under each other."""
    if len(pieces) < 2:
        return "".join(map(write, pieces))
    body = write(pieces[0])
    for before, piece in itertools.pairwise(pieces):
        joint = r"\split "
        if before.endswith(("-", "_", "/")):
            joint = r"\cut "
        elif re.search(r"\[.*,\}?\$$", before):  # an interval is parted only as a last resort
            joint = r"\snap "
        body += joint + write(piece)
    return rf"\stacked {alignment}{{{body}}}"


def _entry(entry: Entry, style: _Style) -> str:
    numbers, remarks = _pieces(entry, style)
    pieces = [_formula(text, entry.is_best) for text in numbers]
    if style.marks.get(entry.seeds):
        pieces[0] += rf"$^\mathrm{{{style.marks[entry.seeds]}}}$"
    pieces += [rf"{{\scriptsize {escape(text)}}}" for text in remarks]
    if style.may_break:
        return _stacked(pieces, "tr")
    return " ".join(pieces)


def _pieces(entry: Entry, style: _Style) -> tuple[list[str], list[str]]:
    """Return an entry's numbers and its remarks, each cut where a line may end."""
    numbers = [entry.numbers] if entry.numbers else []
    remarks = [f"({entry.seeds})"] if entry.seeds and entry.seeds not in style.marks else []
    if not style.may_break:
        return numbers, remarks
    numbers = [piece for text in numbers for piece in re.split(r"(?<!±) ", text)]
    return numbers, [piece for text in remarks for piece in _wrapped(text)]


def _formula(numbers: str, is_bold: bool) -> str:
    """Rewrite an entry's numbers for math mode, with 1e-05 as a power of ten."""
    if numbers == NO_NUMBER:
        return numbers
    formula = re.sub("^± ", r"\\pm\\,", numbers)
    formula = formula.replace("±", r"\pm").replace(" [", r"\ [").replace("inf", r"\infty")
    formula = re.sub(r"e([-+])0?([0-9]+)", r" \\times 10^{\1\2}", formula).replace("{+", "{")
    if is_bold:
        formula = rf"\mathbf{{{formula}}}"
    return f"${formula}$"


def _wrapped(text: str) -> list[str]:
    """Cut text into short lines at its spaces, and after its hyphens, slashes and underscores."""
    lines = [""]
    for word in re.findall(r"\[95% CI\]|.+?(?:(?<![-_/ ]) +|[-_/](?=\w)|$)", text):
        if lines[-1] and len(lines[-1] + word.rstrip()) > _CHARACTERS_IN_A_LINE:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def _blocks(sheet: Sheet, style: _Style) -> Iterator[Sheet]:
    """Yield the sheet in the fewest blocks of columns that each fit the narrowest line."""
    names, *columns = _column_points(sheet, style)
    room = _NARROWEST_LINE - names
    # No block needs to be much wider than an even share, so the last is not left nearly empty.
    even = sum(columns) / math.ceil(sum(columns) / max(room, 1))
    start = 0
    for end in range(1, len(columns) + 1):
        taken = sum(columns[start:end])
        if end == len(columns) or taken + columns[end] > room or taken >= even:
            part = slice(start, end)
            body, footer = (
                [Line(name, entries[part]) for name, entries in lines]
                for lines in (sheet.body, sheet.footer)
            )
            yield Sheet(sheet.corner, sheet.headers[part], body, footer)
            start = end


def _points(sheet: Sheet, style: _Style) -> float:
    return sum(_column_points(sheet, style))


def _column_points(sheet: Sheet, style: _Style) -> list[float]:
    """Estimate each column's width in the tightest layout, starting with that of the names."""

    def width(pieces: Sequence[str]) -> float:
        widths = [sum(map(character_points, piece)) for piece in pieces]
        if style.may_break:
            return max(widths, default=0)
        return sum(widths) + 3 * len(widths)

    def entry_width(entry: Entry) -> float:
        numbers, remarks = _pieces(entry, style)
        numbers = [re.sub("e(?=[-+])", "xx10", text) for text in numbers]
        if style.marks.get(entry.seeds):
            numbers[0] += style.marks[entry.seeds]
        return width(numbers + remarks)

    lines = [*sheet.body, *sheet.footer]
    widths = [max(width(_wrapped(name)) for name in (sheet.corner, *(n for n, _ in lines)))]
    for place, header in enumerate(sheet.headers):
        entries = (entry_width(line.entries[place]) for line in lines)
        widths.append(max(width(_wrapped(header)), *entries))
    return [each + 4 for each in widths]
