"""Lines of numbers with no header, in a file that is named after its one metric.

A line is a value, or a step and a value, or an epoch, a step and a value, as d3rlpy writes. MLflow
writes a time in milliseconds, a value and a step, and may add a dataset's name and digest.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, Generic, TypeVar

from ..batches import TableRows
from ..following import Parser, follow, next_line, whole_lines
from ..rows import RowCollector
from ..series import Query, Series, name_in_store, name_of_file
from ..spans import SpanCollector

RANK = 4

_VALUE = r"[-+]?(\d+\.?\d*|\.\d+|nan|inf)(e[-+]?\d+)?"
_COUNT = r"(\d+(\.0*)?|\d\.\d+e\+\d+)"
_GAP = r"(\s*,\s*|\s+)"
_LAYOUTS = {
    ("time", "value", "step"): rf"1\d{{12}} {_VALUE} -?\d+( .+)?",
    ("time", "value"): rf"1\d{{12}} {_VALUE}",
    ("epoch", "step", "value"): rf"\d+,\d+,{_VALUE}",
    ("step", "value"): rf"{_COUNT}{_GAP}{_VALUE}",
    ("value",): _VALUE,
}
_SETTINGS_FOLDER = re.compile(r"/[0-9a-f]{32}/(params|tags)/")  # these are MLflow's

C = TypeVar("C", RowCollector, SpanCollector)


def recognises(head: bytes) -> bool:
    return _layout(head) is not None


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    unnamed = query.with_key("value")
    for path in paths:
        is_named = query.key == name_of_file(path) and not _SETTINGS_FOLDER.search(path)
        if query.is_any_name or is_named:
            parser = follow(path, query, lambda: _Lines(RowCollector(unnamed)), __name__)
            for series in parser.collector.series(path):
                series.unreadable += parser.unreadable
                series.has_named_step = series.has_named_step or None  # its columns have no names
                series.is_figure = len(series.values) == 1 and series.step_key is None
                yield series


def names(path: str) -> Iterable[str]:
    if _SETTINGS_FOLDER.search(path):
        return []
    return [name_in_store(path) or name_of_file(path)]


def spans(path: str, query: Query) -> SpanCollector:
    return follow(path, query, lambda: _Lines(SpanCollector(None)), (__name__, "spans")).collector


def _layout(head: bytes) -> tuple[str, ...] | None:
    """Return the names of the columns, if the first lines all have one of the layouts."""
    lines = head[:1024].decode(errors="replace").strip().splitlines()
    lines = lines[:-1] or lines  # the last may be cut off
    for columns, pattern in _LAYOUTS.items():
        if lines and all(re.fullmatch(pattern, line.strip(), re.I) for line in lines[:3]):
            if columns[0] == "epoch" and not _counts_epochs(lines[:10]):
                return None
            if columns[0] == "step" and not _has_whole_steps(lines):
                return None
            return columns
    return None


def _has_whole_steps(lines: Sequence[str]) -> bool:
    """Say whether the first column has only whole numbers. Otherwise it may be a mean."""
    firsts = (re.match(rf"\s*({_VALUE})[\s,]", line, re.I) for line in lines)
    return all(float(first[1]).is_integer() for first in firsts if first)


def _counts_epochs(lines: Sequence[str]) -> bool:
    """Say whether the second column rises with the first. Otherwise it may be a mean."""
    counts = [tuple(map(int, pair)) for pair in re.findall(r"(?m)^(\d+),(\d+),", "\n".join(lines))]
    return all(step >= epoch for epoch, step in counts) and all(
        (after[0] > before[0]) == (after[1] > before[1])
        for before, after in itertools.pairwise(counts)
    )


class _Lines(Parser, Generic[C]):
    def __init__(self, collector: C) -> None:
        self.collector: C = collector
        self.unreadable = 0
        self._columns: tuple[str, ...] | None = None

    def consume(self, data: bytes, is_last: bool) -> int:
        data = whole_lines(data, is_last)
        self._columns = self._columns or _layout(data)
        if self._columns:
            width = len(self._columns)
            lines = data.decode(errors="replace").replace(",", " ").splitlines()
            rows = list(filter(None, map(str.split, lines)))
            if self._columns[0] == "time":
                fitting = [cells for cells in rows if len(cells) >= width]
            else:
                fitting = [cells for cells in rows if len(cells) == width]
            self.unreadable += len(rows) - len(fitting)
            positions = {name: index for index, name in enumerate(self._columns)}
            self.collector.add(TableRows(fitting, positions))
        return len(data)

    def begin_attempt(self) -> None:
        self.collector.begin_attempt()

    def found(self) -> int:
        return self.collector.found()

    def skip(self, file: BinaryIO, start: int, end: int) -> int | None:
        if self.collector.has_steps():
            return next_line(file, end)
        return None
