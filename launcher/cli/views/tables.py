"""Printing tables. Users' text goes in as `Text`, so that rich never reads it as markup."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ...state.states import StateName
from ...text import printable, value_text

STATE_STYLES: dict[StateName, str] = {
    "pending": "dim",
    "running": "cyan",
    "done": "green",
    "failed": "bold red",
    "stopped": "yellow",
    "lost": "magenta",
    "pruned": "dim",
    "stale": "yellow",
    "not launched": "yellow",
}

_NARROWEST_COLUMN = 6
_GAP = "  "
_BARS = "▁▂▃▄▅▆▇█"

Cell = tuple[str, str]
"""A table cell's text, and its style in rich's words."""


def make_console(stderr: bool = False) -> Console:
    """Return a console that prints text as it is given, with no markup and no wrapping."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.on_broken_pipe = _reraise  # type: ignore[method-assign]
    return console


def _reraise() -> None:
    raise BrokenPipeError  # rich would exit 1


def parameter_cells(params: Mapping[str, Any], keys: Sequence[str]) -> list[Cell]:
    """Return a cell with the value of each key, or an empty one where `params` lacks the key."""
    cells = []
    for key in keys:
        if key in params:
            cells.append((printable(value_text(params[key])), ""))
        else:
            cells.append(("", ""))
    return cells


def bars(values: Sequence[float], low: float, high: float) -> str:
    """Return a sparkline such as ▁▃▆█, on a scale from `low` to `high`."""
    span = (high - low) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)


def print_table(
    console: Console,
    headers: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    essential: int,
    whole: int = 1,
    keep_last: bool = False,
) -> None:
    """Print a table with one line for each row.

    If it is too wide for a terminal, columns past the first `essential` are dropped. Then the
    widest are narrowed, though never the first `whole`, nor the last if `keep_last` is set.

    The table is laid out here because rich's own tables take a millisecond a row.
    """
    table = [[(printable(header), "bold") for header in headers], *rows]
    widths = []
    for column in zip(*table, strict=True):
        texts = {text for text, _ in column}
        widths.append(max(map(cell_len, texts)))
    if not console.is_terminal:
        _write_plain(console, table, widths)
        return

    widths = _shrink(widths, console.width, essential, whole, keep_last)
    _print_styled(console, table, widths)
    hidden = [header for header in headers[len(widths) :] if header]
    if hidden:
        console.print(printable(f"No room for: {', '.join(hidden)}"), style="dim")


def _shrink(
    widths: Sequence[int], available: int, essential: int, whole: int, keep_last: bool
) -> list[int]:
    """Return the widths of the columns that remain, by the rules that `print_table` gives."""
    widths = list(widths)
    while len(widths) > essential and total_width(widths) > available:
        widths.pop()
    while len(widths) > whole and total_width(widths) > available:
        narrowable = widths[whole:]
        if keep_last:
            narrowable.pop()
        widest = max(narrowable, default=0)
        if widest > _NARROWEST_COLUMN:
            widths[widths.index(widest, whole)] -= 1
        else:
            widths.pop()
    return widths


def total_width(widths: Sequence[int]) -> int:
    """Return the width of a table whose columns have these widths."""
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _write_plain(console: Console, table: Sequence[Sequence[Cell]], widths: Sequence[int]) -> None:
    """Write to a file or pipe directly. rich takes 0.1 ms a cell, and would show no styles."""
    for row in table:
        line = _GAP.join(map(_fit, [text for text, _ in row], widths))
        console.file.write(f"{line.rstrip()}\n")


def _print_styled(console: Console, table: Sequence[Sequence[Cell]], widths: Sequence[int]) -> None:
    styled = Text()
    for row in table:
        for number, ((text, style), width) in enumerate(zip(row, widths, strict=False), 1):
            ending = _GAP if number < len(widths) else "\n"
            styled.append(_fit(text, width) + ending, style)
    for line in styled.split():
        line.rstrip()
        console.print(line)


def _fit(text: str, width: int) -> str:
    """Pad text, or cut out its middle: names of tasks and files tend to differ at their ends."""
    if text.isascii() and len(text) <= width:
        return text.ljust(width)
    kept = width - 1
    fitted = text
    while cell_len(fitted) > width:  # a character may be two cells wide
        tail = kept // 2
        fitted = f"{text[: kept - tail]}…{text[len(text) - tail :]}"
        kept -= 1
    return fitted + " " * (width - cell_len(fitted))


def state_counts(counts: Counter[StateName]) -> Text:
    """Return text such as `2 running, 5 done`, with each state in its colour."""
    return Text(", ").join(
        Text(f"{counts[state]:,} {state}", STATE_STYLES[state])
        for state in STATE_STYLES
        if counts[state]
    )
