"""Text with a header and columns, delimited by commas, tabs, semicolons or spaces."""

import csv
import heapq
import io
import itertools
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, Generic, TypeVar

from ..batches import TableRows
from ..clocks import Clock
from ..columns import Column
from ..following import CHUNK_BYTES, Parser, follow, next_line, whole_lines
from ..rows import Collector, NameCollector, RowCollector
from ..series import NAMES, Query, Series, as_number, has_decimal_comma, with_decimal_point
from ..spans import SpanCollector
from ..steps import step_candidates

RANK = 2

_DELIMITERS = "\t,;"
_MONITOR_KEYS = {"r", "l", "t"}  # an episode's return, length and time, as a Monitor writes them
_MAX_TITLE_LINES = 5
_NUMBER = re.compile(r'["\s]*-?\d[\d.,eE+-]*["\s]*$')

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # a cell may hold a list of returns

C = TypeVar("C", bound=Collector)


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
    # Each copy of an environment has a Monitor file, and their names differ only by a number.
    monitors: dict[tuple[str, str], dict[str, _Table[RowCollector]]] = defaultdict(dict)
    for path in paths:
        table = follow(path, query, lambda: _Table(RowCollector(query), query), __name__)
        if table.has_decimal_commas:  # then 1.000 is a thousand, also in the rows before
            table = follow(
                path, query, lambda: _Table(RowCollector(query), query, True), (__name__, ",")
            )
        if table.is_monitor and table.found():
            folder, name = os.path.split(path)
            monitors[folder, re.sub(r"\d+", "", name)][path] = table
        else:
            for series in table.collector.series(path):
                series.unreadable += table.unreadable
                yield series
    yield from (_episodes(copies, query.is_timed) for copies in monitors.values())


def names(path: str) -> Iterable[str]:
    table = follow(path, NAMES, lambda: _Table(NameCollector(), NAMES, True), __name__)
    return table.collector.names


def spans(path: str, query: Query) -> SpanCollector:
    collector = SpanCollector(query.step_key)
    return follow(path, query, lambda: _Table(collector, query), (__name__, "spans")).collector


class _Table(Parser, Generic[C]):
    """This names each line's cells by the header above it, and counts the lines that do not fit."""

    def __init__(self, collector: C, query: Query, reads_decimal_commas: bool = False) -> None:
        self.collector = collector
        self.unreadable = 0
        self.comment = ""
        """This is the first comment above the header, without its `#`."""
        self.is_monitor = False
        self.has_decimal_commas = False
        self._query = query
        self._reads_decimal_commas = reads_decimal_commas
        self._delimiter = ""
        self._header: list[str] = []

    def consume(self, data: bytes, is_last: bool) -> int:
        data = whole_lines(data, is_last)
        text = data.decode(errors="surrogateescape")
        if self._delimiter != " " and '"' in text and not is_last:
            text = _without_open_quote(text, self._delimiter or ",")
            data = text.encode(errors="surrogateescape")
        text = data.decode("utf-8-sig", "replace").replace("\0", "")
        lines = list(filter(str.strip, io.StringIO(text, newline="")))
        if not self._delimiter and lines and lines[0].startswith("#"):
            self.comment = lines[0][1:]
        if "#" in text:
            lines = [line for line in lines if not line.startswith("#")]
        if not self._delimiter:
            head = lines[: _MAX_TITLE_LINES + 2]
            has_a_row = any(map(_has_a_number, head[1:]))
            if not (has_a_row or len(head) > _MAX_TITLE_LINES or is_last) or not lines:
                return 0  # it is too soon to tell a title from the header
            del lines[: title_lines(head)]
            self._delimiter = delimiter_of(lines[0])
        if self._delimiter == " ":
            self._add_lines(list(map(str.split, lines)))
        elif '"' not in text:  # the usual case, and faster
            self._add_lines([line.rstrip("\r\n").split(self._delimiter) for line in lines])
        else:
            self._add_lines(list(csv.reader(lines, delimiter=self._delimiter)))
        return len(data)

    def _add_lines(self, lines: list[list[str]]) -> None:
        rows: list[list[str]] = []
        width = len(self._header)
        for cells in lines:
            if len(cells) == width and cells[0][:1].isdigit():  # nearly every row
                rows.append(cells)
            elif not self._header or _is_another_header(cells, self._header):
                self._add_rows(rows)
                rows = []
                self._set_header(_column_names(cells))
                width = len(self._header)
            elif _fits(cells, self._header):
                rows.append(cells)
            elif any(map(str.strip, cells)):
                self.unreadable += 1
        self._add_rows(rows)

    def _set_header(self, header: list[str]) -> None:
        is_first = not self._header
        self._header = header
        if is_first and set(header) >= _MONITOR_KEYS and isinstance(self.collector, RowCollector):
            has_own_step = self._query.step_key or "step" in header
            if not has_own_step:
                self.is_monitor = True
                self.collector.keep("l", "t")

    def _add_rows(self, rows: list[list[str]]) -> None:
        positions = {name: index for index, name in enumerate(self._header) if name}
        if self._delimiter == ";" and self._reads_decimal_commas:
            rows = [list(map(with_decimal_point, cells)) for cells in rows]
        elif self._delimiter == ";":
            query = self._query
            keys = {query.key, query.step_key, "value", *step_candidates(positions, query.key)}
            indices = [index for name, index in positions.items() if name in keys]
            if has_decimal_comma(cells[index] for cells in rows for index in indices):
                self.has_decimal_commas = True
        self.collector.add(TableRows(rows, positions))

    def begin_attempt(self) -> None:
        self.collector.begin_attempt()

    def found(self) -> int:
        return self.collector.found()

    def skip(self, file: BinaryIO, start: int, end: int) -> int | None:
        """Search the bytes for a new header, which is many times faster than parsing them."""
        if self.is_monitor or not self.collector.has_steps():
            return None
        word = self._query.key.encode(errors="replace")
        if word:
            for offset in range(start, end, CHUNK_BYTES):
                if word in os.pread(file.fileno(), CHUNK_BYTES + len(word), offset):
                    return None
        return next_line(file, end)


def _has_a_number(line: str) -> bool:
    return any(as_number(cell) is not None for cell in re.split(r'[\s,;"]+', line))


def _without_open_quote(text: str, delimiter: str) -> str:
    """Return the text up to any row that ends within quotes, and so goes on in the next line."""
    if text.count('"') % 2 == 0:
        return text
    lines = list(io.StringIO(text, newline=""))
    reader = csv.reader([*(line.replace("\0", "") for line in lines), "\n"], delimiter=delimiter)
    row_ends = [0, *(reader.line_num for _ in reader)]
    return "".join(lines[: row_ends[-2]])


def _episodes(monitors: dict[str, _Table[RowCollector]], is_timed: bool) -> Series:
    """Merge Monitor files' episodes by time. An episode's step is the sum of the lengths so far."""
    path, *others = monitors
    steps = Column()
    values = Column()
    seconds = Column()
    step = 0.0
    elapsed = 0.0
    last_time = -math.inf
    episodes = heapq.merge(*map(_timed_episodes, monitors.values()), key=lambda row: row[0])
    for time, opened, length, value in episodes:
        step += length
        steps.append(step)
        values.append(value)
        if is_timed:
            # Nothing ran between the last episode of one file and the opening of a later one.
            elapsed += time - max(last_time, opened)
            seconds.append(elapsed)
            last_time = time
    series = Series(path, steps, values, "step", others=others)
    if is_timed:
        series.clock = Clock("t", seconds)
    for table in monitors.values():
        series.unreadable += table.unreadable + table.collector.unreadable
        series.ends_unreadable |= table.collector.ends_unreadable
    return series


def _timed_episodes(monitor: _Table[RowCollector]) -> Iterator[tuple[float, float, float, float]]:
    """Yield each episode's time, the time at which its file was opened, its length and value."""
    try:
        start = float(json.loads(monitor.comment)["t_start"])
    except (ValueError, KeyError, TypeError):
        start = 0.0
    rows = monitor.collector
    times = (start + time for time in rows.numbers("t"))
    starts = itertools.repeat(start, len(rows.values))
    return zip(times, starts, rows.numbers("l"), rows.values, strict=True)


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
