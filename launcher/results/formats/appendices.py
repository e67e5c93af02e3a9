"""An appendix as Markdown, or as LaTeX that needs only booktabs.

A tabular can neither wrap to the line's width nor run over a page. So in LaTeX each row is a box
of its own, whose cells are paragraphs with a share of that width.
"""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from ...text import printable
from ..appendix.document import Block, Section
from . import latex_text, markdown

_NARROWEST_LINE = 215  # points, which is less than the column of any two-column paper
_SURE_WIDTH = 44  # a column gets this much if it needs it, which holds any one character
_WIDEST_CELL = 200
_GAP = 6
_MOST_COLUMNS = 4
_MOST_CHARACTERS_IN_A_CELL = 120  # a page can end only between rows, so no row may be tall

_FREE_ROW = r"\row{%s}\penalty0"  # a page may end after it
_MACROS = r"""\raggedright\hyphenpenalty=10000
\def\cell#1#2{\parbox[t]{#1\linewidth}{\raggedright\strut#2\strut}}%
\def\row#1{\hbox to\linewidth{\small#1}\nointerlineskip\nobreak\vskip1pt}%
\def\ruled#1{\nobreak\vskip\aboverulesep\hrule height#1\nobreak\vskip\belowrulesep}%
\def\cut{\penalty1000{}}%"""


def as_markdown(sections: Sequence[Section]) -> str:
    """Return an appendix in Markdown, with a heading for each section."""

    def escape(text: str) -> str:
        return markdown.escape(printable(text))

    paragraphs = ["<!-- Written by gen-sweep. -->"]
    for section in sections:
        paragraphs.append(f"## {escape(section.title)}")
        for block in section.blocks:
            paragraphs.append(f"**{block.heading}.** {escape(block.text)}".strip())
            if block.rows:
                rows = [list(map(escape, row)) for row in (block.header, *block.rows)]
                rows.insert(1, [":--"] * len(block.header))
                paragraphs.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(paragraphs) + "\n"


def as_latex(sections: Sequence[Section]) -> str:
    """Return an appendix to be `\\input` in a paper of one or two columns."""
    lines = [r"% Needs \usepackage{booktabs}.", r"\par\begingroup", _MACROS]
    for section in sections:
        lines += ["", rf"\subsection*{{{_breakable(section.title, _NARROWEST_LINE / 1.5)}}}"]
        for block in section.blocks:
            text = _breakable(block.text, _NARROWEST_LINE / 1.2)
            lines += ["", rf"\medskip\noindent\textbf{{{block.heading}.}} {text}\par"]
            if block.rows:
                lines += [r"\nobreak", *_tables(block)]
    return "\n".join([*lines, r"\par\endgroup", ""])


WRITERS: dict[str, Callable[[Sequence[Section]], str]] = {".md": as_markdown, ".tex": as_latex}
"""The function that writes an appendix, by the ending of its file."""


def _tables(block: Block) -> Iterator[str]:
    """Yield a block's table, in several parts if it has more columns than fit a narrow line."""
    step = _MOST_COLUMNS - 1
    for start in range(1, len(block.header), step):
        header, *rows = (
            [row[0], *row[start : start + step]] for row in (block.header, *block.rows)
        )
        widths = _widths([header, *rows])
        yield r"\smallskip\hrule height\heavyrulewidth\nobreak\vskip\belowrulesep"
        yield from _rows(header, widths, r"\row{%s}\nobreak")
        yield r"\ruled\lightrulewidth"
        for number, row in enumerate(rows, 1):
            if block.has_total and number == len(rows):
                yield r"\ruled\lightrulewidth"
            # Neither the header nor the last row is left alone on a page.
            stays_with_next = number == 1 or number >= len(rows) - 1
            yield from _rows(row, widths, r"\row{%s}\nobreak" if stays_with_next else _FREE_ROW)
        yield r"\ruled\heavyrulewidth\penalty0"


def _widths(rows: Sequence[Sequence[str]]) -> list[float]:
    """Return each column's width on the narrowest line. Longer texts get more of the room."""
    wishes = [min(_WIDEST_CELL, max(map(_points, column))) for column in zip(*rows, strict=True)]
    least = [min(wish, _SURE_WIDTH) for wish in wishes]
    extras = [max(1, wish - _SURE_WIDTH) for wish in wishes]
    room = _NARROWEST_LINE - sum(least) - _GAP * (len(wishes) - 1)
    return [width + room * extra / sum(extras) for width, extra in zip(least, extras, strict=True)]


def _rows(cells: Sequence[str], widths: Sequence[float], form: str) -> Iterator[str]:
    """Yield the boxes of one row. A very long cell goes on in further boxes."""
    parts = [textwrap.wrap(printable(cell), _MOST_CHARACTERS_IN_A_CELL) for cell in cells]
    for number, texts in enumerate(zip_longest(*parts, fillvalue=""), 1):
        boxes = [
            rf"\cell{{{width / _NARROWEST_LINE:.3f}}}{{{_breakable(text, width)}}}"
            for text, width in zip(texts, widths, strict=True)
        ]
        is_last = number == max(map(len, parts))
        yield (form if is_last else _FREE_ROW) % r"\hfil".join(boxes)


def _breakable(text: str, width: float) -> str:
    """Escape text, and let any word that may be wider than `width` be cut at the end of a line."""
    words = []
    for word in printable(text).split(" "):
        if _points(word) <= width:
            words.append(latex_text.escape(word))
            continue
        pieces = []
        for piece in re.findall(r"[^_/=,]*[_/=,]|[^_/=,]+", word):
            characters = [piece] if _points(piece) <= width else list(piece)
            pieces.append(r"\cut ".join(map(latex_text.escape, characters)))
        words.append(r"\allowbreak ".join(pieces))
    return " ".join(words)


def _points(text: str) -> float:
    """Return no less than the width of a text in the small type of an 11-point paper."""
    return sum(map(latex_text.character_points, text)) * 1.45
