"""JSON: a row on each line, or one object that holds series, a history of rows or final figures."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, Generic, TypeVar

import jiter

from ..batches import DictRows, Row, flattened, look_up
from ..following import Parser, follow, next_line, unless_unchanged, whole_lines
from ..rows import Collector, NameCollector, RowCollector, names_in, series_in
from ..series import NAMES, Query, Series, as_number
from ..spans import SpanCollector

RANK = 1

_START = re.compile(rb'\A(\xef\xbb\xbf)?\s*(\{|\[\s*[{\["])|\n\{"')
_SAMPLE_BYTES = 4096
_DAMAGED: Row = {}
"""This very object stands among the rows for each line that could not be parsed."""
_STEP_LISTS = ("steps", "step", "timesteps")
_BETWEEN_ROWS = re.compile(r"[\s,\[\]\ufeff]*")

C = TypeVar("C", bound=Collector)


def recognises(head: bytes) -> bool:
    return b"\0" not in head[:8] and _START.search(head) is not None


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    # Most lines lack an evaluation, so only those with this part of its name are parsed. Any JSON
    # writer spells it plainly. After a restart all are needed, to see where the steps go back.
    word = ""
    if not query.restarts:
        word = max(re.findall(r"\w+", query.key, re.ASCII), key=len, default="")
    for path in paths:
        parser = follow(path, query, lambda: _Rows(RowCollector(query), word), __name__)
        if parser.is_one_object:
            read_object = functools.partial(_read_object, path, query, word)
            yield from unless_unchanged(path, query, read_object)
        else:
            for series in parser.collector.series(path):
                series.unreadable += parser.damaged
                yield series


def names(path: str) -> Iterable[str]:
    parser = follow(path, NAMES, lambda: _Rows(NameCollector(), word=""), __name__)
    if parser.is_one_object:
        return unless_unchanged(path, NAMES, lambda: _names_in_object(_load_object(path, "")))
    return parser.collector.names


def spans(path: str, query: Query) -> SpanCollector:
    collector = SpanCollector(query.step_key)
    return follow(path, query, lambda: _Rows(collector, word=""), (__name__, "spans")).collector


def _names_in_object(tree: Row) -> set[str]:
    metrics = names_in([tree])
    for _, rows in _histories(tree):
        metrics |= names_in(rows)
    for key, value in flattened(tree):
        if isinstance(value, list) and value:
            _, last_number = _step_and_value(value[-1])
            is_steps = key.endswith("_T") or key.rpartition("/")[2] in _STEP_LISTS
            if last_number is not None and not is_steps:
                metrics.add(key.removesuffix("/values"))
    return metrics


class _Rows(Parser, Generic[C]):
    """This reads rows that are on a line each, or in a list, or dumped one after another."""

    def __init__(self, collector: C, word: str) -> None:
        self.collector = collector
        self.damaged = 0
        self.is_one_object = True
        """This holds until a list or a second row is seen. Such a file is read in one piece."""
        self._word = word
        self._has_a_row_a_line = False
        self._begins_after_first_row = False

    def consume(self, data: bytes, is_last: bool) -> int:
        if self.is_one_object:
            self._find_layout(data[:_SAMPLE_BYTES])  # that is nearly always enough
        if self.is_one_object and len(data) > _SAMPLE_BYTES:
            self._find_layout(data)
        if self.is_one_object:
            return 0
        if self._has_a_row_a_line and self._begins_after_first_row:
            self._begins_after_first_row = False
            used = self._consume_lines(data[: data.find(b"\n") + 1], is_last=False)
            self.collector.begin_attempt()
            return used + self._consume_lines(data[used:], is_last)
        if self._has_a_row_a_line:
            return self._consume_lines(data, is_last)
        return self._consume_values(data)

    def _find_layout(self, data: bytes) -> None:
        text = data.decode("utf-8-sig", "replace").lstrip()
        first_line, _, rest = text.partition("\n")
        is_list = re.match(r"\[\s*\{", text) is not None
        if rest.strip() and not is_list and _is_whole_row(first_line):
            self._has_a_row_a_line = True
            self.is_one_object = False
        elif is_list:
            self.is_one_object = False
        elif re.search(r"\}\s*\{", text):
            with contextlib.suppress(ValueError, RecursionError):
                _, end = json.JSONDecoder().raw_decode(text)
                self.is_one_object = not text[end:].strip()

    def _consume_lines(self, data: bytes, is_last: bool) -> int:
        # A row that is cut off does not parse, so a last line needs no ending to be tried.
        ended = whole_lines(data, is_last)
        last_line = data[len(ended) :]
        if last_line.endswith(b"}"):
            with contextlib.suppress(ValueError):
                jiter.from_json(last_line)
                ended = data
        if self._word.encode() in ended:
            self.collector.add(DictRows(self._plain_rows(ended) or self._rows_with_word(ended)))
        return len(ended)

    def _plain_rows(self, lines: bytes) -> list[Row]:
        """Parse all the lines at once, if the first ones have the metric and all are sound."""
        start = lines[:_SAMPLE_BYTES]
        if 2 * start.count(self._word.encode()) < start.count(b"\n"):
            return []
        with contextlib.suppress(ValueError):
            rows = jiter.from_json(b"[%b]" % lines.removesuffix(b"\n").replace(b"\n", b","))
            if set(map(type, rows)) == {dict}:
                return list(rows)
        return []

    def _rows_with_word(self, data: bytes) -> list[Row]:
        *lines, unended = data.decode("utf-8-sig", "replace").split("\n")
        word = self._word
        rows = _parse_lines([line for line in lines if word in line and line.lstrip()[:1] == "{"])
        empty = itertools.filterfalse(None, rows)  # passes over the rest without a loop
        self.damaged += sum(row is _DAMAGED for row in empty)
        if unended.lstrip()[:1] == "{":
            rows += filter(None, _parse_lines([unended]))
        return rows

    def _consume_values(self, data: bytes) -> int:
        text = data.decode(errors="surrogateescape")
        decoder = json.JSONDecoder()
        rows = []
        end = 0
        with contextlib.suppress(ValueError, RecursionError):  # the last may be cut off
            while end < len(text):
                gap = _BETWEEN_ROWS.match(text, end)
                assert gap
                row, end = decoder.raw_decode(text, gap.end())
                rows.append(row)
        self.collector.add(DictRows([row for row in rows if type(row) is dict]))
        return len(text[:end].encode(errors="surrogateescape"))

    def begin_attempt(self) -> None:
        if self.is_one_object:  # the earlier attempt's only row has not been taken in yet
            self._begins_after_first_row = True
        else:
            self.collector.begin_attempt()

    def found(self) -> int:
        return self.collector.found()

    def skip(self, file: BinaryIO, start: int, end: int) -> int | None:
        if self._has_a_row_a_line and self.collector.has_steps():
            return next_line(file, end)
        return None


def _read_object(path: str, query: Query, word: str) -> list[Series]:
    return list(_series_in_object(_load_object(path, word), query, path))


def _load_object(path: str, word: str) -> Row:
    """Return the object in a file, or an empty one if it is cut off or lacks `word`."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read().lstrip()
    if word in text:
        with contextlib.suppress(ValueError, RecursionError):
            tree, _ = json.JSONDecoder().raw_decode(text)
            if isinstance(tree, dict):
                return tree
    return {}


def _is_whole_row(line: str) -> bool:
    """Return whether a line stands alone, and is not the start of a value that takes several."""
    text = line.strip()
    if not text.endswith(("{", "[", ",")):
        return True
    return text[0] == "{" and text.endswith("},") and text.count("{") == text.count("}")


def _parse_lines(lines: Sequence[str]) -> list[Row]:
    """Parse many lines in one call. If that fails, halve them until the bad ones are found."""
    rows: list[Any] = []
    with contextlib.suppress(ValueError):  # jiter is three times as fast as json, and it takes NaN
        rows = jiter.from_json(f"[{','.join(lines)}]".encode())
    if len(rows) == len(lines):
        return [row for row in rows if type(row) is dict]
    if len(lines) == 1:
        return _salvage(lines[0])
    middle = len(lines) // 2
    return _parse_lines(lines[:middle]) + _parse_lines(lines[middle:])


def _salvage(line: str) -> list[Row]:
    """Return the row at the end of a line that is not valid JSON, or else `_DAMAGED`.

    A resumed job appends its first row to the line that was cut off. A comma may also end a row.
    """
    for start in re.finditer(r'\{"', line):
        with contextlib.suppress(ValueError, RecursionError):
            return [json.loads(line[start.start() :].rstrip().removesuffix(","))]
    return [_DAMAGED]


def _series_in_object(tree: Row, query: Query, path: str) -> Iterator[Series]:
    """Yield the metric's series in a file that is one object."""
    value = look_up(tree, query.key)
    if isinstance(value, dict) and isinstance(value.get("values"), list):
        yield from _series_in_list(value["values"], value, query, path)
    elif isinstance(value, list):
        yield from _series_in_list(value, _siblings(tree, query.key), query, path)
    elif value is not None:
        step_key = query.step_key if query.step_key in tree else None
        for series in series_in([tree], Query(query.key, step_key), path):
            series.is_figure = True
            yield series

    for prefix, rows in _histories(tree):
        key = query.key.removeprefix(f"{prefix}/")
        for series in series_in(rows, query.with_key(key), path):
            if series.has_values:
                series.part = series.part or prefix
                yield series


def _siblings(tree: Row, key: str) -> Row:
    """Return the entries that may hold the steps of the list at `key`: `KEY_T`, or those by it."""
    steps = look_up(tree, f"{key}_T")
    if steps:
        return {"step": steps}
    parent_key, _, name = key.rpartition("/")
    parent = tree
    if parent_key:
        parent = look_up(tree, parent_key) or tree
    return {sibling: value for sibling, value in parent.items() if sibling != name}


def _series_in_list(items: list[Any], siblings: Row, query: Query, path: str) -> list[Series]:
    """Read a list of values. Their steps are in a sibling list as long, or paired with each."""
    columns = {
        key: column
        for key, column in siblings.items()
        if isinstance(column, list) and len(column) == len(items)
    }
    if "values" in columns and "steps" in columns:
        sacreds = {"step": "steps", "timestamp": "timestamps"}
        columns = {name: columns[key] for name, key in sacreds.items() if key in columns}
    rows = []
    for index, item in enumerate(items):
        step, value = _step_and_value(item)
        row = {key: column[index] for key, column in columns.items()}
        if step is not None:
            row["step"] = step
            if len(item) == 3:
                row["wall_time"] = item[0]
        row[query.key] = value
        rows.append(row)
    return series_in(rows, query, path)


def _step_and_value(item: Any) -> tuple[Any, float | None]:
    """Read a bare value, a [step, value], or TensorBoard's exported [time, step, value]."""
    if isinstance(item, list) and len(item) in (2, 3) and type(item[-2]) is int:
        return item[-2], as_number(item[-1])
    return None, as_number(item)


def _histories(tree: Row) -> Iterator[tuple[str, list[Row]]]:
    """Yield each list of rows within an object, with its key."""
    for key, value in flattened(tree):
        if isinstance(value, list) and value and type(value[0]) is dict:
            yield key, [row for row in value if type(row) is dict and "py/object" not in row]
