"""Text with a header and columns, delimited by commas, tabs, semicolons or spaces."""

import csv
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..rows import AUXILIARY_KEYS, Row, names_in, series_in
from ..series import Query, Series, as_number, with_decimal_points

RANK = 2

_DELIMITERS = "\t,;"
_MONITOR_KEYS = {"r", "l", "t"}  # an episode's return, length and time, as a Monitor writes them
_MAX_TITLE_LINES = 5
_NUMBER = re.compile(r'["\s]*-?\d[\d.,eE+-]*["\s]*$')

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # a cell may hold a list of returns


class _Table(NamedTuple):
    path: str
    rows: Sequence[Row]
    unreadable: int
    """How many rows do not fit the header."""
    comment: str
    """The first comment above the header, without its `#`."""


def recognises(head: bytes) -> bool:
    lines = head.decode("utf-8-sig", "replace").splitlines()
    lines = [line for line in lines if line.strip() and line[0] != "#"]
    lines = lines[title_lines(lines) :]
    if not lines or b"\0" in head[:8]:
        return False
    header = lines[0]
    if not re.search(r"\w", header) or "\ufffd" in header[:8]:
        return False
    delimiter = delimiter_of(header)
    if delimiter != " ":
        return _is_header(next(csv.reader([header], delimiter=delimiter)))

    # Prose has spaces too, so here a row of nothing but numbers must follow.
    if len(lines) < 2:
        return False
    columns = header.split()
    numbers = [as_number(cell) for cell in lines[1].split()]
    return _is_header(columns) and len(numbers) == len(columns) and None not in numbers


def title_lines(lines: Sequence[str]) -> int:
    """Return how many lines come before the header, such as a sheet's title or Excel's `sep=;`."""
    for index, (line, below) in enumerate(itertools.pairwise(lines[: _MAX_TITLE_LINES + 2])):
        delimiter = delimiter_of(line)
        cells = below.split(delimiter)
        if delimiter != " " and len(cells) > 1 and any(map(_NUMBER.match, cells)):
            # The lines above are titles unless one looks like a row. A title may have a comma, but
            # then a space after it.
            row_pattern = re.compile(rf"[^{delimiter}]{delimiter}[^{delimiter}\s]")
            if any(row_pattern.search(above) for above in lines[:index]):
                return 0
            return index
    return 0


def delimiter_of(header: str) -> str:
    """Return the delimiter of a header line. A space stands for any run of whitespace."""
    unquoted = re.sub(r'"[^"]*"', "", header)
    if not any(delimiter in unquoted for delimiter in _DELIMITERS):
        return " "
    if "\t" in unquoted:
        return "\t"
    return max(_DELIMITERS, key=unquoted.count)


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    def is_needed(column: str) -> bool:
        if column in (query.key, query.step_key) or column in _MONITOR_KEYS:
            return True
        lower = column.lower()
        return lower in AUXILIARY_KEYS or lower.rpartition("/")[2] in AUXILIARY_KEYS

    # Each copy of an environment has a Monitor file, and their names differ only by a number.
    monitors = defaultdict(list)
    for path in paths:
        table = _read_table(path, is_needed, query.is_whole)
        if table.rows and table.rows[0].keys() >= _MONITOR_KEYS and not query.step_key:
            folder, name = os.path.split(path)
            monitors[folder, re.sub(r"\d+", "", name)].append(table)
        else:
            yield from _series_of([table], table.rows, query)
    for tables in monitors.values():
        yield from _series_of(tables, _episodes(tables), query)


def names(path: str) -> Iterable[str]:
    return names_in(_read_table(path, is_needed=lambda _: True, is_whole=True).rows)


def _series_of(tables: Sequence[_Table], rows: Sequence[Row], query: Query) -> Iterator[Series]:
    """Yield the metric's series in `rows`, which were made from these tables."""
    for series in series_in(rows, query, tables[0].path):
        series.unreadable += sum(table.unreadable for table in tables)
        series.others = [table.path for table in tables[1:]]
        yield series


def _episodes(monitors: Sequence[_Table]) -> list[Row]:
    """Merge Monitor files' episodes by time. An episode's step is the sum of the lengths so far."""
    timed_rows = []
    for table in monitors:
        start = _start_time(table)
        timed_rows += [(start + (as_number(row.get("t")) or 0), row) for row in table.rows]
    if len(monitors) > 1:
        timed_rows.sort(key=lambda pair: pair[0])
    rows = [row for _, row in timed_rows]
    steps = itertools.accumulate(as_number(row.get("l")) or 0 for row in rows)
    return [{"step": step, **row} for step, row in zip(steps, rows, strict=True)]


def _start_time(monitor: _Table) -> float:
    try:
        return float(json.loads(monitor.comment)["t_start"])
    except (ValueError, KeyError, TypeError):
        return 0.0


def _read_table(path: str, is_needed: Callable[[str], bool], is_whole: bool) -> _Table:
    """Read the columns of a file that `is_needed` accepts."""
    comment = ""
    with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
        # While its writer runs, a last line with no ending may stop in the middle of a number.
        lines = (line.replace("\0", "") for line in file if is_whole or line[-1] in "\r\n")
        for first in lines:
            if first.strip() and not first.startswith("#"):
                break
            comment = comment or first[1:]
        else:
            return _Table(path, rows=[], unreadable=0, comment=comment)
        rest = (line for line in lines if not line.startswith("#") and line.strip())
        head = [first, *itertools.islice(rest, _MAX_TITLE_LINES + 1)]
        del head[: title_lines(head)]
        delimiter = delimiter_of(head[0])
        rows, unreadable = _parse_rows(_split(itertools.chain(head, rest), delimiter), is_needed)
    if delimiter == ";":
        rows = with_decimal_points(rows)
    return _Table(path, rows, unreadable, comment)


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        return map(str.split, lines)
    return csv.reader(lines, delimiter=delimiter)


def _parse_rows(
    lines: Iterable[list[str]], is_needed: Callable[[str], bool]
) -> tuple[Sequence[dict[str, str]], int]:
    """Name each line's cells by the header above it, and count the lines that do not fit."""
    rows = []
    unreadable = 0
    header: list[str] = []
    columns: list[tuple[str, int]] = []
    for cells in lines:
        if not header or _is_another_header(cells, header):
            header = _column_names(cells)
            columns = [
                (name, index) for index, name in enumerate(header) if name and is_needed(name)
            ]
        elif _fits(cells, header):
            rows.append({name: cells[index] for name, index in columns if cells[index].strip()})
        elif any(map(str.strip, cells)):
            unreadable += 1
    return rows, unreadable


def _column_names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _is_header(cells: Sequence[str]) -> bool:
    return all(as_number(cell) is None for cell in cells[:2])


def _is_another_header(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Return whether a line is a new header. A logger writes one for a new column or a restart."""
    if not cells or cells[0][:1].isdigit():  # nearly every row, and quick to see
        return False
    columns = set(_column_names(cells)) - {""}
    return not columns.isdisjoint(header) and all(as_number(cell) is None for cell in cells)


def _fits(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Return whether a row has the header's columns. A delimiter at the end of either adds none."""
    if len(cells) == len(header):
        return True
    surplus = [*cells[len(header) :], *header[len(cells) :]]
    return not any(map(str.strip, surplus))
